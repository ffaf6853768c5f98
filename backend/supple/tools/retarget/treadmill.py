"""A clip that walks in place, as on a treadmill: the speed of its belt, and when each foot is on it.

Heights are in body heights, and speeds in those a second.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Bools, Floats, Ints, runs, unit
from ...core.linalg.sparse import row_argmax
from ...humanoid.contacts import SLOW
from ...humanoid.parts import ARM, LEG, SIDES
from ...rig.rotations import transform_points
from .performer import Performer

_SOLE, _SOLE_POINTS = 0.025, 48  # above the lowest skin of a foot at rest, and how many points of that are followed
_PRESSED = 0.01  # above where a foot stands, its say in the belt's speed falls to a third
_ON_THE_BELT = 0.02  # above where a foot stands: feet that are keyed by hand do not keep one level
_ALOFT = 0.1  # a foot that never comes this near to the floor swims, flies or dangles
_CARRIED = 0.4  # of the belt's speed: feet that are keyed by hand ease in and out, and a slower one is landing
_AGREEING = 0.6  # the share of their time on the floor in which it must carry the feet; and half that for each
_SHORTEST_STRIDE = 0.1  # by which the belt must carry a foot, over the whole clip
_MOST_SLIP = 0.04  # on the belt, in one step: holding a foot against more would drag the hips about
_ROAMING = 0.25  # of the belt's travel: hips that go further are travelling, on feet that skate


@dataclass(frozen=True)
class Treadmill:
    travel: Floats  # (F, 3) that the performer would have made on firm ground
    planted: dict[str, Bools]  # (F,) by contact part


@dataclass(frozen=True)
class _Foot:
    """A sole, or an animal's front paw."""

    parts: tuple[str, str]  # the contact parts of its rear and its front
    heights: Floats  # (F, 2) of those, above the lowest that it stands
    velocities: Floats  # (F - 1, 2) along the floor, of its lowest point
    level: float  # where it stands

    @property
    def pressure(self) -> Floats:
        """(F - 1,) from 0 to 1: how surely it is on the floor from one frame to the next."""
        lowest = self.heights.min(1)
        return np.exp(-np.square(np.maximum(lowest[1:], lowest[:-1]).clip(0) / _PRESSED))

    def is_carried(self, belt: Floats) -> Bools:
        """(F - 1,) whether it moves as a belt of that velocity would move it."""
        along = self.velocities @ belt
        carried: Bools = (along > _CARRIED * belt @ belt) & (unit(self.velocities) @ unit(belt) > np.sqrt(0.5))
        return carried

    def on(self, belt: Floats) -> Bools:
        """(F - 1,) whether it is low, and carried."""
        is_low = self.heights.min(1) < _ON_THE_BELT
        on: Bools = is_low[1:] & is_low[:-1] & self.is_carried(belt)
        return on

    def planted(self, belt: Floats, fps: float, *, is_loop: bool) -> Bools:
        """The same, without the ends of a step at which it skates too far to be held."""
        start = int(self.on(belt).argmin()) * is_loop  # so that no step lies across the seam
        on, slips = np.roll(self.on(belt), -start), np.roll(self.velocities - belt, -start, axis=0) / fps
        for run in runs(on):
            first, last = run.start, run.stop - 1
            while first < last and _spread(slips[first : last + 1]) > _MOST_SLIP:
                is_first = np.linalg.norm(slips[first]) > np.linalg.norm(slips[last])
                on[first if is_first else last] = False
                first, last = (first + 1, last) if is_first else (first, last - 1)
        return np.roll(on, start)


def find_treadmill(performer: Performer) -> Treadmill | None:
    """None unless the hips stay put while every foot is carried the same way along the floor, and lifted back."""
    stance, fps, count = performer.stance, performer.clip.fps, len(performer.joints)
    if count < 4:
        return None
    feet = [_foot(performer, limb, side) for limb in (LEG, ARM)[: 1 + stance.four_legged] for side in SIDES]
    floor = stance.floor / performer.height if stance.figure.has_skin else min(foot.level for foot in feet)
    feet = [foot for foot in feet if foot.level < floor + _ALOFT]
    if {foot.parts[0][-1] for foot in feet} != set(SIDES):
        return None
    pressures = np.concatenate([foot.pressure for foot in feet])
    belt = pressures @ np.concatenate([foot.velocities for foot in feet]) / pressures.sum()
    if np.linalg.norm(belt) < SLOW:  # such feet count as planted as they are
        return None
    agreement = np.array([foot.pressure @ foot.is_carried(belt) / foot.pressure.sum() for foot in feet])
    strides = [(foot.velocities[foot.on(belt)] @ unit(belt)).sum() / fps for foot in feet]
    if agreement.mean() < _AGREEING or agreement.min() < _AGREEING / 2 or np.median(strides) < _SHORTEST_STRIDE:
        return None
    belt = np.median(np.concatenate([foot.velocities[foot.on(belt)] for foot in feet]), axis=0)
    hips = performer.hips[:, :2] / performer.height
    speed = np.linalg.norm(belt)
    if np.linalg.norm(np.ptp(hips, axis=0)) > _ROAMING * speed * (count - 1) / fps:
        return None
    planted, is_loop = dict[str, Bools](), performer.clip.is_loop
    for foot in feet:
        steps = np.pad(foot.planted(belt, fps, is_loop=is_loop), 1, "wrap" if is_loop else "constant")
        for part, heights in zip(foot.parts, foot.heights.T, strict=True):
            planted[part] = planted.get(part, False) | (steps[1:] | steps[:-1]) & (heights < _ON_THE_BELT)
    return Treadmill(np.outer(np.arange(count) / fps, [*-belt, 0.0]) * performer.height, planted)


def _spread(steps: Floats) -> float:
    """Of the path that (F, 2) steps make."""
    return float(np.linalg.norm(np.ptp(np.vstack([np.zeros(2), steps.cumsum(0)]), axis=0)))


def _foot(performer: Performer, limb: tuple[str, ...], side: str) -> _Foot:
    bones, rest = _sole(performer, limb, side)
    points = transform_points(performer.clip.transforms[:, bones], rest) / performer.height
    along = rest @ performer.stance.body[:, 1]
    halves = along >= (along.min() + along.max()) / 2, along <= (along.min() + along.max()) / 2
    heights = np.column_stack([points[:, half, 2].min(1) for half in halves])
    steps = np.maximum(points[1:, :, 2], points[:-1, :, 2])
    velocities = np.diff(points[..., :2], axis=0)[np.arange(len(steps)), steps.argmin(1)] * performer.clip.fps
    level = float(np.percentile(steps.min(1), 5))
    if performer.stance.figure.has_skin:  # a foot that is keyed through the floor stands on it
        level = max(level, performer.stance.floor / performer.height)
    parts = (f"heel.{side}", f"toe.{side}") if limb == LEG else (f"hand.{side}",) * 2
    return _Foot((parts[0], parts[1]), heights - level, velocities, level)


def _sole(performer: Performer, limb: tuple[str, ...], side: str) -> tuple[Ints, Floats]:
    """(N,) bones and the (N, 3) points of a sole that they carry: the lowest skin, or else what is under the joints."""
    stance = performer.stance
    figure, up = stance.figure, stance.body[:, 2]
    _, lower, end = (figure.skeleton.lineage[:, stance.parts[f"{part}.{side}"]] for part in limb)
    if figure.has_skin and len(skin := np.flatnonzero(figure.weights @ (lower | end) > 0.5)):
        heights = figure.vertices[skin] @ up
        skin = skin[heights < heights.min() + _SOLE * performer.height]
        skin = skin[:: -(-len(skin) // _SOLE_POINTS)]
        return row_argmax(figure.weights[skin]), figure.vertices[skin]
    joints = stance.joints[end]
    return np.flatnonzero(end), joints - np.outer(joints @ up - (joints @ up).min(), up)
