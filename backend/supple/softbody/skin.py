"""A body's surface for contact: probes that feel other things, and a distance field by which they feel it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..arrays import Floats, Ints
from ..elastic.hexahedra import slope_matrices
from ..geometry.distance import DistanceField
from ..geometry.probes import place_probes
from ..geometry.shape import Shape
from .subspace import Subspace

_MARGIN = 0.005  # of the body's size


class Skin:
    """Each probe is a small ball that lies just under the surface, so that a body at rest seems to touch."""

    def __init__(self, shape: Shape, subspace: Subspace) -> None:
        solid = subspace.solid
        self.field = DistanceField(solid.voxels)
        self.probes = probes = place_probes(shape, self.field)
        self.size = float(np.ptp(probes.points, axis=0).max())
        self.margin = _MARGIN * self.size
        self.insets = np.minimum(self.margin, 0.3 * probes.thickness)
        self.rest_points = probes.points - self.insets[:, None] * probes.normals
        self.surface_levels = self.field.at(probes.points)[0]  # what the field reads where it should read 0
        elements = solid.elements[solid.locate(self.rest_points)[0]]
        slopes = [along @ subspace.functions / solid.spacing for along in slope_matrices(elements, len(solid.nodes))]
        self.slopes = torch.from_numpy(np.stack(slopes, 1))  # (P, 3, K)
        self.rows = torch.from_numpy(solid.interpolation(self.rest_points) @ subspace.functions)  # (P, K)


@dataclass(frozen=True, eq=False)
class PosedSkin:
    skin: Skin
    coordinates: Tensor

    @cached_property
    def points(self) -> Floats:
        return (self.skin.rows @ self.coordinates).numpy()

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.points.min(0), self.points.max(0)

    @cached_property
    def normals(self) -> Floats:
        return _unit(np.einsum("pij,pj->pi", self._to_rest, self.skin.probes.normals))

    def feel(self, points: Floats, reach: float) -> tuple[Ints, Floats, Floats, Tensor]:
        """Those of (P, 3) points that are within reach, with outward normals, gaps, and the body's functions there.

        A point is taken back to the rest shape by the deformation at the nearest probe, and looked up in the field.
        """
        skin, probes, (low, high) = self.skin, self.skin.probes, self.bounds
        which = np.flatnonzero(((points > low - reach) & (points < high + reach)).all(1))
        distances, nearest = self._tree.query(points[which])
        offsets, to_rest = points[which] - self.points[nearest], self._to_rest[nearest]
        rest_offsets = np.einsum("pij,pi->pj", to_rest, offsets)
        levels, uphill = skin.field.at(skin.rest_points[nearest] + rest_offsets)
        uphill = np.einsum("pij,pj->pi", to_rest, uphill)
        normals, gaps = _unit(uphill), (levels - skin.surface_levels[nearest]) / np.linalg.norm(uphill, axis=1)

        heights = (offsets * self.normals[nearest]).sum(1)
        # The field of a sheet cannot tell its two sides apart; the sheet's own plane can.
        is_sheet = probes.thickness[nearest] < 2 * skin.field.spacing
        on_sheet = is_sheet & (gaps < np.abs(heights) + 0.5 * skin.field.spacing)
        normals[on_sheet] = np.copysign(1.0, heights[on_sheet, None]) * self.normals[nearest[on_sheet]]
        gaps[on_sheet] = np.abs(heights[on_sheet]) - skin.insets[nearest[on_sheet]]
        # From afar, one probe's deformation says too little, and the way to that probe will do.
        is_far = distances > max(1.5 * probes.spacing, 4 * skin.field.spacing)
        signs = np.where((levels < 0) & (heights < 0) & ~is_sheet, -1.0, 1.0)[is_far]
        normals[is_far] = signs[:, None] * _unit(offsets[is_far])
        gaps[is_far] = signs * distances[is_far] - skin.insets[nearest[is_far]]
        rest_offsets[is_far] = 0.0

        kept = gaps < reach
        nearest, arms = torch.from_numpy(nearest[kept]), torch.from_numpy(rest_offsets[kept])
        return which[kept], normals[kept], gaps[kept], skin.rows[nearest] + (arms[:, None] @ skin.slopes[nearest])[:, 0]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False, compact_nodes=False)

    @cached_property
    def _to_rest(self) -> Floats:
        """(P, 3, 3) inverse transposes of the deformation gradient, kept finite where it is crushed."""
        columns = (self.skin.slopes.flatten(0, 1) @ self.coordinates).view(-1, 3, 3)
        cofactors = torch.linalg.cross(columns.roll(-1, 1), columns.roll(1, 1))
        volumes = (columns[:, 0] * cofactors[:, 0]).sum(1).clamp_min(0.2)
        return (cofactors.mT / volumes[:, None, None]).numpy()


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
