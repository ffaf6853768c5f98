"""Putting the performers of one take into one space, whatever their characters' sizes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, unit
from ...core.errors import SuppleError
from ...core.linalg.smoothing import envelope
from ...humanoid.parts import SIDES
from ...humanoid.stance import Stance
from ...learned.fitting.fit import FittedBody
from ...rig.rotations import transform_points
from .copying import Copy, move_to_character
from .mapping import Mapping
from .performer import calibration_frames
from .touching import overlaps
from .tuning import MOST_UNLIKE, PARTNER_CELL, PARTNER_GAP, PARTNER_SECONDS

_AT_ONCE = 200  # frames


def late_starts(bodies: Sequence[FittedBody], mappings: Sequence[Mapping]) -> list[int]:
    """How many frames to leave out of each, so that they stay in step though only some begin with a T-pose."""
    seconds = 0.0
    for body, mapping in zip(bodies, mappings, strict=True) if len(bodies) > 1 else ():
        stance = Stance(body.figure, mapping.source, body.figure.skeleton.heads, mapping.four_legged)
        seconds = max(seconds, calibration_frames(body.figure.joints(body.motion), stance.leg_length) / body.motion.fps)
    return [min(round(seconds * body.motion.fps), len(body.motion.transforms) - 1) for body in bodies]


def share_space(copies: Sequence[Copy], *, from_character: bool) -> list[Copy]:
    """In the first one's, at the mean of their scales, and with room for their bodies."""
    first, legs = copies[0], [copy.performer.stance.leg_length for copy in copies]
    if max(legs) > MOST_UNLIKE * min(legs):
        small, large = (copies[index].performer.stance.figure.name for index in np.argsort(legs)[[0, -1]])
        raise SuppleError(
            f"The source {large!r} is {max(legs) / min(legs):.0f} times the size of {small!r}, so they are not of one "
            "take: give partners sources in one space, or remove the partner"
        )
    scale = np.mean([copy.proxy.stance.leg_length / copy.performer.stance.leg_length for copy in copies])
    poses = [copy.clip.transforms.copy() for copy in copies]
    for copy, pose in zip(copies, poses, strict=True):
        wanted = first.proxy.stance.figure.origin + scale * (copy.performer.hips - first.performer.origin)
        pose[..., :2, 3] += (wanted - _hips(copy, pose))[:, None, :2]
        pose[..., 2, 3] += first.proxy.stance.floor - copy.proxy.stance.floor
    for (one, ours), (other, theirs) in combinations(zip(copies, poses, strict=True), 2):
        count = min(len(ours), len(theirs))
        pushes = _pushes(one, ours[:count], other, theirs[:count])
        for pose, share in ((ours, 0.5), (theirs, -0.5)):
            pose[..., :3, 3] += share * pushes[np.minimum(np.arange(len(pose)), count - 1), None]
    if from_character:
        move = move_to_character(first.proxy, replace(first.clip, transforms=poses[0]))
        poses = [move @ pose for pose in poses]
    return [replace(copy, clip=replace(copy.clip, transforms=pose)) for copy, pose in zip(copies, poses, strict=True)]


def _hips(copy: Copy, transforms: Floats) -> Floats:
    thighs = [copy.proxy.part(f"thigh.{side}") for side in SIDES]
    hips: Floats = transform_points(transforms[:, thighs], copy.proxy.tree.heads[thighs]).mean(1)
    return hips


def _pushes(one: Copy, ours: Floats, other: Copy, theirs: Floats) -> Floats:
    """(F, 3) along the floor, that part the first body from the other. Arms can get out of the way by themselves."""
    leg = (one.proxy.stance.leg_length + other.proxy.stance.leg_length) / 2
    first, second = _hips(one, ours), _hips(other, theirs)
    away, depths = unit((first - second) * [1, 1, 0] + [1e-9 * leg, 0, 0]), np.full(len(ours), -np.inf)
    near = np.flatnonzero(np.linalg.norm(first - second, axis=1) < 2 * leg)
    for frames in np.array_split(near, len(near) // _AT_ONCE + 1) if len(near) else ():
        clouds = []
        for proxy, poses in ((one.proxy, ours), (other.proxy, theirs)):
            is_arm = np.any([proxy.below(f"upper_arm.{side}") for side in SIDES], 0) & (not proxy.stance.four_legged)
            points = proxy.whole_skin.posed(poses[frames], ~is_arm[proxy.whole_skin.owners])
            clouds.append(points - (first + second)[frames, None] / 2)
        depths[frames] = overlaps(clouds[0], clouds[1], away[frames], PARTNER_CELL * leg)
    width = PARTNER_SECONDS * one.clip.fps
    # The direction is smoothed too, for it turns right round where two bodies pass through each other.
    away = ndimage.gaussian_filter1d(away, width / 3, axis=0, mode="nearest")
    pushes: Floats = away * envelope(np.maximum(depths + PARTNER_GAP * leg, 0), width)[:, None]
    return pushes
