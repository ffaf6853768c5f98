"""Anything that can be made elastic: a mesh of any quality, a point cloud, or the centres of Gaussians."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.errors import SuppleError
from ..core.limits import check_size


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    points: Floats  # (V, 3), in any unit
    triangles: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int64))  # (T, 3); none for a cloud
    solid: Bools | None = None  # (V,) those points of a cloud that show where its body is, if not all do

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or self.points.shape[1] != 3 or not len(self.points):
            raise SuppleError(f"{self.name!r} has no points: give it a mesh or a point cloud")
        check_size(repr(self.name), **{"vertices" if len(self.triangles) else "points": len(self.points)})
        if not np.isfinite(self.points).all():
            raise SuppleError(f"{self.name!r} has points that are not numbers (NaN): repair or delete them")
        if len(self.triangles) and not 0 <= self.triangles.min() <= self.triangles.max() < len(self.points):
            raise SuppleError(f"{self.name!r} has faces that name missing vertices: repair the mesh")
        centred = self.points - self.points.mean(0, dtype=np.float64)
        _, middle, widest = np.linalg.eigvalsh(centred.T @ centred)
        if middle <= 1e-10 * widest:
            raise SuppleError(f"All points of {self.name!r} lie on one line: give it some width")

    @property
    def solid_points(self) -> Floats:
        return self.points if self.solid is None else self.points[self.solid]

    @cached_property
    def has_surface(self) -> bool:
        """Whether any face has an area. If none has, the points stand alone."""
        a, b, c = self.points[self.triangles[:: len(self.triangles) // 10_000 + 1].T].astype(np.float64)
        return bool(np.abs(np.cross(b - a, c - a)).sum() > 1e-10 * float(np.ptp(self.points, axis=0).max()) ** 2)
