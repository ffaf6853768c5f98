"""Applying, building, fitting and splitting transforms."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.arrays import Bools, Floats, Ints, dot, unit
from ..core.kernels import Kernel

_ROUNDING = 1e-4  # in a matrix times its transpose: with no more than this, it is a rotation
_unscale, _invert, _carry, _attach = (Kernel(__file__, name) for name in ("unscale", "invert", "carry", "attach"))


def uniform_scales(matrices: Floats) -> Floats:
    """The root mean square stretch of (..., 3, 3) matrices."""
    scales: Floats = np.sqrt(np.square(matrices).sum((-1, -2)) / 3)
    return scales


def nearest_rotations(matrices: Floats) -> Floats:
    """The rotations nearest to (..., 3, 3) matrices, which may be scaled, sheared, mirrored or zero."""
    rotations = np.array(matrices, float, order="C").reshape(-1, 3, 3)
    if len(distorted := _unscale(rotations, _ROUNDING)):  # nearly all are rotations already, and the SVD is slow
        left, _, right = np.linalg.svd(rotations[distorted])
        left[..., 2] *= np.linalg.det(left @ right)[:, None]
        rotations[distorted] = left @ right
    return rotations.reshape(matrices.shape).astype(np.result_type(matrices, np.float32), copy=False)


def cross_matrices(vectors: Floats) -> Floats:
    """(..., 3, 3) that take the cross product of (..., 3) vectors with what they multiply."""
    matrices = np.zeros((*vectors.shape, 3))
    matrices[..., [2, 0, 1], [1, 2, 0]] = vectors
    return matrices - matrices.swapaxes(-1, -2)


def shortest_rotations(starts: Floats, stops: Floats) -> Floats:
    """(n, 3, 3) between (n, 3) unit vectors."""
    halves = starts + stops
    if (is_opposed := dot(halves, halves) < 1e-12).any():
        halves[is_opposed] = np.cross(starts, np.eye(3)[np.abs(starts).argmin(1)])[is_opposed]
    # Two reflections: across the plane that is normal to the start, and then to the bisector.
    first, second = (np.eye(3) - 2 * normals[:, :, None] * normals[:, None] for normals in (starts, unit(halves)))
    swings: Floats = second @ first
    return swings


def to_quaternions(rotations: Floats) -> Floats:
    """(..., 3, 3) rotations as (..., 4) unit quaternions, XYZW."""
    quaternions = Rotation.from_matrix(rotations.reshape(-1, 3, 3), assume_valid=True).as_quat()
    return quaternions.reshape(*rotations.shape[:-2], 4)


def transform_points(transforms: Floats, points: Floats) -> Floats:
    """(..., 3) points under (..., 4, 4) or (..., 3, 4) transforms."""
    moved: Floats = turn_vectors(transforms, points) + transforms[..., :3, 3]
    return moved


def turn_vectors(transforms: Floats, vectors: Floats) -> Floats:
    """(..., 3) vectors under the linear part of (..., 3, 3) or (..., 4, 4) transforms."""
    turned: Floats = np.einsum("...ij,...j->...i", transforms[..., :3, :3], vectors)
    return turned


def carried_points(transforms: Floats, bones: Ints, points: Floats) -> Floats:
    """(F, n, 3): (n, 3) points, each under its one of (n,) bones' (F, B, 4, 4) transforms."""
    _carry(transforms, _within(transforms, bones, points), points, placed := np.empty((len(transforms), len(bones), 3)))
    return placed


def carried_transforms(transforms: Floats, bones: Ints, offsets: Floats) -> Floats:
    """(F, n, 4, 4): the same for (n, 4, 4) offsets."""
    products = np.empty((len(transforms), len(bones), 4, 4))
    _attach(transforms, _within(transforms, bones, offsets), offsets, products)
    return products


def _within(transforms: Floats, bones: Ints, carried: Floats) -> Ints:
    """As a kernel may follow them: numpy checks their range and number, and counts the negative ones from the end."""
    return np.arange(transforms.shape[1])[bones].reshape(len(carried))


def inverse_transforms(transforms: Floats) -> tuple[Floats, Bools]:
    """Of (..., 4, 4) affine transforms; and (...) which have none, and get the identity."""
    inverses, is_singular = np.empty(transforms.shape), np.empty(transforms.shape[:-2], bool)
    _invert(transforms.reshape(-1, 4, 4), inverses.reshape(-1, 4, 4), is_singular.reshape(-1))
    return inverses, is_singular


def rigid_transforms(rotations: Floats, pivots: Floats, places: Floats) -> Floats:
    """(..., 4, 4) that turn by (..., 3, 3) about (..., 3) pivots, and bring those to (..., 3) places."""
    transforms = np.tile(np.eye(4), (*rotations.shape[:-2], 1, 1))
    transforms[..., :3, :3] = rotations
    transforms[..., :3, 3] = places - turn_vectors(rotations, pivots)
    return transforms


def fit_rigid(points: Floats, moved: Floats) -> Floats:
    """(..., 4, 4) rigid transforms that bring (N, 3) points nearest to (..., N, 3)."""
    centre, centres = points.mean(0), moved.mean(-2)
    products = (moved - centres[..., None, :]).swapaxes(-1, -2) @ (points - centre)
    return rigid_transforms(nearest_rotations(products), centre, centres)
