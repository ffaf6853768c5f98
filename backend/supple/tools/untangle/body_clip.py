"""A clip in body space, where the root segment stands still."""

import numpy as np

from ...core.arrays import Floats, Ints
from ...posing.articulation import articulate
from ...rig.clip import Clip
from ...rig.rotations import nearest_rotations, transform_points
from .model import CollisionModel
from .tuning import MOST_FLEXION


class BodyClip:
    def __init__(self, body: CollisionModel, clip: Clip, key_values: Floats | None = None) -> None:
        self.segments = segments = body.segments
        self.key_values = np.zeros((len(clip.transforms), 0)) if key_values is None else key_values
        from_body = np.linalg.inv(body.to_body)
        self.to_world = clip.transforms[:, segments.bones[0]] @ from_body
        # A character that is scaled to nothing, to hide it, counts as being at rest.
        is_gone = np.abs(np.linalg.det(self.to_world)) < 1e-9 * np.linalg.det(from_body)
        self.to_world[is_gone] = from_body
        self.transforms = np.linalg.inv(self.to_world)[:, None] @ clip.transforms @ from_body  # (F, B, 4, 4)
        self.transforms[is_gone] = np.eye(4)
        self.rotations = nearest_rotations(self.transforms[:, segments.bones, :3, :3])  # (F, J, 3, 3)
        pivots = transform_points(self.transforms[:, segments.bones], segments.tree.heads)
        self.joints = articulate(
            segments.parents, pivots, self.rotations, segments.hinges, segments.ranges, segments.costs, MOST_FLEXION
        )

    def __len__(self) -> int:
        return len(self.transforms)

    def corrected(self, frames: Ints, corrections: Floats) -> Floats:
        """(f, B, 4, 4) transforms."""
        transforms: Floats = corrections[:, self.segments.of_bones] @ self.transforms[frames]
        return transforms

    def local_rotations(self, frames: Ints, corrections: Floats) -> Floats:
        """(f, J, 3, 3) of each joint against its parent."""
        rotations = corrections[..., :3, :3] @ self.rotations[frames]
        local: Floats = rotations[:, np.maximum(self.segments.parents, 0)].swapaxes(-1, -2) @ rotations
        return local
