"""Meshes that soft things collide with, and that nothing pushes back. They need not be closed, or face one way."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Ints, between_frames, places_within, unit
from ..core.errors import SuppleError
from .closest import TriangleSoup

_MOST_EDGE_POINTS = 200_000


@dataclass(frozen=True, eq=False)
class Obstacle:
    name: str
    triangles: Ints  # (T, 3)
    points: Floats  # (frames or 1, V, 3) in its own space
    placements: Floats = field(default_factory=lambda: np.eye(4)[None])  # (frames or 1, 4, 4) into the world

    def __post_init__(self) -> None:
        if not (np.isfinite(self.points).all() and np.isfinite(self.placements).all()):
            raise SuppleError(f"The collider {self.name!r} has points that are not numbers (NaN): repair the mesh")

    @property
    def is_still(self) -> bool:
        return len(self.points) == len(self.placements) == 1

    def at(self, frame: float, vertices: Ints | slice = slice(None)) -> Floats:
        """(..., 3) in the world."""
        first, placement = int(frame), between_frames(self.placements, frame)
        shapes = self.points[min(first, len(self.points) - 1) : first + 2][:, vertices]
        return between_frames(shapes, frame - first) @ placement[:3, :3].T + placement[:3, 3]

    def travel(self, start: float, stop: float, low: Floats, high: Floats) -> float | None:
        """How far it moves between two frames; None if it does not come into a box."""
        if self.is_still:
            return 0.0 if boxes_meet(low, high, *self._still_bounds) else None
        before, after = self.at(start), self.at(stop)
        if not boxes_meet(low, high, np.minimum(before, after).min(0), np.maximum(before, after).max(0)):
            return None
        return float(np.linalg.norm(after - before, axis=1).max())

    def facing(
        self, points: Floats, normals: Floats, depths: Floats, frames: tuple[float, float], reach: float
    ) -> "Facing":
        """What (P, 3) points of a skin have before them on the first of two frames.

        A surface that lies less than a point's depth behind it has been passed through, and pushes outwards.
        """
        soup = self._still_soup if self.is_still else TriangleSoup(self.at(frames[0])[self.triangles])
        which, triangles, places = soup.closest(points, reach)
        corners = soup.corners[triangles]
        nearest = np.einsum("nc,nci->ni", places, corners)
        away = points[which] - nearest
        gaps = np.linalg.norm(away, axis=1)
        away = np.where(gaps[:, None] > 1e-9 * reach, away / (gaps[:, None] + 1e-300), -normals[which])
        has_passed = ((away * normals[which]).sum(1) > 0.4) & (gaps < depths[which])
        signs = np.where(has_passed, -1.0, 1.0)
        moved = np.einsum("nc,nci->ni", places, self.at(frames[1], self.triangles[triangles])) - nearest
        return Facing(which, signs[:, None] * away, signs * gaps, moved)

    def edge_points(self, spacing: float) -> tuple[Ints, Floats]:
        """Points along its creases and rims, which could slip between a body's probes: (S, 2) ends and weights."""
        points = self.at(0.0)
        welded = np.unique(points, axis=0, return_index=True, return_inverse=True)
        triangles = welded[1][welded[2].ravel()][self.triangles]
        normals = np.cross(*(points[triangles[:, 1:]] - points[triangles[:, :1]]).swapaxes(0, 1))
        normals = np.repeat(unit(normals), 3, axis=0)
        ends = np.sort(np.stack([triangles, np.roll(triangles, 1, 1)], -1).reshape(-1, 2))
        _, firsts, edges, uses = np.unique(ends @ [len(points), 1], True, True, True)
        is_bent = np.bincount(edges, np.abs((normals * normals[firsts[edges]]).sum(1)) < 0.995) > 0
        ends = ends[firsts[is_bent | (uses == 1)]]
        lengths = np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1)
        counts = (lengths / max(spacing, lengths.sum() / _MOST_EDGE_POINTS)).astype(np.int64) + 2
        along = places_within(counts) / np.repeat(counts - 1, counts)
        ends, weights = np.repeat(ends, counts, axis=0), np.column_stack([1 - along, along])
        cells = np.einsum("se,sei->si", weights, points[ends]) // spacing
        at_vertices_first = np.argsort(-weights.max(1), kind="stable")
        kept = at_vertices_first[np.unique(cells[at_vertices_first], axis=0, return_index=True)[1]]
        return ends[kept], weights[kept]

    @cached_property
    def _still_bounds(self) -> tuple[Floats, Floats]:
        return self.at(0.0).min(0), self.at(0.0).max(0)

    @cached_property
    def _still_soup(self) -> TriangleSoup:
        return TriangleSoup(self.at(0.0)[self.triangles])


@dataclass(frozen=True)
class Facing:
    """n points that have a surface within reach."""

    which: Ints  # (n,)
    normals: Floats  # (n, 3), the way that the surface pushes
    gaps: Floats  # (n,), negative where it has been passed
    moved: Floats  # (n, 3) by the surface, until the second frame


def boxes_meet(low: Floats, high: Floats, other_low: Floats, other_high: Floats) -> bool:
    return bool((low <= other_high).all() and (other_low <= high).all())
