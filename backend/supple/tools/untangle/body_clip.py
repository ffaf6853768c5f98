"""A clip in body space, where the root segment stands still."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.kernels import Kernel
from ...posing.articulation import articulate
from ...rig.clip import Clip
from ...rig.rotations import nearest_rotations, transform_points
from .model import CollisionModel
from .tuning import MOST_FLEXION

_correct = Kernel(__file__, "correct")


class BodyClip:
    def __init__(
        self, body: CollisionModel, clip: Clip, key_values: Floats | None = None, partners: Sequence[Clip] = ()
    ) -> None:
        self.segments = segments = body.segments
        self.key_values = np.zeros((len(clip.transforms), 0)) if key_values is None else key_values
        from_body = np.linalg.inv(body.to_body)
        self.to_world = clip.transforms[:, segments.bones[0]] @ from_body
        # A character that is scaled to nothing, to hide it, counts as being at rest.
        is_gone = np.abs(np.linalg.det(self.to_world)) < 1e-9 * np.linalg.det(from_body)
        self.to_world[is_gone] = from_body
        in_world = (clip.transforms.reshape(-1, 4) @ from_body).reshape(clip.transforms.shape)  # as one product
        self.transforms = np.linalg.inv(self.to_world)[:, None] @ in_world  # (F, B, 4, 4)
        self.transforms[is_gone] = np.eye(4)
        for partner, to_body in zip(partners, body.partners, strict=True):
            theirs = partner.transforms[np.minimum(np.arange(len(self)), len(partner.transforms) - 1)]
            theirs = np.linalg.inv(self.to_world)[:, None] @ theirs @ np.linalg.inv(to_body)
            self.transforms = np.concatenate([self.transforms, theirs], 1)
        self._carriers = np.append(segments.of_bones, np.full(len(body.heads) - len(segments.of_bones), segments.world))
        self.rotations = nearest_rotations(self.transforms[:, segments.bones, :3, :3])  # (F, J - 1, 3, 3)
        pivots = transform_points(self.transforms[:, segments.bones], segments.tree.heads)
        self.joints = articulate(
            segments.parents,
            np.concatenate([pivots, pivots[:, :1]], 1),
            np.concatenate([self.rotations, self.rotations[:, :1]], 1),
            segments.hinges,
            segments.ranges,
            segments.costs,
            MOST_FLEXION,
            sliding=[segments.world],
        )

    def __len__(self) -> int:
        return len(self.transforms)

    def corrected(self, frames: Ints, corrections: Floats) -> Floats:
        """(f, B, 4, 4) transforms."""
        transforms = np.empty((len(corrections), *self.transforms.shape[1:]))
        _correct(self.transforms, frames, self._carriers, corrections, transforms)
        return transforms

    def slides(self, angles: Floats) -> Floats:
        """(F, 3) how far (F, D) angles shift the world. The root goes as far the other way."""
        slides = self.joints.slides
        shifts: Floats = (angles[:, None, slides] @ self.joints.axes[:, slides])[:, 0]
        return shifts

    def batches(self, frames: Ints, angles: Floats, size: int) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Some frames at a time, with their corrections and corrected transforms."""
        for some in np.array_split(frames, -(-len(frames) // size)) if len(frames) else ():
            corrections = self.joints.corrections(some, angles[some])
            yield some, corrections, self.corrected(some, corrections)
