"""Rounding off the creases that skinning pinches. They are finer than the membrane, so this works on the mesh itself.

A vertex is pinched where the normals of its faces nearly cancel. Laplacian smoothing draws it back out of the fold.
"""

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints, dot, smoothstep, unit
from ..core.linalg.sparse import normalise_rows, table_to_matrix
from ..geometry.shells import Shells
from .tuning import PINCHED

_ROUNDS, _STEP = 20, 0.6  # of the way to the neighbours' mean: more would overshoot
_RIDGE = 0.3, 0.7  # cosines with the way out, from surely no ridge to surely one
_COARSE = 0.01, 0.02  # of the body's size: a ridge that stands out this far is the shape of a coarse mesh
_FEATURE = 0.85, 0.95  # the length of the mean normal at rest, from a feature to plain skin
_RINGS = 5  # of vertices round a pinched one, which smoothing may reach


class Creases:
    def __init__(self, shells: Shells, may_crease: Bools, size: float) -> None:
        """`may_crease` is (V,). Rims and what is sharp at rest stay as they are."""
        movable = may_crease[shells.vertices]
        movable[shells.triangles[(shells.neighbours < 0).any(1)]] = False
        triangles = shells.triangles[movable[shells.triangles].any(1)]
        self.places, corners = np.unique(triangles, return_inverse=True)
        self._triangles = corners.reshape(-1, 3)
        self._faces = sparse.csr_array(table_to_matrix(self._triangles, 1.0, len(self.places)).T, dtype=np.float32)
        neighbours = (self._faces @ self._faces.T).sign() - sparse.eye_array(len(self.places))
        self._mean = normalise_rows(neighbours).astype(np.float32)
        self._at_rest = _lengths(_mean_normals(shells.points[self.places, None], self._triangles, self._faces))
        self._movable = movable[self.places, None] & (self._at_rest > 0.5)
        # What stands out at rest, such as a stub of a tail, must not melt away.
        points, normals = shells.points[self.places] / size, unit(shells.area_vectors[self.places])
        heights = ((points - self._mean @ points) * normals).sum(1, keepdims=True)
        self._shape = np.array(
            [normals, normals * np.maximum(heights, 0.0) * (1 - smoothstep(*_FEATURE, self._at_rest))], np.float32
        )

    def smoothing(self, points: Floats, jacobians: Floats, most: Floats) -> tuple[Ints, Floats]:
        """For the (n, f, 3) points at `places` in f poses: which of them move, and by (m, f, 3), up to (n,) lengths.

        `jacobians` are skinning's, (n, 3, 3, f). Lengths are shares of the body's size.
        """
        is_near = self._pinch(_mean_normals(points, self._triangles, self._faces), slice(None)).any(1)
        for _ in range(_RINGS):
            is_near |= self._mean @ is_near > 0
        near = np.flatnonzero(is_near)
        touching = np.flatnonzero(is_near[self._triangles].any(1))
        triangles, faces, mean = self._triangles[touching], self._faces[near][:, touching], self._mean[near]
        outwards, relief = (np.einsum("nijf,nj->nfi", jacobians[near], each[near]) for each in self._shape)
        smoothed, outwards, spread = points.copy(), unit(outwards), 2 * mean[:, near]
        for _ in range(_ROUNDS if len(near) else 0):
            pinch = self._pinch(normals := _mean_normals(smoothed, triangles, faces), near)
            pinch = np.maximum(pinch, np.minimum(spread @ pinch, 0.5)) * self._movable[near]
            steps = (mean @ smoothed.reshape(len(points), -1)).reshape(len(near), -1, 3) - smoothed[near] + relief
            # The point of an elbow is no crease.
            is_sound, is_convex = (smoothstep(*_RIDGE, _cosines(each, outwards)) for each in (normals, -steps))
            pinch *= 1 - is_sound * is_convex * smoothstep(*_COARSE, _lengths(steps))
            smoothed[near] += _STEP * pinch[..., None] * steps
        moved = near[(smoothed[near] != points[near]).any((1, 2))]
        moves, most = smoothed[moved] - points[moved], most[moved, None]
        return moved, moves * (most / np.maximum(_lengths(moves), most + 1e-30))[..., None]

    def _pinch(self, normals: Floats, which: Ints | slice) -> Floats:
        """(m, f) from 0 to 1."""
        flatness = _lengths(normals) / np.maximum(self._at_rest[which], 0.5)
        pinch: Floats = (1 - smoothstep(*PINCHED, flatness)) * self._movable[which]
        return pinch


def _mean_normals(points: Floats, triangles: Ints, faces: sparse.csr_array) -> Floats:
    """(m, f, 3) of each vertex's faces, by area."""
    first, second, third = (points.take(corner, 0) for corner in triangles.T)
    normals = np.cross(second - first, third - first)
    sums = (faces @ normals.reshape(len(normals), 3 * points.shape[1])).reshape(-1, points.shape[1], 3)
    means: Floats = sums / (faces @ _lengths(normals) + 1e-30)[..., None]
    return means


def _cosines(vectors: Floats, directions: Floats) -> Floats:
    cosines: Floats = dot(vectors, directions) / (_lengths(vectors) + 1e-30)
    return cosines


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(dot(vectors, vectors))
    return lengths
