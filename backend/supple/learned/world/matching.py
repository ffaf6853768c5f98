"""Pulling moving Gaussians onto the points of a new view, by place and colour."""

import numpy as np
from scipy.spatial import KDTree

from ...core.arrays import Bools, Floats
from .parts import clusters
from .tuning import COLOUR_DISTANCE, MOST_MATCHES, SLIDING_WEIGHT


class Matcher:
    """Lengths are in pixels."""

    def __init__(self, points: Floats, colours: Floats, is_ahead: Bools) -> None:
        kept = np.random.default_rng(0).permutation(len(points))[:MOST_MATCHES]
        self._points, self._is_ahead, self._marked = points[kept], is_ahead[kept], _marked(points[kept], colours[kept])

    def leap(self, points: Floats, colours: Floats, farthest: float) -> Floats:
        """The shift to where a part has turned up, if that is clearly not where it was expected."""
        if not self._is_ahead.any():
            return np.zeros(3)
        tree, every = KDTree(self._marked), slice(None, None, -(-len(points) // 60))

        def cost(shift: Floats) -> float:
            distances = tree.query(_marked(points[every] + shift, colours[every]), distance_upper_bound=8)[0]
            return float(np.minimum(distances, 8).mean())

        if (expected := cost(np.zeros(3))) < 2.2:
            return np.zeros(3)
        labels = clusters(ahead := self._points[self._is_ahead], 8.0)
        centres = [ahead[labels == label].mean(0) for label in range(min(labels.max() + 1, 8))]
        shifts = [share * (centre - points.mean(0)) for centre in centres for share in (0.35, 0.7, 1.0)]
        shifts = [shift for shift in shifts if np.linalg.norm(shift) < farthest]
        best = min(shifts, key=lambda shift: cost(shift) + 0.01 * np.linalg.norm(shift), default=np.zeros(3))
        return best if cost(best) < 0.8 * expected else np.zeros(3)

    def pull(
        self, points: Floats, normals: Floats, colours: Floats, slopes: Floats, reach: float
    ) -> tuple[Floats, Floats, Floats]:
        """Gauss-Newton's matrix and gradient, for unknowns that move points by (N, U, 3); and each one's support."""
        distances, nearest = KDTree(_marked(points, colours)).query(self._marked, distance_upper_bound=2.5 * reach + 1)
        nearest, offsets = nearest[found := np.isfinite(distances)], -self._points[found]
        offsets += points[nearest]
        across = (offsets * normals[nearest]).sum(1)
        weights = 1 / (1 + (distances[found] / (2 * reach)) ** 2 + (across / (0.4 * reach)) ** 2)
        rows = np.concatenate([normals[nearest, None], np.tile(np.eye(3), (len(nearest), 1, 1))], 1)
        scales = np.sqrt(weights[:, None] * np.array([1.0, *[SLIDING_WEIGHT * reach**2] * 3]))
        jacobian = (rows @ slopes[nearest].swapaxes(1, 2) * scales[..., None]).reshape(-1, slopes.shape[1])
        residuals = (np.column_stack([across, offsets]) * scales).ravel()
        return jacobian.T @ jacobian, jacobian.T @ residuals, np.bincount(nearest, weights, len(points)).astype(float)


def _marked(points: Floats, colours: Floats) -> Floats:
    return np.hstack([points, COLOUR_DISTANCE * colours])
