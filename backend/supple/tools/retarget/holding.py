"""Holding contacts over a whole clip, as tasks and limits on a puppet.

A planted foot keeps the rotation that it was given, and rolls on its real sole without slipping.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.arrays import UP, Bools, Floats, Ints, runs, unit
from ...core.linalg.smoothing import envelope
from ...core.progress import Job, span
from ...geometry.scenery import WALL, Scenery
from ...posing.limits import Separations
from ...posing.tasks import Task
from ...rig.deformer import SkinnedPoints
from ...rig.rotations import transform_points
from .avoiding import Encounters, find_encounters, patches
from .proxy import Proxy
from .puppet import ENDS, MIDDLES, PELVIS, Puppet
from .supports import BEARERS
from .touching import Touch, clasp_limit, touch_task
from .tuning import (
    CAUGHT,
    CLASP_STRENGTH,
    FLOOR_STRENGTH,
    KNEE_WEIGHT,
    MOST_DRIFT,
    NEAR_THE_FLOOR,
    OUT_OF_REACH,
    PARTNER_STRENGTH,
    PASSES,
    PASSES_AMONG_OBSTACLES,
    PATCH,
    PATH_STILLNESS,
    PLANTED_SLACK,
    PLANTED_WEIGHT,
    SCHEDULE,
    WALL_STRENGTH,
)


@dataclass(frozen=True)
class Goals:
    """What the source does, for the target's size."""

    levels: Floats  # (F, BEARERS) how far above the scenery each rests; NaN while it does not
    touches: Sequence[Touch]
    trespass: Bools  # (F,) on which the set is let go of, but for the ground under the feet

    def repeated(self, frames: Ints) -> "Goals":
        return Goals(self.levels[frames], [touch.repeated(frames) for touch in self.touches], self.trespass[frames])


class Holder:
    """One body, from the proxy's (F, n, 4, 4) transforms to those that meet the goals and keep out of the scenery."""

    def __init__(self, proxy: Proxy, transforms: Floats, goals: Goals, scenery: Scenery, fps: float) -> None:
        self.goals, self._scenery = goals, scenery
        self._skin = proxy.skin if scenery.is_bare else proxy.whole_skin  # an edge can dig in anywhere
        self.puppet = Puppet(proxy, transforms, fps)
        self._skins = self.puppet.skins(self._skin)
        self._is_down = dict(zip(BEARERS, np.isfinite(goals.levels).T, strict=True))
        self._walls = Separations.none(self.puppet.joints)
        if scenery.is_bare:
            self.puppet = Puppet(proxy, self._grounded(), fps)

    def improve(self, firmness: float, is_first: bool, partners: Mapping[str, Puppet]) -> Job[None]:
        """One pass, with the skin measured anew."""
        puppet, needed, reaching = self.puppet, self.puppet.nobody(), self.puppet.nobody()
        tasks = [*self._planting(firmness, is_first, needed), *self._swinging()]
        for touch in self.goals.touches:
            other = partners.get(touch.contact.partner, puppet)
            rivals = [each.frames for each in self.goals.touches if each.contact.part == touch.contact.part]
            tasks.append(
                touch_task(touch, puppet, other, firmness, puppet.timeline.mask(np.concatenate(rivals)), reaching)
            )
        found = Separations.joined([Separations.none(puppet.joints), *self._clearing(needed)])
        is_wall = found.normals[:, 2] < WALL
        # A wall that was left is not seen again, so each joint keeps the last that it met on each frame.
        walls = Separations.joined([found.take(is_wall), self._walls])
        self._walls = walls.take(np.unique([walls.frames, walls.segments[:, 0]], axis=1, return_index=True)[1])
        limits = [
            found.take(~is_wall).limit(puppet.joints, FLOOR_STRENGTH),
            self._walls.limit(puppet.joints, WALL_STRENGTH),
        ]
        for other in (each for each in partners.values() if each is not puppet and not is_first):
            limits += [self._avoiding(other, needed).limit(puppet.joints, PARTNER_STRENGTH)]
        for touch in self.goals.touches:
            if touch.contact.partner and touch.contact.on.startswith("hand") and not is_first:
                limits += [
                    clasp_limit(touch, puppet, partners[touch.contact.partner]).limit(puppet.joints, CLASP_STRENGTH)
                ]
        yield from puppet.improve(tasks, limits, needed, reaching)

    def result(self) -> Floats:
        """Where nothing could meet every goal, the body at least rises out of the floor."""
        puppet, posed = self.puppet, self.puppet.posed
        if self._scenery.is_bare:
            depths = np.maximum(-2 * PLANTED_SLACK - self._gaps(self._skins.any(0))[0].min(1), 0.0)
            posed[..., 2, 3] += puppet.leg * envelope(depths, SCHEDULE.ease * puppet.timeline.fps)[:, None]
        return posed

    def caught(self, partners: Mapping[str, Puppet]) -> dict[str, Bools]:
        """(F,) on which it is left deep in each of its partners, and under no name in the set."""
        puppet, caught = self.puppet, {}
        if not self._scenery.is_bare:
            caught[""] = self._gaps(self._skins.any(0))[0].min(1) < -CAUGHT
        for name, other in partners.items():
            if other is not puppet and len(other.proxy.stance.figure.triangles):
                found = find_encounters(puppet, other, puppet.skins(puppet.proxy.whole_skin).argmax(0))
                caught[name] = puppet.timeline.mask(found.frames[found.gaps < -CAUGHT])
        return caught

    def _gaps(self, which: Bools, frames: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """(f, N) from the scenery, of some of the skin, and the (f, N, 3) ways out. What is far from a set has 1."""
        puppet, scenery = self.puppet, self._scenery
        if scenery.is_bare:
            gaps = self._skin.posed(puppet.posed[frames], which, slice(2, 3))[..., 0] - scenery.floor
            return gaps / puppet.leg, np.broadcast_to(UP, (*gaps.shape, 3))
        points, (firsts, patch) = (
            self._skin.posed(puppet.posed[frames], which),
            patches(self._skin.take(which), puppet.leg),
        )
        is_near = scenery.is_near(points[:, firsts].reshape(-1, 3), 2 * PATCH * puppet.leg)
        is_near = is_near.reshape(len(points), -1)[:, patch]
        gaps, normals = np.full(is_near.shape, puppet.leg), np.tile(UP, (*is_near.shape, 1))
        gaps[is_near], normals[is_near] = scenery.gaps(puppet.frames[frames][np.nonzero(is_near)[0]], points[is_near])
        return gaps.clip(max=puppet.leg) / puppet.leg, normals

    def _grounded(self) -> Floats:
        """Moved up or down as a whole by what its planted feet usually need, or the knees would take a share."""
        feet, levels = (each for each in enumerate(self._skins[ENDS[:2]]) if each[1].any()), self.goals.levels
        misses = [levels[:, column] - self.puppet.leg * self._gaps(foot)[0].min(1) for column, foot in feet]
        grounded = self.puppet.transforms.copy()
        grounded[..., 2, 3] += np.nanmedian(misses) if np.isfinite(misses).any() else 0.0
        return grounded

    def _planting(self, firmness: float, is_first: bool, needed: Bools) -> Iterator[Task]:
        puppet = self.puppet
        for (joint, is_down), levels in zip(self._is_down.items(), self.goals.levels.T, strict=True):
            skin = bearing_skin(self._skins, joint)
            if not (is_down.any() and skin.any()):
                continue
            moves, down = np.zeros((len(is_down), 3)), np.flatnonzero(is_down)
            gaps, normals = self._gaps(skin, down)
            if not self._scenery.is_bare:  # a wall is for the limits to deal with
                gaps = np.where(normals[..., 2] < WALL, 1.0, gaps / normals[..., 2].clip(WALL))
            moves[down, 2] = np.where(gaps.min(1) < 1, levels[down] / puppet.leg - gaps.min(1), 0.0)
            points = self._skin.posed(puppet.posed[down], skin) / puppet.leg
            for run in runs(is_down):
                rows = slice(*np.searchsorted(down, [run.start, run.stop]))
                moves[run, :2] = _against_slip(points[rows], gaps[rows], puppet.timeline.fps)
            weight = firmness * (PLANTED_WEIGHT if joint in ENDS else KNEE_WEIGHT)
            weights = weight * is_down[:, None] / (1 + (not is_first) * (moves / OUT_OF_REACH) ** 2)
            needed[:, joint] |= is_down
            yield Task(joint, puppet.pivots[:, joint], puppet.places[:, joint] + moves, weights)

    def _swinging(self) -> Iterator[Task]:
        for joint in ENDS[:2]:
            is_swinging = ~(self._is_down[joint] & np.roll(self._is_down[joint], -1))
            path, stillness = self.puppet.pivots[:, joint], np.outer(is_swinging, PATH_STILLNESS)
            yield Task(joint, path, path, np.zeros((len(path), 1)), stillness=stillness)

    def _clearing(self, needed: Bools) -> Iterator[Separations]:
        """For each joint's skin: what is nearest to the ground, and what is deepest in a wall."""
        for joint in np.flatnonzero(self._skins.any(1)).tolist():
            gaps, normals = self._gaps(self._skins[joint])
            is_ground = normals[..., 2] >= WALL
            if joint in ENDS:
                gaps += self._is_down[joint][:, None] * is_ground * PLANTED_SLACK
            gaps[self.goals.trespass[:, None] & ~(is_ground & (joint in ENDS[:2]) & (gaps > -PATCH))] = 1.0
            needed[:, joint] |= gaps.min(1) < 0
            for kind in (is_ground,) if self._scenery.is_bare else (is_ground, ~is_ground):
                own = np.where(kind, gaps, np.inf)
                near = np.flatnonzero(own.min(1) < NEAR_THE_FLOOR)
                worst = own[near].argmin(1)
                left = own[near, worst] - ~is_ground[near, worst] * 2 * PLANTED_SLACK
                points = np.flatnonzero(self._skins[joint])[worst]
                yield self._separations(joint, self._skin, Encounters(near, points, left, normals[near, worst]))

    def _avoiding(self, other: Puppet, needed: Bools) -> Separations:
        separations, skin = [Separations.none(self.puppet.joints)], self.puppet.proxy.whole_skin
        if len(other.proxy.stance.figure.triangles):
            found = find_encounters(self.puppet, other, joints := self.puppet.skins(skin).argmax(0))
            needed[found.frames[found.gaps < 0], joints[found.points[found.gaps < 0]]] = True
            for joint in np.unique(joints[joints > 0]).tolist():
                separations.append(self._separations(joint, skin, found.take(joints[found.points] == joint)))
        return Separations.joined(separations)

    def _separations(self, joint: int, skin: SkinnedPoints, near: Encounters) -> Separations:
        """That some of a joint's points close no more than their gaps. All of an end's move as its pivot does."""
        puppet, frames = self.puppet, near.frames
        points = transform_points(puppet.transforms[frames, skin.owners[near.points]], skin.points[near.points])
        points = puppet.pivots[frames, joint] if joint in ENDS else points / puppet.leg
        moved = ((transform_points(puppet.corrections[frames, joint], points) - points) * near.normals).sum(1)
        return Separations.from_plane(puppet.joints, joint, frames, points, near.normals, moved - near.gaps)


def hold_contacts(holders: Mapping[str, Holder], *, is_on_a_set: bool) -> Job[None]:
    """By the characters' names. Partners take turns, each reaching for where the others are by then."""
    passes = PASSES_AMONG_OBSTACLES if is_on_a_set or len(holders) > 1 else PASSES
    turns = [(number, firmness, holder) for number, firmness in enumerate(passes) for holder in holders.values()]
    for turn, (number, firmness, holder) in enumerate(turns):
        improving = holder.improve(firmness, not number, {name: each.puppet for name, each in holders.items()})
        yield from span(improving, turn / len(turns), (turn + 1) / len(turns))


def bearing_skin(skins: Bools, joint: int) -> Bools:
    """(N,) of a puppet's (J, N) skins. A knee rests on the thigh's too, and so does a seat."""
    thighs = [middle - 1 for middle in MIDDLES[:2]]
    skin: Bools = skins[[joint, *(thighs if joint == PELVIS else [joint - 1] * (joint in MIDDLES))]].any(0)
    return skin


def _against_slip(points: Floats, gaps: Floats, fps: float) -> Floats:
    """(f, 2) how far to move (f, N, 3) points with these gaps, so that the lowest stays put."""
    heights = gaps[1:] - gaps[1:].min(1, keepdims=True)
    # The pivot is the point of skin nearest to the middle of what touches.
    touching = np.exp(-heights / 0.002)
    aside = points[1:] - np.einsum("fn,fni->fi", touching / touching.sum(1, keepdims=True), points[1:])[:, None]
    pivots = (np.sqrt(np.einsum("fni,fni->fn", aside, aside)) + 5 * heights).argmin(1)
    frames = np.arange(len(pivots))
    drift = np.vstack([np.zeros(2), np.cumsum(points[frames + 1, pivots, :2] - points[frames, pivots, :2], axis=0)])
    drift -= drift.mean(0)
    slow = ndimage.gaussian_filter1d(drift, 4 * SCHEDULE.ease * fps, axis=0, mode="nearest")
    moves: Floats = np.maximum(np.linalg.norm(slow, axis=1, keepdims=True) - MOST_DRIFT, 0.0) * unit(slow) - drift
    return moves
