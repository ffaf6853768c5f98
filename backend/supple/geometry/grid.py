"""A regular grid, and which of its cells a surface encloses."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy
from scipy import ndimage

from ..core.arrays import Bools, Floats, Ints
from ..core.kernels import Kernel

CORNERS: Ints = np.array(list(product((0, 1), repeat=3)))  # (8, 3), in the order that all cells list their nodes
_share_nodes = Kernel(__file__, "share_nodes")


@dataclass(frozen=True)
class Grid:
    origin: Floats  # (3,)
    spacing: float
    shape: tuple[int, ...]  # cells along each axis

    @classmethod
    def around(cls, points: Floats, spacing: float) -> "Grid":
        """Centred on the points, so that a mirrored or quarter-turned body gets the same cells."""
        low, high = points.min(0), points.max(0)
        # An odd count keeps a plane of symmetry off the cell walls, where rounding would decide what lies in which.
        counts = 2 * np.ceil((high - low) / (2 * spacing) + 0.01).astype(int) + 3
        return cls((low + high - counts * spacing) / 2, spacing, tuple(counts.tolist()))

    def coordinates(self, points: Floats) -> Floats:
        """(N, 3) positions in cells, from the origin. Points outside are moved onto the border."""
        return np.clip((points - self.origin) / self.spacing, 0.0, np.array(self.shape) - 1e-3)

    def cell_numbers(self, points: Floats) -> Ints:
        return np.ravel_multi_index(tuple(self.coordinates(points).astype(np.int64).T), self.shape)

    def cell_positions(self, numbers: Ints) -> Ints:
        return np.stack(np.unravel_index(numbers, self.shape), axis=-1)


def corner_weights(fractions: Floats) -> Floats:
    """(N, 8) trilinear weights of (N, 3) positions within a unit cell."""
    x, y, z = np.stack([1 - fractions, fractions], axis=-1).swapaxes(0, 1)
    return (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(-1, 8)


def share_nodes(positions: Ints, first: Ints, second: Ints) -> Ints:
    """(P, 8) node numbers for cells at (P, 3) positions. Only the listed pairs share their common corners."""
    nodes: Ints = _share_nodes(positions, first, second).reshape(-1, 8)
    return nodes


def inner_cells(grid: Grid, cells: Ints, area_vectors: Floats) -> Bools:
    """Mask of the cells that lie wholly inside a surface, given the cell and area vector of each of its samples.

    The winding number copes with holes and overlaps, and a flood fill with flipped normals.
    """
    crossed = np.zeros(grid.shape, bool)
    crossed.flat[cells] = True
    inside = np.abs(_winding_numbers(grid, cells, area_vectors)) > 0.5
    enclosed: Bools = ndimage.binary_fill_holes(crossed | inside) & ~crossed
    return enclosed


def _winding_numbers(grid: Grid, cells: Ints, area_vectors: Floats) -> Floats:
    """Each sample is a dipole; summing them at every cell is a convolution."""
    padded = [scipy.fft.next_fast_len(2 * count, real=True) for count in grid.shape]
    offsets = np.meshgrid(
        *(scipy.fft.fftfreq(count, 1 / count).astype(np.float32) for count in padded), indexing="ij", sparse=True
    )
    falloff = 1 / (4 * np.pi * np.maximum(sum(np.square(offset) for offset in offsets), 1) ** 1.5)
    spectra = []
    for offset, component in zip(offsets, area_vectors.T / grid.spacing**2, strict=True):
        density = np.bincount(cells, component, int(np.prod(grid.shape))).reshape(grid.shape).astype(np.float32)
        spectra.append(scipy.fft.rfftn(density, padded) * scipy.fft.rfftn(-offset * falloff))
    x, y, z = grid.shape
    return scipy.fft.irfftn(sum(spectra[1:], spectra[0]), padded)[:x, :y, :z]
