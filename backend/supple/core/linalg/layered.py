"""A direct solver for grids, whose unknowns fall into layers that touch only the next.

Such a matrix is block tridiagonal, so its elimination is a chain of dense products. That makes hundreds of right-hand
sides cheap, which they are not with SuperLU, and it runs on a GPU.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..arrays import Ints
from ..progress import Job, Progress
from .tensors import SparseMatrix, to_indices, to_tensor


@dataclass(frozen=True)
class _Layer:
    rows: Tensor  # indices of its unknowns
    inverse: Tensor  # of its block, once the layers before it are eliminated
    from_previous: SparseMatrix  # its rows, the previous layer's columns
    to_previous: SparseMatrix  # the transpose


@dataclass(frozen=True)
class LayeredSolver:
    layers: list[_Layer]

    def solve(self, loads: Tensor) -> Tensor:
        """Solve for (unknowns, C) right-hand sides."""
        partial = [loads[:0]]
        for layer in self.layers:
            partial.append(layer.inverse @ (loads[layer.rows] - layer.from_previous @ partial[-1]))
        solution = torch.empty_like(loads)
        following = None
        for layer in reversed(self.layers):
            block = partial.pop()
            if following is not None:
                block -= layer.inverse @ (following.to_previous @ solution[following.rows])
            solution[layer.rows] = block
            following = layer
        return solution


def thinnest_layers(grid_positions: Ints) -> Ints:
    """Layer numbers for (N, 3) grid points: their planes along the axis that makes the solver cheapest."""
    axes = (grid_positions - grid_positions.min(0)).T
    layers: Ints = min(axes, key=lambda planes: int((np.bincount(planes) ** 2).sum()))
    return layers


def factorise(matrix: sparse.csr_array, layer_numbers: Ints, device: torch.device) -> Job[LayeredSolver]:
    """Factorise a symmetric positive definite matrix in which unknowns couple only if their layers are adjacent."""
    order = np.argsort(layer_numbers, kind="stable")
    matrix = matrix[order][:, order]
    bounds = [0, *np.cumsum(np.unique(layer_numbers, return_counts=True)[1])]
    layers: list[_Layer] = []
    previous = slice(0, 0)
    for start, stop in pairwise(bounds):
        rows = matrix[start:stop]
        block = to_tensor(rows[:, start:stop].astype(np.float32).toarray(), device)
        coupling = rows[:, previous]
        from_previous = SparseMatrix(coupling, device)
        if layers:
            block -= from_previous @ (from_previous @ layers[-1].inverse).T
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(block))
        indices = to_indices(order[start:stop], device)
        layers.append(_Layer(indices, inverse.mT, from_previous, SparseMatrix(coupling.T, device)))
        previous = slice(start, stop)
        yield Progress(stop / len(order), "Preparing the flesh")
    return LayeredSolver(layers)
