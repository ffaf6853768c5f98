"""The space that a shape fills, as a fine grid. Holes, overlaps, flipped faces and bare points all end up alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..core.arrays import Bools, Floats, Ints, ranks
from .grid import Grid, inner_cells
from .shape import Shape
from .surface import scatter_points

TOUCHING = np.ones((3, 3, 3), bool)  # by a face, an edge or a corner
_CELLS_ALONG = 128
_MOST_CELLS = 400_000
_NEIGHBOURS = 10  # a random cloud has few holes wider than the way to this neighbour


@dataclass(frozen=True, eq=False)
class Voxels:
    grid: Grid
    filled: Bools  # of the grid's shape

    @cached_property
    def positions(self) -> Ints:
        """(N, 3) on the grid."""
        return np.argwhere(self.filled)

    @cached_property
    def centres(self) -> Floats:
        return self.grid.origin + (self.positions + 0.5) * self.grid.spacing

    @cached_property
    def on_skin(self) -> Bools:
        """(N,)"""
        return ~ndimage.binary_erosion(self.filled)[self.filled]

    @cached_property
    def shares(self) -> Floats:
        """(N,) of each voxel that is material: the surface halves those that it crosses."""
        return np.where(self.on_skin, 0.5, 1.0)

    def largest_part(self) -> "Voxels":
        parts = ndimage.label(self.filled, TOUCHING)[0]
        return Voxels(self.grid, parts == np.bincount(parts[self.filled]).argmax())

    def bridged(self, stoutness: float = 0.0) -> "Voxels":
        """Separate parts tied to their nearest neighbours by unseen struts, so that an object stays one body.

        A strut's half width is `stoutness` times the size of the smaller of its parts.
        """
        filled = self.filled.copy()
        while True:
            parts, count = ndimage.label(filled, TOUCHING)
            if count == 1:
                return Voxels(self.grid, filled)
            skin = np.argwhere(filled & ~ndimage.binary_erosion(filled))
            owners, sizes = parts[tuple(skin.T)], np.bincount(parts[filled])
            for start, stop in _shortest_ways_out(skin, owners):
                line = np.rint(np.linspace(start, stop, np.abs(stop - start).max() + 1)).astype(np.int64)
                half = int(stoutness * np.cbrt(min(sizes[parts[tuple(start)]], sizes[parts[tuple(stop)]])))
                for low, high in zip((line - half).clip(0), line + half + 1, strict=True):
                    filled[tuple(map(slice, low, high))] = True


def voxelise(shape: Shape) -> Voxels:
    return _fill_surface(shape) if shape.has_surface else _fill_cloud(shape.solid_points.astype(np.float64))


def _grid_around(points: Floats, margin: float = 0.0) -> Grid:
    low, high = points.min(0) - margin, points.max(0) + margin
    spacing = max(float((high - low).max()) / _CELLS_ALONG, float(np.prod(high - low) / _MOST_CELLS) ** (1 / 3))
    return Grid.around(np.stack([low, high]), spacing)


def _fill_surface(shape: Shape) -> Voxels:
    used = np.bincount(shape.triangles.ravel(), minlength=len(shape.points)) > 0
    grid = _grid_around(shape.points[used].astype(np.float64))
    # The winding number is dear, so it only finds the core, on larger cells. That then grows out to the skin.
    coarse = Grid(grid.origin, 3 * grid.spacing, tuple(-(-count // 3) for count in grid.shape))
    crossed, cells, area_vectors = np.zeros(grid.shape, bool), [], []
    for points, areas in scatter_points(shape.points, shape.triangles, 0.7 * grid.spacing):
        positions = grid.coordinates(points).astype(np.int64).T
        crossed[tuple(positions)] = True
        numbers = np.ravel_multi_index(tuple(positions // 3), coarse.shape)
        sums = np.column_stack([np.bincount(numbers, component) for component in areas.T])
        cells.append(np.flatnonzero(np.bincount(numbers)))
        area_vectors.append(sums[cells[-1]])
    core = inner_cells(coarse, np.concatenate(cells), np.concatenate(area_vectors))
    core = core[np.ix_(*(np.arange(count) // 3 for count in grid.shape))]
    return Voxels(grid, _with_cavities(crossed | ndimage.binary_dilation(core, iterations=5, mask=~crossed)))


def _fill_cloud(points: Floats) -> Voxels:
    """Swell the points until they close a skin, fill that, and shrink it again."""
    points = np.unique(points[:: len(points) // 100_000 + 1], axis=0)
    gaps = KDTree(points).query(points, [min(_NEIGHBOURS + 1, len(points))])[0][:, 0]
    points = points[gaps <= 6 * np.median(gaps)]  # scans have strays
    reach = min(float(np.quantile(gaps, 0.6)), float(np.ptp(points, axis=0).max()) / 3)
    grid = _grid_around(points, reach)
    crossed = np.zeros(grid.shape, bool)
    crossed.flat[grid.cell_numbers(points)] = True
    radius = max(reach / grid.spacing, 1.0)
    swollen = ndimage.distance_transform_edt(~crossed) <= radius
    # A scan is open where it stood, so a place that is hidden from five sides of six counts as inside.
    hidden = sum(
        np.maximum.accumulate(swollen, axis).astype(np.int8)
        + np.flip(np.maximum.accumulate(np.flip(swollen, axis), axis), axis)
        for axis in range(3)
    )
    depths = ndimage.distance_transform_edt(_with_cavities(np.asarray(hidden) >= 5))
    return Voxels(grid, crossed | (depths > 0.7 * radius))


def _with_cavities(filled: Bools) -> Bools:
    spaces = ndimage.label(np.pad(~filled, 1, constant_values=True))[0]
    closed: Bools = (spaces != spaces[0, 0, 0])[1:-1, 1:-1, 1:-1]
    return closed


def _shortest_ways_out(positions: Ints, parts: Ints) -> Ints:
    """(parts, 2, 3): from each part, the shortest line to another."""
    distances, targets = np.full(len(parts), np.inf), np.zeros(len(parts), np.int64)
    # Any two labels differ in some bit, so splitting by each bit in turn sets every part against every other.
    for bit in range(int(parts.max()).bit_length()):
        side = (parts >> bit & 1).astype(bool)
        for here, there in ((side, ~side), (~side, side)):
            if here.any() and there.any():
                found, nearest = KDTree(positions[there]).query(positions[here], eps=0.5)
                nearer = np.flatnonzero(here)[better := found < distances[here]]
                distances[nearer], targets[nearer] = found[better], np.flatnonzero(there)[nearest[better]]
    starts = ranks(parts, -distances) == 0
    return np.stack([positions[starts], positions[targets[starts]]], axis=1)
