"""Rounding off the creases that skinning pinches. They are finer than the membrane, so this works on the mesh itself.

A vertex is pinched where the normals of its faces nearly cancel. Laplacian smoothing draws it back out of the fold.
"""

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints, smoothstep
from ..core.linalg.sparse import normalise_rows, table_to_matrix
from ..geometry.shells import Shells
from .tuning import PINCHED

_ROUNDS, _STEP = 4, 0.6  # of the way to the neighbours' mean: more would overshoot
_RINGS = 3  # of vertices round a pinched one, which smoothing may reach


class Creases:
    def __init__(self, shells: Shells, may_crease: Bools) -> None:
        """`may_crease` is (V,). Rims and what is sharp at rest stay as they are."""
        movable = may_crease[shells.vertices]
        movable[shells.triangles[(shells.neighbours < 0).any(1)]] = False
        triangles = shells.triangles[movable[shells.triangles].any(1)]
        self.places, corners = np.unique(triangles, return_inverse=True)
        self._triangles = corners.reshape(-1, 3)
        self._faces = sparse.csr_array(table_to_matrix(self._triangles, 1.0, len(self.places)).T, dtype=np.float32)
        neighbours = (self._faces @ self._faces.T).sign() - sparse.eye_array(len(self.places))
        self._mean = normalise_rows(neighbours).astype(np.float32)
        self._at_rest = _flatness(shells.points[self.places, None], self._triangles, self._faces)
        self._movable = movable[self.places, None] & (self._at_rest > 0.5)

    def smoothing(self, points: Floats) -> tuple[Ints, Floats]:
        """For the (n, f, 3) points at `places` in f poses: which of them move, and by (m, f, 3)."""
        is_near = self._pinch(points, slice(None), self._triangles, self._faces).any(1)
        for _ in range(_RINGS):
            is_near |= self._mean @ is_near > 0
        near = np.flatnonzero(is_near)
        touching = np.flatnonzero(is_near[self._triangles].any(1))
        triangles, faces, mean = self._triangles[touching], self._faces[near][:, touching], self._mean[near]
        smoothed = points.copy()
        for _ in range(_ROUNDS if len(near) else 0):
            pinch = self._pinch(smoothed, near, triangles, faces)
            pinch = np.maximum(pinch, np.minimum(2 * mean[:, near] @ pinch, 0.5)) * self._movable[near]
            means = (mean @ smoothed.reshape(len(points), -1)).reshape(len(near), -1, 3)
            smoothed[near] += _STEP * pinch[..., None] * (means - smoothed[near])
        moved = near[(smoothed[near] != points[near]).any((1, 2))]
        return moved, smoothed[moved] - points[moved]

    def _pinch(self, points: Floats, which: Ints | slice, triangles: Ints, faces: sparse.csr_array) -> Floats:
        """(m, f) from 0 to 1."""
        flatness = _flatness(points, triangles, faces) / np.maximum(self._at_rest[which], 0.5)
        pinch: Floats = (1 - smoothstep(*PINCHED, flatness)) * self._movable[which]
        return pinch


def _flatness(points: Floats, triangles: Ints, faces: sparse.csr_array) -> Floats:
    """(m, f) the length of the mean normal of each vertex's faces."""
    first, second, third = (points.take(corner, 0) for corner in triangles.T)
    normals = np.cross(second - first, third - first)
    sums = (faces @ normals.reshape(len(normals), 3 * points.shape[1])).reshape(-1, points.shape[1], 3)
    flatness: Floats = _lengths(sums) / (faces @ _lengths(normals) + 1e-30)
    return flatness


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return lengths
