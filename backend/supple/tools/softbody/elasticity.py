"""A body's elastic energy in its reduced coordinates, by cubature over clusters of its elements.

Each cluster feels its mean deformation gradient. What varies within one is charged as a quadratic energy, scaled to the
cluster's thinness so that a sheet bends as a sheet. No rigid motion costs anything.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from ...core.arrays import Floats, Ints
from ...core.kernels import Kernel
from ...core.linalg.sparse import group_sums, normalise_rows, table_to_matrix
from ...geometry.solid import Solid
from ...geometry.surface import far_apart
from ...physics.hexahedra import laplacian_matrix, slope_matrices
from ...physics.material import CRUSHING, NeoHookean
from .subspace import Subspace
from .tuning import CLUSTERS_PER_FUNCTION

_strain, _hessian = Kernel(__file__, "strain"), Kernel(__file__, "hessian")


class Strain(NamedTuple):
    """The state of C clusters at some coordinates."""

    energy: float
    pulls: Floats  # (free, 3): its gradient
    gradients: Floats  # (C, 3, 3) Fᵀ


class _Clusters(NamedTuple):
    slopes: Floats  # (C, 3, K)
    volumes: Floats
    quadratic: Floats
    bulk: float
    crushing: Floats


class Elasticity:
    """For a shear modulus of 1, in double precision: a stiff body's forces are small differences of large ones."""

    def __init__(self, subspace: Subspace, material: NeoHookean) -> None:
        solid, functions, self._free = subspace.solid, subspace.functions, subspace.free
        labels = _cluster(solid, CLUSTERS_PER_FUNCTION * subspace.free)
        sums = group_sums(labels, labels.max() + 1, subspace.stiffness)
        means, volumes = normalise_rows(sums), sums.sum(axis=1) * solid.spacing**3
        slopes = np.stack([means @ along @ functions for along in slope_matrices(solid.elements, len(functions))])
        slopes /= solid.spacing

        arms = (solid.centres - (means @ solid.centres)[labels]) / solid.spacing
        spreads = (means @ (arms[:, :, None] * arms[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
        thinnest, _, longest = np.linalg.eigvalsh(spreads).T + 1 / 12
        # These factors match the bending energy of a plate, and of a cube out of a beam.
        inner = np.minimum(1.5 * thinnest / longest, 0.75)
        laplacian = laplacian_matrix(solid.elements, subspace.stiffness * inner[labels] * solid.spacing, len(functions))
        flat = slopes.reshape(-1, functions.shape[1])
        quadratic = functions.T @ (laplacian @ functions) + flat.T * np.tile((1 - inner) * volumes, 3) @ flat

        masses = group_sums(labels, len(volumes), solid.fill)
        self.shares = masses.sum(axis=1) / solid.fill.sum()  # (C,) of the mass
        self.centres = normalise_rows(masses) @ solid.to_elements @ functions  # (C, K)
        slopes = np.ascontiguousarray(slopes.swapaxes(0, 1))
        self.clusters = _Clusters(slopes, volumes, quadratic, material.lame_ratio + 1, np.array(CRUSHING))
        self._strain, self._hessian = _strain.given(self.clusters), _hessian.given(self.clusters)

    def strain(self, coordinates: Floats) -> Strain:
        gradients, pulls = np.empty((len(self.shares), 3, 3)), np.empty((self._free, 3))
        return Strain(self._strain(coordinates, gradients, pulls), pulls, gradients)

    def hessian(self, strain: Strain, *, definite: bool = False, precise: bool = True) -> Floats:
        """(3 free, 3 free), with its sums taken in single precision unless it is `precise`.

        `definite` caps the pressure's part at what each cluster's shear stiffness outweighs.
        """
        hessian = np.empty((3 * self._free, 3 * self._free))
        self._hessian(strain.gradients, definite, precise, hessian)
        return hessian


def _cluster(solid: Solid, count: int) -> Ints:
    """(E,) labels: each element goes to the seed that is nearest through the body, so no cluster spans a gap."""
    corners = table_to_matrix(solid.elements, 1.0, len(solid.nodes))
    neighbours = corners @ corners.T
    neighbours.data = np.sqrt(3.001 - np.log2(neighbours.data))  # sharing 1, 2 or 4 nodes tells how far apart they are
    seeds = np.unique(far_apart(solid.centres, min(count, len(solid.fill))))
    nearest = csgraph.dijkstra(neighbours, indices=seeds, min_only=True, return_predecessors=True)[2]
    return np.unique(nearest, return_inverse=True)[1]
