"""The signed distance to a shape's skin, sampled on its voxels."""

import numpy as np
from scipy import ndimage

from ..core.arrays import Bools, Floats
from .grid import CORNERS, Grid, corner_weights
from .voxels import Voxels

_MARGIN = 6  # voxels


class DistanceField:
    """Negative inside, and good to about half a voxel."""

    def __init__(self, voxels: Voxels) -> None:
        filled, self.spacing = np.pad(voxels.filled, _MARGIN), voxels.grid.spacing
        distances = ndimage.distance_transform_edt(~filled) - np.maximum(ndimage.distance_transform_edt(filled) - 1, 0)
        distances = ndimage.gaussian_filter(distances.astype(np.float32), 0.8, mode="nearest")
        self._samples = np.stack([distances * self.spacing, *np.gradient(distances)], -1).reshape(-1, 4)
        origin = voxels.grid.origin + (0.5 - _MARGIN) * self.spacing
        self._cells = Grid(origin, self.spacing, tuple(count - 1 for count in filled.shape))
        self._steps = np.array(filled.strides) // filled.itemsize

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """(P,) distances, and (P, 3) unit directions in which they grow."""
        cells, within = np.divmod(self._cells.coordinates(points), 1.0)
        corners = self._samples[(cells.astype(np.int64) @ self._steps)[:, None] + CORNERS @ self._steps]
        values = np.einsum("pc,pcv->pv", corner_weights(within), corners)
        slopes = values[:, 1:] + 1e-6  # the middle of a sheet has none
        return values[:, 0], slopes / np.linalg.norm(slopes, axis=1, keepdims=True)

    def normals(self, points: Floats) -> Floats:
        """Read a little way outside, where even a sheet has a clear one."""
        normals = self.at(points)[1]
        for _ in range(3):
            normals = self.at(points + 2 * self.spacing * normals)[1]
        return normals

    def thickness(self, points: Floats, normals: Floats) -> Floats:
        """(P,) of the material behind points on the skin; 0 for a sheet."""
        return self.spacing * self._behind(points, normals)[1].sum(1)

    def radii(self, points: Floats, normals: Floats) -> Floats:
        """(P,) of the largest ball in that material: half the width of a limb or a trunk."""
        distances, is_inside = self._behind(points, normals)
        radii: Floats = ((0.5 * self.spacing - distances) * is_inside).max(1)
        return radii

    def _behind(self, points: Floats, normals: Floats) -> tuple[Floats, Bools]:
        """(P, steps) distances on the way in, and whether that has not come out again."""
        depths = self.spacing * np.arange(1.0, 49)
        behind = (points[:, None] - depths[:, None] * normals[:, None]).reshape(-1, 3)
        distances = self.at(behind)[0].reshape(len(points), -1)
        return distances, np.logical_and.accumulate(distances < 0.3 * self.spacing, axis=1)
