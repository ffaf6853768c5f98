"""What the network sees of a shape: points and normals on its watertight skin, and seats for its tokens."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.arrays import Floats
from ...core.linalg.sparse import group_sums
from ...geometry.surface import far_apart
from ...geometry.voxels import Voxels

TOKENS = 256
_SURFACE_POINTS, _INNER_POINTS = 2048, 6000
_SEEN = 12  # surface points that each token looks at
_SHARP_DENSITY = 4.0  # of samples on a sharp edge, against a flat face


@dataclass(frozen=True)
class Sketch:
    """In the shape's own frame: centred, along its principal axes, and with a radius of gyration of 1."""

    centre: Floats  # (3,)
    to_frame: Floats  # (3, 3), multiplies rows
    seats: Floats  # (T, 3), spread through the volume so that any first few lie far apart
    masses: Floats  # (T,) share of the volume that is nearest each seat
    surface: Floats  # (T, seen, 6) the nearest surface points and their normals

    def local(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.to_frame


def sketch_shape(voxels: Voxels, seed: int = 0) -> Sketch:
    random = np.random.default_rng(seed)
    some = random.permutation(np.resize(np.arange(len(voxels.shares)), max(len(voxels.shares), _INNER_POINTS)))
    some = some[:_INNER_POINTS]
    inner = voxels.centres[some] + random.uniform(-0.5, 0.5, (len(some), 3)) * voxels.grid.spacing
    shares = voxels.shares[some] / voxels.shares[some].sum()
    centre = shares @ inner
    variances, axes = np.linalg.eigh((inner - centre).T * shares @ (inner - centre))
    to_frame = axes / np.sqrt(variances.sum())
    inner = (inner - centre) @ to_frame

    seats = inner[far_apart(inner, TOKENS)]
    for _ in range(3):
        cells = group_sums(KDTree(seats).query(inner)[1], TOKENS, shares)
        masses = cells.sum(axis=1) + 1e-9
        seats = (cells @ inner + 1e-9 * seats) / masses[:, None]

    points, normals = _sample_skin(voxels, random)
    points = (points - centre) @ to_frame
    seen = KDTree(points).query(seats, _SEEN)[1]
    return Sketch(centre, to_frame, seats, masses, np.hstack([points, normals @ axes])[seen])


def _sample_skin(voxels: Voxels, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Points and normals. On a sheet the two sides cancel, and the normal is zero."""
    skin = np.flatnonzero(voxels.on_skin)
    skin = random.choice(skin, 4 * _SURFACE_POINTS, replace=len(skin) < 4 * _SURFACE_POINTS)
    offsets = np.argwhere(ndimage.iterate_structure(ndimage.generate_binary_structure(3, 1), 2)) - 2
    padded = np.pad(voxels.filled, 2)
    steps = np.array(padded.strides) // padded.itemsize
    empty = ~padded.ravel()[((voxels.positions[skin] + 2) @ steps)[:, None] + offsets @ steps]
    outwards = empty @ offsets.astype(np.float64)
    # A quarter of the neighbourhood is empty on a flat face; more on a ridge, and less in a crease.
    sharpness = (np.abs(empty.mean(1) - 0.28) / 0.2).clip(0.0, 1.0)
    chosen = np.argsort(random.exponential(size=len(skin)) / (1 + (_SHARP_DENSITY - 1) * sharpness))[:_SURFACE_POINTS]
    normals = outwards[chosen] / np.maximum(np.linalg.norm(outwards[chosen], axis=1, keepdims=True), 4.0)
    return voxels.centres[skin[chosen]], normals
