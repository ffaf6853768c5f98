"""A body's elastic energy in its reduced coordinates, by cubature over clusters of its elements.

Each cluster feels its mean deformation gradient. What varies within one is charged as a quadratic energy, scaled to the
cluster's thinness so that a sheet bends as a sheet. No rigid motion costs anything.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csgraph
from torch import Tensor

from ...core.arrays import Ints
from ...core.linalg.sparse import group_sums, normalise_rows, table_to_matrix
from ...core.linalg.tensors import cofactor_matrices
from ...geometry.solid import Solid
from ...geometry.surface import far_apart
from ...physics.hexahedra import laplacian_matrix, slope_matrices
from ...physics.material import NeoHookean
from .subspace import Subspace
from .tuning import CLUSTERS_PER_FUNCTION

_PERMUTATION = torch.from_numpy(np.cross(np.eye(3)[:, None], np.eye(3)))  # Levi-Civita's symbol


@dataclass(frozen=True)
class Strain:
    """The state of C clusters at some coordinates."""

    energy: Tensor
    gradients: Tensor  # (3, 3, C) F
    cofactors: Tensor  # (3, 3, C)
    determinants: Tensor  # (C,)
    stretching: Tensor  # (K, 3) gradient of the quadratic part


class Elasticity:
    """For a shear modulus of 1, in double precision: a stiff body's forces are small differences of large ones."""

    def __init__(self, subspace: Subspace, material: NeoHookean) -> None:
        solid, functions, self._material, self._free = subspace.solid, subspace.functions, material, subspace.free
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
        self.shares = torch.from_numpy(masses.sum(axis=1) / solid.fill.sum())  # (C,) of the mass
        self.centres = torch.from_numpy(normalise_rows(masses) @ functions[solid.elements].mean(1))  # (C, K)
        # The slopes are (K, 3 C): the other way round, their product with the coordinates takes twenty times as long.
        self._volumes, self._slopes, self._quadratic = map(torch.from_numpy, (volumes, flat.T.copy(), quadratic))
        free_slopes = torch.from_numpy(slopes[..., : self._free].swapaxes(0, 1).copy())  # (C, 3, free)
        self._free_slopes = {torch.float64: free_slopes, torch.float32: free_slopes.float()}
        self._constant = torch.kron(self._quadratic[: self._free, : self._free].contiguous(), torch.eye(3).double())
        self._at_rest = 1.5 * volumes.sum()

    def strain(self, coordinates: Tensor) -> Strain:
        gradients = (coordinates.T @ self._slopes).view(3, 3, -1)
        cofactors, stretching = cofactor_matrices(gradients), self._quadratic @ coordinates
        determinants = (gradients[0] * cofactors[0]).sum(0)
        energy = (coordinates * stretching).sum() / 2 + self._volumes @ self._material.volume_energy(determinants)
        return Strain(energy - self._at_rest, gradients, cofactors, determinants, stretching)

    def gradient(self, strain: Strain) -> Tensor:
        """(free, 3)"""
        pressures = self._volumes * self._material.volume_response(strain.determinants)[0]
        return (strain.stretching + ((pressures * strain.cofactors).view(3, -1) @ self._slopes.T).T)[: self._free]

    def hessian(self, strain: Strain, *, definite: bool = False, dtype: torch.dtype = torch.float64) -> Tensor:
        """(3 free, 3 free), with its sums taken in `dtype`.

        `definite` caps the pressure's part at what each cluster's shear stiffness outweighs.
        """
        slopes, gradients, free = self._free_slopes[dtype], strain.gradients.permute(2, 0, 1), self._free
        pressures, bulks = self._material.volume_response(strain.determinants)
        if definite:
            most = (gradients.mT @ gradients).abs().sum(2).amax(1).rsqrt()  # under 1 / the largest stretch
            pressures = pressures.clamp(-most, 0.5 * most)
        swelling = ((self._volumes * bulks).sqrt() * strain.cofactors).permute(2, 0, 1)
        # The second derivative of det F by F[i, a] and F[j, b] is e[i, j, m] e[a, b, c] F[m, c].
        turning = torch.einsum("abc,nmc->namb", _PERMUTATION, (self._volumes * pressures)[:, None, None] * gradients)
        swollen = (swelling.contiguous().to(dtype) @ slopes).flatten(1)
        turned = (turning.reshape(-1, 9, 3).to(dtype) @ slopes).view(-1, 3 * free)
        blocks = (slopes.flatten(0, 1).T @ turned).view(free, 3, free)
        by_axes = (swollen.T @ swollen).view(3, free, 3, free)
        for axis in range(3):
            by_axes[axis - 2, :, axis - 1] += blocks[:, axis]
            by_axes[axis - 1, :, axis - 2] -= blocks[:, axis]
        return self._constant + by_axes.permute(1, 0, 3, 2).reshape(3 * free, -1)


def _cluster(solid: Solid, count: int) -> Ints:
    """(E,) labels: each element goes to the seed that is nearest through the body, so no cluster spans a gap."""
    corners = table_to_matrix(solid.elements, 1.0, len(solid.nodes))
    neighbours = corners @ corners.T
    neighbours.data = np.sqrt(3.001 - np.log2(neighbours.data))  # sharing 1, 2 or 4 nodes tells how far apart they are
    seeds = np.unique(far_apart(solid.centres, min(count, len(solid.fill))))
    nearest = csgraph.dijkstra(neighbours, indices=seeds, min_only=True, return_predecessors=True)[2]
    return np.unique(nearest, return_inverse=True)[1]
