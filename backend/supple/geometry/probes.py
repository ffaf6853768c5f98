"""The points of a shape's skin by which it feels contact. Their number does not grow with the mesh's."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from .distance import DistanceField
from .shape import Shape
from .surface import scatter_points

_PROBES = 1400
_MOST_CANDIDATES = 40_000


@dataclass(frozen=True, eq=False)
class Probes:
    points: Floats  # (P, 3) on the skin
    normals: Floats  # (P, 3) outwards
    thickness: Floats  # (P,) of the material behind each
    spacing: float


def place_probes(shape: Shape, field: DistanceField) -> Probes:
    points = shape.points[np.unique(shape.triangles)] if shape.has_surface else shape.solid_points
    points = points[field.at(points)[0] < 2 * field.spacing].astype(np.float64)  # not a scan's strays
    # The outermost points in many directions are what a floor meets.
    directions = np.random.default_rng(0).normal(size=(160, 3))
    tips = points[np.unique([(points @ direction).argmax() for direction in directions])]
    candidates = points[:: len(points) // _MOST_CANDIDATES + 1]
    bonus = np.full(len(candidates), 0.5 * field.spacing)  # a vertex beats the faces round it
    if shape.has_surface:
        scattered = np.concatenate(
            [some for some, _ in scatter_points(shape.points, shape.triangles, 2 * field.spacing)]
        )
        scattered = scattered[np.random.default_rng(0).permutation(len(scattered))[:_MOST_CANDIDATES]]
        candidates, bonus = np.concatenate([candidates, scattered]), np.pad(bonus, (0, len(scattered)))

    heights, normals = field.at(candidates)
    order = np.argsort(-heights - bonus, kind="stable")
    order = order[heights[order] > min(float(np.quantile(heights, 0.9)), 0.0) - 1.5 * field.spacing]
    candidates, normals = candidates[order], normals[order]
    axes = np.abs(normals).argmax(1)
    sides = 2 * axes + (normals[np.arange(len(axes)), axes] > 0)  # both faces of a slab need probes of their own
    spacing = 2 * field.spacing
    while True:
        cells = ((candidates - candidates.min(0)) // spacing).astype(np.int64)
        chosen = np.unique(cells @ [6 << 20, 6 << 10, 6] + sides, return_index=True)[1]
        if len(chosen) <= _PROBES:
            break
        spacing *= max(1.05, (len(chosen) / _PROBES) ** 0.5)
    points = np.unique(np.concatenate([candidates[chosen], tips]), axis=0)
    normals = field.normals(points)
    return Probes(points, normals, field.thickness(points, normals), spacing)
