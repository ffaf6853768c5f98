"""A direct solver for finite elements on a grid, under linear constraints: multifrontal Cholesky.

Dense fronts make hundreds of right-hand sides cheap, which they are not with SuperLU. They are eliminated by kernels
on the CPU, in panels.py, and by torch on any other device, in batched_fronts.py.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..progress import Job, span
from .batched_fronts import BatchedFactor
from .dissection import ElementMatrix, Front, dissect
from .panels import PanelFactor
from .tensors import is_host, symmetric_eigen, to_indices

_STAGE = "Finding how the flesh moves"
_REDUNDANT = 1e-5  # of the softest constraint's compliance: one with less repeats others


@dataclass(frozen=True)
class FrontalSolver:
    places: Tensor  # (unknowns,) each one's place in the order of elimination
    fronts: list[Front]
    factor: PanelFactor | BatchedFactor
    multipliers: Tensor  # (A, A) from what is left of their rows

    def solve(self, loads: Tensor) -> Job[tuple[Tensor, Tensor]]:
        """For (unknowns, L) loads f: the u with K u + C λ = f and Cᵀ u = 0, and the (A, L) multipliers λ."""
        return span(self.factor.solve(loads, self.places, self.multipliers), 0.0, 1.0, _STAGE)


def factorise(matrix: ElementMatrix, constraints: sparse.csr_array) -> Job[FrontalSolver]:
    """`constraints` is C, (unknowns, A)."""
    device, (order, fronts) = matrix.blocks.device, dissect(matrix, constraints)
    factor = PanelFactor(fronts) if is_host(device) else BatchedFactor(fronts, device)
    left = yield from span(factor.eliminate(matrix, matrix.diagonal[to_indices(order, device)]), 0.0, 1.0, _STAGE)

    schur = torch.zeros(constraints.shape[1], constraints.shape[1], device=device)
    held = to_indices(fronts[-1].later - len(order), device)
    schur[held[:, None], held] = left.triu() + left.triu(1).T
    compliances, directions = symmetric_eigen(-schur)
    rank = int((compliances > _REDUNDANT * compliances[:1]).sum())
    multipliers = -(directions[:, :rank] / compliances[:rank]) @ directions[:, :rank].T
    return FrontalSolver(to_indices(np.argsort(order), device), fronts, factor, multipliers)
