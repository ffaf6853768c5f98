"""Holding contacts over a whole clip.

A planted foot keeps the rotation that it was given and rolls on its real sole without slipping. The pelvis takes up
whatever would stretch a nearly straight limb, because that is what makes knees pop, and two-bone IK does the rest.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from ...core.arrays import Bools, Floats, runs, smoothstep, unit
from ...core.linalg.smoothing import ease_between, envelope, roughness
from ...core.linalg.tensors import to_array, to_indices, to_tensor
from ...core.progress import Job, Progress
from ...humanoid.parts import ARM, LEG, SIDES
from ...rig.kinematics import Pose, two_bone_ik
from .puppet import Puppet

_EASE_SECONDS = 0.08
_MOST_DRIFT = 0.14  # leg lengths: a foot that the source shuffles further than this has to follow
_PASSES = 3


@dataclass(frozen=True)
class Hold:
    """When one foot, hand or knee is planted, and on what."""

    limb: tuple[str, ...]
    side: str
    planted: Bools  # (F,)
    levels: Floats  # (F,) the height of what it rests on


class Holder:
    def __init__(self, puppet: Puppet, floor: float, fps: float) -> None:
        self._puppet, self._floor, self._ease = puppet, floor, _EASE_SECONDS * fps
        self._leg = puppet.stance.leg_length

    def hold(self, pose: Pose, ends: list[Hold], knees: list[Hold]) -> Job[Pose]:
        """`ends` has one entry for each foot and hand. Later passes correct for the skin that the first one moved."""
        for number in range(_PASSES):
            yield Progress(number / _PASSES, "Holding contacts")
            moves = [self._planting(pose, end, self._end_skin(end)) for end in ends]
            shift = self._pelvis_shift(pose, ends, moves, knees if number == 0 else [])
            pose = Pose(pose.rotations, pose.joints + self._tensor(shift)[:, None])
            for end, move in zip(ends, moves, strict=True):
                eased = ease_between(move - shift, end.planted, self._ease)
                lifted = eased + self._lift(pose, end, eased)
                pose = self._reach(pose, end, lifted + self._rise(pose, end, lifted))
        # The last IK may have swung a knee or an elbow into the floor.
        rise = np.outer(envelope(self._trunk_depth(pose, ends), self._ease / 3), [0.0, 0.0, 1.0])
        return Pose(pose.rotations, pose.joints + self._tensor(rise)[:, None])

    def join_hands(self, pose: Pose, gaps: Floats, closeness: Floats, palms: Floats) -> Pose:
        """Bring the palms, at (2, 3) rest offsets from the wrists, to (F, 3) `gaps`, by (F,) `closeness`."""
        hands = [self._puppet.part(f"hand.{side}") for side in SIDES]
        left, right = to_array(
            pose.joints[:, hands] + (pose.rotations[:, hands] @ self._tensor(palms)[..., None])[..., 0]
        ).swapaxes(0, 1)
        half = closeness[:, None] * (gaps - (left - right)) / 2
        for side, move in zip(SIDES, (half, -half), strict=True):
            pose = self._reach(pose, Hold(ARM, side, closeness > 0, closeness), move)
        return pose

    def _tensor(self, values: Floats) -> torch.Tensor:
        return to_tensor(values, self._puppet.device)

    def _bones(self, hold: Hold) -> list[int]:
        return [self._puppet.part(f"{part}.{hold.side}") for part in hold.limb]

    def _end_skin(self, hold: Hold) -> Bools:
        """The hand or foot, and the near half of the bone above, to which a heel is often weighted."""
        puppet = self._puppet
        _, middle, end = self._bones(hold)
        to_middle, to_end = (np.linalg.norm(puppet.rest_points - puppet.heads[bone], axis=1) for bone in (middle, end))
        lineage = puppet.kinematics.lineage[puppet.owners]
        return lineage[:, end] | (lineage[:, middle] & (to_end < to_middle))

    def _planting(self, pose: Pose, hold: Hold, skin: Bools) -> Floats:
        """(F, 3) how far to move a part where it is planted, so that its lowest point stays put on its level."""
        moves = np.zeros((len(hold.planted), 3))
        if not (hold.planted.any() and skin.any()):
            return moves
        points = to_array(self._puppet.skin_points(pose, skin)).astype(np.float64)
        heights = points[..., 2] - points[..., 2].min(1, keepdims=True)
        moves[:, 2] = hold.levels - points[..., 2].min(1)
        # The pivot is the point of skin nearest to the middle of what touches.
        touching = np.exp(-heights[1:] / (0.002 * self._leg))
        middle = (touching[..., None] * points[1:]).sum(1, keepdims=True) / touching.sum(1)[:, None, None]
        pivots = (np.linalg.norm(points[1:] - middle, axis=-1) + 5 * heights[1:]).argmin(1)
        slips = np.diff(points[..., :2], axis=0)[np.arange(len(pivots)), pivots]
        for run in runs(hold.planted):
            drift = np.vstack([np.zeros(2), np.cumsum(slips[run.start : run.stop - 1], axis=0)])
            drift -= drift.mean(0)
            slow = ndimage.gaussian_filter1d(drift, 4 * self._ease, axis=0, mode="nearest")
            excess = np.maximum(np.linalg.norm(slow, axis=1, keepdims=True) - _MOST_DRIFT * self._leg, 0.0)
            moves[run, :2] = excess * unit(slow) - drift
        return moves

    def _pelvis_shift(self, pose: Pose, ends: list[Hold], moves: list[Floats], knees: list[Hold]) -> Floats:
        """(F, 3) smooth, small, and such that planted limbs keep their length: the more so the straighter they are."""
        puppet, joints, count = self._puppet, to_array(pose.joints).astype(np.float64), len(pose.joints)
        stiffness, pull = np.tile(np.diag([1.0, 1.0, 0.2]), (count, 1, 1)), np.zeros((count, 3))
        for end, move in zip(ends, moves, strict=True):
            base, middle, tip = joints[:, self._bones(end)].swapaxes(0, 1)
            full = np.linalg.norm(middle - base, axis=1) + np.linalg.norm(tip - middle, axis=1)
            now, needed = np.linalg.norm(tip - base, axis=1), np.linalg.norm(tip + move - base, axis=1)
            weight = end.planted / (1.0 - np.minimum(np.maximum(now, needed) / full, 1.0) + 0.004) * 0.3
            along = unit(tip + move - base)
            stiffness += weight[:, None, None] * along[:, :, None] * along[:, None]
            pull += (weight * (needed - np.minimum(now, 0.997 * full)))[:, None] * along
        for knee in knees:
            skin = puppet.below(f"thigh.{knee.side}")[puppet.owners] & ~self._end_skin(knee)
            stiffness += 30.0 * knee.planted[:, None, None] * np.eye(3)
            pull += 30.0 * knee.planted[:, None] * self._planting(pose, knee, skin)
        blocks = sparse.bsr_array((stiffness, np.arange(count), np.arange(count + 1)))
        system = blocks + sparse.kron(roughness(count, self._ease), sparse.eye_array(3))
        shift = spsolve(sparse.csc_array(system), pull.ravel(), permc_spec="NATURAL").reshape(-1, 3)

        depth = self._trunk_depth(pose, ends) - shift[:, 2]
        # Easing a large lift in early would pull planted feet off the floor.
        aloft = np.min([self._in_the_air(end) for end in ends if end.limb == LEG], axis=0)
        tight = envelope(depth, self._ease / 3)
        shift[:, 2] += np.maximum(tight, aloft * envelope(depth, 2 * self._ease))
        return shift

    def _trunk_depth(self, pose: Pose, ends: list[Hold]) -> Floats:
        """(F,) how far the skin that IK cannot lift is below the floor."""
        puppet = self._puppet
        liftable = [self._end_skin(end) | puppet.below(f"forearm.{end.side}")[puppet.owners] for end in ends]
        return self._floor - to_array(puppet.lowest(pose, ~np.any(liftable, axis=0)))

    def _lift(self, pose: Pose, end: Hold, move: Floats) -> Floats:
        """(F, 3) what keeps a swinging foot, or a hand and forearm, out of the floor."""
        puppet = self._puppet
        skin = self._end_skin(end) if end.limb == LEG else puppet.below(f"forearm.{end.side}")[puppet.owners]
        depth = self._floor - to_array(puppet.lowest(pose, skin)) - move[:, 2]
        lift = np.maximum(envelope(depth * ~end.planted, self._ease) * self._in_the_air(end), depth * (depth > 0))
        return np.outer(lift, [0.0, 0.0, 1.0])

    def _rise(self, pose: Pose, end: Hold, move: Floats) -> Floats:
        """(F, 3) what brings a spot that is too far below into reach, for hovering over it shows less than skating."""
        base, middle, tip = to_array(pose.joints[:, self._bones(end)]).swapaxes(0, 1)
        full = np.linalg.norm(middle - base, axis=1) + np.linalg.norm(tip - middle, axis=1)
        way = tip + move - base
        aside = np.minimum(np.linalg.norm(way[:, :2], axis=1), 0.98 * full)
        return np.outer(np.maximum(-way[:, 2] - np.sqrt(full**2 - aside**2), 0.0), [0.0, 0.0, 1.0])

    def _in_the_air(self, end: Hold) -> Floats:
        if not end.planted.any():
            return np.ones(len(end.planted))
        return smoothstep(0.0, 1.5 * self._ease, ndimage.distance_transform_edt(~end.planted))

    def _reach(self, pose: Pose, end: Hold, move: Floats) -> Pose:
        """Move a hand or foot by (F, 3), without turning it."""
        if np.abs(move).max() < 1e-6 * self._leg:
            return pose
        puppet, bones = self._puppet, self._bones(end)
        base, middle, tip = pose.joints[:, bones].unbind(1)
        hinge = pose.rotations[:, bones[0]] @ self._tensor(puppet.stance.hinge(end.limb, end.side))
        turns = two_bone_ik(base, middle, tip, hinge, tip + self._tensor(move))
        rotations, lineage = pose.rotations.clone(), puppet.kinematics.lineage
        for turn, top, bottom in zip(turns, bones, bones[1:], strict=False):
            segment = to_indices(np.flatnonzero(lineage[:, top] & ~lineage[:, bottom]), puppet.device)
            rotations[:, segment] = turn[:, None] @ rotations[:, segment]
        return puppet.kinematics.place(rotations, pose.joints[:, 0])
