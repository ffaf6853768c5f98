"""The geometric term: distances between points on the skin, as differentiable functions of the joints' angles."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints, Table
from ...rig.rotations import transform_points, turn_vectors
from .joints import Joints
from .poses import Bent


@dataclass(frozen=True)
class Gaps(Table):
    """n measures of how far a first point is beyond a second, along a normal that the second carries."""

    frames: Ints  # (n,)
    segments: Ints  # (n, 2)
    points: Floats  # (n, 2, 3) where they are without corrections
    shares: Floats  # (n, 2, J) how much they follow each segment
    normals: Floats  # (n, 3), also without corrections
    targets: Floats  # (n,)

    @classmethod
    def between(
        cls, frames: Ints, segments: Ints, points: Floats, shares: Floats, normals: Floats, targets: Floats, now: Floats
    ) -> "Gaps":
        """From points and normals as they are under the (n, J, 4, 4) corrections `now`."""
        blended = _blend(shares, now)
        turns = now[np.arange(len(now)), segments[:, 1]].swapaxes(-1, -2)
        points = np.linalg.solve(blended[..., :3, :3], (points - blended[..., :3, 3])[..., None])[..., 0]
        return cls(frames, segments, points, shares, turn_vectors(turns, normals), targets)

    @classmethod
    def none(cls, joints: Joints) -> "Gaps":
        shares = np.zeros((0, 2, len(joints.bones)))
        return cls(np.zeros(0, int), np.zeros((0, 2), int), np.zeros((0, 2, 3)), shares, np.zeros((0, 3)), np.zeros(0))

    def measure(self, joints: Joints, bent: Bent, rows: Ints) -> tuple[Floats, Floats]:
        """(n,) each gap less its target, and (n, D) derivatives. `rows` says where each one's frame is in `bent`."""
        corrections = bent.corrections[rows]
        points = transform_points(_blend(self.shares, corrections), self.points)
        normals = turn_vectors(corrections[np.arange(len(rows)), self.segments[:, 1]], self.normals)
        # A joint that carries both points carries the normal too, and changes nothing.
        carried = (self.shares[:, 0] - self.shares[:, 1]) @ joints.lineage[:, joints.freedoms]
        wrenches = np.concatenate([np.cross(points[:, 0], normals), normals], 1)
        twists = np.concatenate([bent.axes, np.cross(bent.pivots, bent.axes)], 2)
        derivatives = carried * (twists[rows] @ wrenches[..., None])[..., 0]
        return ((points[:, 0] - points[:, 1]) * normals).sum(1) - self.targets, derivatives


def _blend(shares: Floats, corrections: Floats) -> Floats:
    blended: Floats = shares @ corrections.reshape(*corrections.shape[:2], 16)
    return blended.reshape(-1, 2, 4, 4)
