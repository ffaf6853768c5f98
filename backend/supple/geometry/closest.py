"""The closest point on a soup of triangles of any sizes."""

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, dot

_SMALL = 0.06  # of the asking points' extent: triangles below this are found by their middles
_NEAREST = 6
_BOXES = 512  # large triangles tested at once


class TriangleSoup:
    def __init__(self, corners: Floats) -> None:
        """(T, 3, 3)"""
        self.corners = corners
        self._low, self._high = corners.min(1).T.copy(), corners.max(1).T.copy()
        self._sizes = (self._high - self._low).max(0)

    def closest(self, points: Floats, reach: float) -> tuple[Ints, Ints, Floats]:
        """Those of (P, 3) points that are within reach, the closest triangle to each, and the barycentric place."""
        low, high = points.min(0) - reach, points.max(0) + reach
        near = np.flatnonzero(((self._high >= low[:, None]) & (self._low <= high[:, None])).all(0))
        limit = _SMALL * float(np.ptp(points, axis=0).max())
        small, large = near[self._sizes[near] < limit], near[self._sizes[near] >= limit]
        pairs = [np.zeros((2, 0), np.int64)]
        if len(small):
            tree = KDTree(self.corners[small].mean(1), balanced_tree=False, compact_nodes=False)
            found = tree.query(points, _NEAREST, distance_upper_bound=reach + limit)[1]
            is_found = found < len(small)
            pairs.append(np.stack([np.nonzero(is_found)[0], small[found[is_found]]]))
        for start in range(0, len(large), _BOXES):
            some, places = large[start : start + _BOXES], points.T[:, :, None]
            is_near = (places >= self._low[:, None, some] - reach) & (places <= self._high[:, None, some] + reach)
            which, box = np.nonzero(is_near.all(0))
            pairs.append(np.stack([which, some[box]]))
        which, triangles = np.concatenate(pairs, 1)
        places, squares = _closest_on_triangles(points[which], self.corners[triangles])
        order = np.lexsort((squares, which))
        best = order[np.unique(which[order], return_index=True)[1]]
        best = best[squares[best] < reach**2]
        return which[best], triangles[best], places[best]


def _closest_on_triangles(points: Floats, corners: Floats) -> tuple[Floats, Floats]:
    """(N, 3) barycentric places and (N,) squared distances: the best of three edges and the face."""
    offsets, edges = points[:, None] - corners, np.roll(corners, -1, 1) - corners
    along = (dot(offsets, edges) / (dot(edges, edges) + 1e-300)).clip(0.0, 1.0)
    misses = offsets - along[..., None] * edges
    squares, rows = dot(misses, misses), np.arange(len(points))
    edge = squares.argmin(1)
    places = np.zeros((len(points), 3))
    places[rows, edge], places[rows, (edge + 1) % 3] = 1 - along[rows, edge], along[rows, edge]
    normals = np.cross(edges[:, 0], edges[:, 1])
    areas = dot(normals, normals) + 1e-300
    on_face = np.roll(dot(np.cross(edges, offsets), normals[:, None]), -1, 1) / areas[:, None]
    is_over = (on_face > 0).all(1)
    heights = dot(offsets[:, 0], normals) ** 2 / areas
    return np.where(is_over[:, None], on_face, places), np.where(is_over, heights, squares[rows, edge])
