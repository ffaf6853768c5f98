"""Putting the performers of one take into one space, whatever their characters' sizes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...core.arrays import Floats, unit
from ...core.linalg.smoothing import envelope
from ...humanoid.parts import SIDES, pair
from ...humanoid.stance import Stance
from ...learned.fitting.fit import FittedBody
from ...rig.rotations import transform_points
from .copying import Copy, move_to_character
from .mapping import Mapping
from .performer import calibration_frames
from .touching import overlaps
from .tuning import PARTNER_CELL, PARTNER_GAP, PARTNER_SECONDS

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
    first = copies[0]
    scale = np.mean([copy.proxy.stance.leg_length / copy.performer.stance.leg_length for copy in copies])
    poses = [copy.clip.transforms.copy() for copy in copies]
    for copy, pose in zip(copies, poses, strict=True):
        source = copy.performer.joints[:, pair(copy.performer.stance.parts, "thigh")].mean(1)
        wanted = first.proxy.stance.figure.origin + scale * (source - first.performer.origin)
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
    pushes: Floats = away * envelope(np.maximum(depths + PARTNER_GAP * leg, 0), PARTNER_SECONDS * one.clip.fps)[:, None]
    return pushes
