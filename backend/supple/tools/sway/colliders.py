"""What swaying skin stays out of: the body's spheres, the floor and the set. Lengths are in the body's metres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.arrays import UP, Floats, Ints
from ...core.kernels import Kernel
from ...geometry.obstacles import boxes_meet
from ...geometry.scenery import Scenery
from ...geometry.spheres import Spheres
from .tuning import MARGIN, REACH

_nearest_spheres = Kernel(__file__, "nearest_spheres")


@dataclass(frozen=True, eq=False)
class Colliders:
    spheres: Spheres  # rest space, in its own unit
    metre: float  # in that unit, and the world's
    rest_floor: tuple[Floats, float]  # which way is up in rest space, and the floor's height along it
    scenery: Scenery  # in the world's unit
    set_bounds: tuple[Floats, Floats]

    @cached_property
    def radii(self) -> Floats:
        return self.spheres.radii / self.metre

    def margins(self, points: Floats) -> tuple[Floats, Floats]:
        """(P,) from the body and from the floor, for (P, 3) points of rest space: no more than they have at rest."""
        up, floor = self.rest_floor
        gaps = self.spheres.gaps(points), points @ up - floor
        return np.minimum(gaps[0] / self.metre, MARGIN), np.minimum(gaps[1] / self.metre, 0.75 * MARGIN)

    def nearest(self, points: Floats, centres: Floats) -> Ints:
        """(P,) the sphere that each point is deepest in or nearest to, while the spheres are at (S, 3) centres."""
        return nearest_spheres(points, centres, self.radii)

    def ground(self, points: Floats) -> tuple[Floats, Floats]:
        """How far (P, 3) points are from the floor or the set, and which way those push."""
        world, reach = points * self.metre, REACH * self.metre
        if (
            self.scenery.is_bare
            or not len(points)
            or not boxes_meet(world.min(0) - reach, world.max(0) + reach, *self.set_bounds)
        ):
            return points[:, 2] - self.scenery.floor / self.metre, UP[None].repeat(len(points), 0)
        gaps, normals = self.scenery.gaps(np.zeros(len(points), int), world)
        return gaps / self.metre, normals


def nearest_spheres(points: Floats, centres: Floats, radii: Floats) -> Ints:
    nearest = np.zeros(len(points), np.int64)
    _nearest_spheres(points, centres, radii, MARGIN, nearest)
    return nearest


def skinning_matrix(
    points: Floats, weights: Floats | sparse.csr_array, *, are_vectors: bool = False
) -> sparse.csr_array:
    """(P, 4B), which skins (P, 3) points of rest space when it multiplies `columns_of` a pose."""
    entries = sparse.coo_array(weights)
    values = np.column_stack([points, np.full(len(points), not are_vectors)])[entries.row] * entries.data[:, None]
    places = entries.row.repeat(4), (4 * entries.col[:, None] + np.arange(4)).ravel()
    return sparse.csr_array((values.ravel(), places), shape=(len(points), 4 * entries.shape[1]))


def columns_of(pose: Floats) -> Floats:
    """(4B, 3) from (B, 4, 4) transforms."""
    return pose[:, :3].swapaxes(1, 2).reshape(-1, 3)
