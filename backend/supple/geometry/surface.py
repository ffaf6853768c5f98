"""Evenly spaced samples of a triangle mesh."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..linalg.sparse import table_to_matrix


@dataclass(frozen=True)
class SurfaceSamples:
    interpolation: sparse.csr_array  # (S, V) barycentric weights
    area_vectors: Floats  # (S, 3), the normal times the area that a sample stands for
    nearest_vertices: Ints  # (S,), the nearest corner of its triangle


def sample_surface(vertices: Floats, triangles: Ints, area_vectors: Floats, spacing: float) -> SurfaceSamples:
    """Split each triangle until its edges are shorter than `spacing`, and take the centres of the pieces."""
    corners = vertices[triangles]
    longest = np.sqrt(np.square(corners - np.roll(corners, 1, axis=1)).sum(-1).max(1))
    splits = np.ceil(longest / spacing).astype(np.int64).clip(1, 256)
    owners, barycentric = [], []
    for count in np.unique(splits):
        pattern, group = _piece_centres(int(count)), np.flatnonzero(splits == count)
        owners.append(np.repeat(group, len(pattern)))
        barycentric.append(np.tile(pattern, (len(group), 1)))
    owner, weights = np.concatenate(owners), np.concatenate(barycentric)
    return SurfaceSamples(
        table_to_matrix(triangles[owner], weights, len(vertices)),
        (area_vectors / np.square(splits)[:, None])[owner],
        triangles[owner, weights.argmax(1)],
    )


def far_apart(points: Floats, count: int) -> list[int]:
    """Indices of some of (N, 3) points, each as far as can be from those before it."""
    chosen = [int(np.linalg.norm(points - points.mean(0), axis=1).argmax())]
    while len(chosen) < count:
        chosen.append(int(np.linalg.norm(points[:, None] - points[chosen], axis=-1).min(1).argmax()))
    return chosen


def _piece_centres(count: int) -> Floats:
    """(count², 3) barycentric centres of the pieces of a triangle whose edges are cut into `count`."""
    steps = np.indices((count, count)).reshape(2, -1).T
    upright, inverted = steps[steps.sum(1) < count] + 1 / 3, steps[steps.sum(1) < count - 1] + 2 / 3
    centres = np.concatenate([upright, inverted]) / count
    return np.column_stack([centres, 1 - centres.sum(1)])
