"""What depth_maps.hpp needs to look at a penetration along a direction, and find the samples that lie in line."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...rig.deformer import SkinTables
from ...rig.skin_bounds import SkinBounds, bound_patches
from .folds import FoldTables
from .model import CollisionModel
from .presses import Presses
from .tuning import SAMPLE_SPACING

_CELL = 1.2 * SAMPLE_SPACING
_BLUR = 0.4 * _CELL  # by which a depth map overstates, since a column's two samples are not exactly in line


class Samples(NamedTuple):
    corners: Ints  # (S, 3) vertices
    barycentric: Floats  # (S, 3)
    at_rest: Floats  # (S, 3)
    bones: Ints  # (S,) that carry them most
    sites: Ints  # (S,)
    presses: Presses


class DepthMapTables(NamedTuple):
    samples: Samples
    folds: FoldTables
    skin_starts: Ints  # as in `Patches`
    cuff_starts: Ints
    patches: Ints
    bounds: SkinBounds  # of the patches
    cell: float
    blur: float


def depth_map_tables(body: CollisionModel, skin: SkinTables, presses: Presses | None) -> DepthMapTables:
    sampling, patches, none = body.sampling, body.patches, np.zeros(len(body.sample_sites), np.float32)
    samples = Samples(
        sampling.indices.reshape(-1, 3).astype(np.int32),
        sampling.data.reshape(-1, 3).astype(np.float32),
        body.samples.astype(np.float32),
        body.sample_bones.astype(np.int32),
        body.sample_sites.astype(np.int32),
        presses or Presses(none, none),
    )
    cuff_starts = patches.cuff_starts if presses else 0 * patches.cuff_starts  # only a press can bury one
    bounds = bound_patches(skin, patches.vertices)
    return DepthMapTables(
        samples, body.folds.tables, patches.skin_starts, cuff_starts, patches.samples, bounds, _CELL, _BLUR
    )
