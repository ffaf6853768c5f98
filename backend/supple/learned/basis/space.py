"""A solid's equations among the motions that a lattice of handles can give it (a Galerkin projection)."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from ...core.linalg.dissection import ElementMatrix
from ...core.linalg.frontal import FrontalSolver, factorise
from ...core.linalg.tensors import to_array, to_indices, to_tensor
from ...core.progress import Job
from ...physics.solid import HeldSolid
from .lattice import Lattice

_TILE = 512  # elements whose matrices fit the processor's cache
_SHIFT = 3e-5  # of the stiffness's diagonal: handles that only graze the solid can repeat one another


def handle_weights(lattice: Lattice, corrections: Tensor) -> Tensor:
    """(n, 3, 24): a node's motion for each of its handles' moves, from (n, 8, 3, 3) changes to the trilinear weights.

    Whatever those are, a node's weights sum to the identity, so that a translation strains nothing.
    """
    trilinear = to_tensor(lattice.weights, corrections.device)[:, :, None, None]
    weighted = trilinear * corrections
    weights = weighted + trilinear * (torch.eye(3, device=corrections.device) - weighted.sum(1, keepdim=True))
    return weights.transpose(1, 2).flatten(2)


class HandleSpace:
    """H handles give 3H unknowns."""

    def __init__(self, solid: HeldSolid, lattice: Lattice, weights: Tensor) -> None:
        self._solid, self._lattice, self._weights, self._count = solid, lattice, weights, 3 * len(lattice.positions)
        self._unknowns = to_indices(3 * lattice.blocks[..., None] + np.arange(3), weights.device).flatten(1)  # (G, 24)
        self._stiffnesses, self._masses = self._block_matrices()

    def factorise(self) -> Job[FrontalSolver]:
        lattice, blocks = self._lattice, self._stiffnesses
        shift = _SHIFT * self._summed(blocks.diagonal(dim1=1, dim2=2))
        matrix = ElementMatrix(lattice.positions, lattice.blocks, blocks, blocks.new_ones(len(blocks)), shift)
        return factorise(matrix, self.forces(self._solid.constraints))

    def forces(self, on_nodes: sparse.csr_array) -> sparse.csr_array:
        """(3H, L) from (3n, L)."""
        width, block_count = on_nodes.shape[1], len(self._unknowns)
        rows = on_nodes.indices + width * np.repeat(self._lattice.node_blocks, np.diff(on_nodes.indptr[::3]))
        by_block = sparse.csc_array((on_nodes.data, rows, on_nodes.indptr), (block_count * width, on_nodes.shape[0]))
        sums = to_tensor(by_block @ to_array(self._weights).reshape(-1, 24), self._weights.device)
        return sparse.csr_array(to_array(self._summed(sums.view(block_count, width, 24).mT)))

    def inertia(self, moves: Tensor) -> Tensor:
        """The mass times (3H, L)."""
        return self._summed(self._masses @ _padded(moves, 3)[self._unknowns])

    def motions(self, moves: Tensor) -> Tensor:
        """(3n, L) from (3H, L)."""
        unknowns = self._unknowns[to_indices(np.repeat(self._lattice.node_blocks, 3), moves.device)]
        return embedding_bag(unknowns, _padded(moves, 3), mode="sum", per_sample_weights=self._weights.flatten(0, 1))

    def _summed(self, on_blocks: Tensor) -> Tensor:
        """(3H, ...) from (G, 24, ...)."""
        sums = on_blocks.new_zeros(self._count + 3, *on_blocks.shape[2:])
        return sums.index_add_(0, self._unknowns.flatten(), on_blocks.flatten(0, 1))[: self._count]

    def _block_matrices(self) -> tuple[Tensor, Tensor]:
        """(G, 24, 24) stiffnesses and masses."""
        solid, weights, device = self._solid, _padded(self._weights.detach(), 1), self._weights.device
        cube, (stiffnesses, masses) = solid.cube(device), weights.new_zeros(2, len(self._unknowns), 24, 24)
        shares = solid.fill[:, None] / 8
        springs = np.repeat(shares * np.append(solid.tethers, 0.0)[solid.elements], 3, axis=1)
        columns = [to_indices(each, device) for each in (solid.elements, self._lattice.element_blocks)]
        columns += [to_tensor(each[..., None], device) for each in (solid.moduli[:, None], springs, shares)]
        for nodes, blocks, moduli, spring, share in zip(*(each.split(_TILE) for each in columns), strict=True):
            moved = weights.index_select(0, nodes.flatten()).view(-1, 24, 24)
            stiffnesses.index_add_(0, blocks, moved.mT @ (cube @ moved).mul_(moduli).addcmul_(moved, spring))
            masses.index_add_(0, blocks, (moved.mT @ moved).mul_(share))
        return stiffnesses, masses


def _padded(rows: Tensor, count: int) -> Tensor:
    """With rows of zeros, for what is fixed."""
    return torch.cat([rows, rows.new_zeros(count, *rows.shape[1:])])
