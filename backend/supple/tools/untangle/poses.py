"""A clip in body space, and what turning its joints a little further does to it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.arrays import Floats, Ints, unit
from ...rig.character import Motion
from ...rig.rotations import nearest_rotations, rigid_transforms, transform_points, turn_vectors
from .body import Body

_MOST_FLEXION = np.radians(145)


@dataclass(frozen=True)
class Bent:
    """f frames with their corrections."""

    corrections: Floats  # (f, J, 4, 4): from where each segment was to where it is
    pivots: Floats  # (f, D, 3)
    axes: Floats  # (f, D, 3): what each angle turns about now, in radians a unit


class Poses:
    """The root segment stands still in body space; `to_world` carries it."""

    def __init__(self, body: Body, motion: Motion, key_values: Floats | None = None) -> None:
        self.joints = joints = body.joints
        self.key_values = np.zeros((len(motion.transforms), 0)) if key_values is None else key_values
        from_body = np.linalg.inv(body.to_body)
        self.to_world = motion.transforms[:, joints.bones[0]] @ from_body
        # A character that is scaled to nothing, to hide it, counts as being at rest.
        is_gone = np.abs(np.linalg.det(self.to_world)) < 1e-9 * np.linalg.det(from_body)
        self.to_world[is_gone] = from_body
        self.transforms = np.linalg.inv(self.to_world)[:, None] @ motion.transforms @ from_body  # (F, B, 4, 4)
        self.transforms[is_gone] = np.eye(4)
        self.rotations = nearest_rotations(self.transforms[:, joints.bones, :3, :3])  # (F, J, 3, 3)
        self.pivots = transform_points(self.transforms[:, joints.bones], joints.pivots)

        freedoms = joints.freedoms
        columns = np.arange(len(freedoms)) - np.searchsorted(freedoms, freedoms)
        self.axes = self.rotations[:, joints.parents[freedoms], :, columns].swapaxes(0, 1).copy()  # (F, D, 3)
        self.highest = np.tile(joints.ranges[freedoms], (len(self), 1))  # (F, D) limits of the angles
        self.lowest = -self.highest
        self._fit_hinges()

    def __len__(self) -> int:
        return len(self.transforms)

    def bend(self, frames: Ints, angles: Floats) -> Bent:
        """A joint's (f, D) angles are the components of a rotation vector, along axes that its parent carries."""
        joints, axes, pivots = self.joints, self.axes[frames], self.pivots[frames]
        vectors = np.equal.outer(np.arange(len(joints.bones)), joints.freedoms) @ (axes * angles[..., None])
        corrections = self.turn(frames, vectors)
        above = corrections[:, joints.parents[joints.freedoms]]
        axes = _left_jacobian_times(vectors[:, joints.freedoms], axes)
        return Bent(corrections, transform_points(above, pivots[:, joints.freedoms]), turn_vectors(above, axes))

    def turn(self, frames: Ints, vectors: Floats) -> Floats:
        """(f, J, 4, 4) corrections that turn each joint by its one of (f, J, 3) rotation vectors."""
        turns = Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)
        corrections = rigid_transforms(turns, self.pivots[frames], self.pivots[frames])
        for joint, parent in enumerate(self.joints.parents[1:], 1):
            corrections[:, joint] = corrections[:, parent] @ corrections[:, joint]
        return corrections

    def corrected(self, frames: Ints, corrections: Floats) -> Floats:
        """(f, B, 4, 4) transforms."""
        transforms: Floats = corrections[:, self.joints.segments] @ self.transforms[frames]
        return transforms

    def local_rotations(self, frames: Ints, corrections: Floats) -> Floats:
        """(f, J, 3, 3) of each joint against its parent."""
        rotations = corrections[..., :3, :3] @ self.rotations[frames]
        local: Floats = rotations[:, np.maximum(self.joints.parents, 0)].swapaxes(-1, -2) @ rotations
        return local

    def _fit_hinges(self) -> None:
        """An elbow or knee keeps to the plane that it is bent in, and goes no further back than straight."""
        for hinge in self.joints.hinges:
            parent, column = self.joints.parents[hinge.joint], np.searchsorted(self.joints.freedoms, hinge.joint)
            upper, lower = unit(np.diff(self.pivots[:, [parent, hinge.joint, hinge.end]], axis=1)).swapaxes(0, 1)
            usual, normal = self.rotations[:, parent] @ hinge.axis, np.cross(upper, lower)
            agreement = (normal * usual).sum(1, keepdims=True)
            # Well bent, it shows its own axis; nearly straight, it may be overstretched.
            trust = np.minimum(np.square(normal).sum(1, keepdims=True) * 8, 4.0) * np.tanh(8 * agreement + 1)
            self.axes[:, column] = axis = unit(usual + trust * normal)
            flexion = np.arctan2((normal * axis).sum(1), (upper * lower).sum(1))
            self.lowest[:, column] = np.clip(-flexion, self.lowest[:, column], 0.0)
            self.highest[:, column] = np.clip(_MOST_FLEXION - np.abs(flexion), 0.0, self.highest[:, column])


def _left_jacobian_times(vectors: Floats, steps: Floats) -> Floats:
    """The turn that a small step in a rotation vector adds."""
    angles = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-4)
    once = np.cross(vectors, steps)
    twice = np.cross(vectors, once)
    turns: Floats = steps + (1 - np.cos(angles)) / angles**2 * once + (angles - np.sin(angles)) / angles**3 * twice
    return turns
