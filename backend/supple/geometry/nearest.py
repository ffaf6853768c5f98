"""Searches among a few hundred points, for which trying every pair is quicker than building a tree."""

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.kernels import Kernel, in_parallel

_nearest_points, _ball_radii = Kernel(__file__, "nearest_points"), Kernel(__file__, "ball_radii")


def nearest_points(points: Floats, others: Floats) -> tuple[Floats, Ints]:
    """(f, n) distances and indices, for (f, n, 3) points and (f, m, 3) others, of which there must be some."""
    distances, nearest = np.empty(points.shape[:2], np.float32), np.empty(points.shape[:2], np.int32)
    in_parallel(lambda some: _nearest_points(points[some], others[some], distances[some], nearest[some]), len(points))
    return distances, nearest


def ball_radii(points: Floats, normals: Floats, others: Floats, other_normals: Floats, facing_away: float) -> Floats:
    """(n,) of the largest ball behind each of (n, 3) points that holds none of the others; infinite if any will do.

    Another counts only if the cosine between their normals is below `facing_away`.
    """
    radii: Floats = _ball_radii(points, normals, others, other_normals, facing_away)
    return radii
