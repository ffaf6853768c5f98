"""A basis made of a body's responses to the loads that it will meet.

Under a detailed rig, the lowest eigenmodes are many, local and mostly never excited. The static responses to the rig's
own inertial loads, and the responses to the inertia of those in turn (a block Krylov space), are what does move.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.linalg.layered import LayeredSolver
from ..core.linalg.tensors import SparseMatrix, leading_directions, symmetric_eigen
from ..core.progress import Job, Progress

_COLUMNS_PER_STEP = 128  # solved between two reports of progress


@dataclass(frozen=True)
class Modes:
    shapes: Tensor  # (unknowns, R), orthonormal under the mass
    stiffnesses: Tensor  # (R,) squared angular frequencies


def response_modes(
    solver: LayeredSolver,
    stiffness: SparseMatrix,
    masses: Tensor,
    loads: Tensor,
    constraints: Tensor,
    counts: tuple[int, ...],
    further: Tensor | None = None,
) -> Job[Modes]:
    """Modes u with constraintsᵀ u = 0, from `counts[k]` responses of order k to (unknowns, L) `loads`.

    The (unknowns, S) `further` shapes join them, each as near to itself as the constraints allow.
    """
    root_masses = masses.sqrt()[:, None]
    total, done = constraints.shape[1] + loads.shape[1] + sum(counts[:-1]), 0

    def solve(columns: Tensor) -> Job[Tensor]:
        nonlocal done
        parts = []
        for part in columns.split(_COLUMNS_PER_STEP, dim=1):
            parts.append(solver.solve(part))
            done += part.shape[1]
            yield Progress(done / total, "Finding how the flesh moves")
        return torch.cat(parts, dim=1)

    reactions = yield from solve(constraints)
    # Constraints may repeat one another, so invert their Schur complement only where it has rank.
    compliances, directions = symmetric_eigen(constraints.T @ reactions)
    rank = int((compliances > 1e-5 * compliances[:1]).sum())
    schur_inverse = (directions[:, :rank] / compliances[:rank]) @ directions[:, :rank].T

    basis = loads[:, :0]  # scaled by the root of the mass, so that orthogonality is Euclidean

    def whats_new(shapes: Tensor, count: int) -> Tensor:
        block = root_masses * (shapes - reactions @ (schur_inverse @ (constraints.T @ shapes)))
        before = block.square().sum()
        block -= basis @ (basis.T @ block)
        is_spent = block.square().sum() <= 1e-8 * before  # a very small body has no more ways to move
        return block[:, :0] if is_spent else block @ leading_directions(block, count)

    for count in counts:
        block = whats_new((yield from solve(loads)), count)
        if not block.shape[1]:
            break
        basis, loads = torch.cat([basis, block], dim=1), root_masses * block
        yield Progress(done / total, "Finding how the flesh moves")
    if further is not None:
        basis = torch.cat([basis, whats_new(further, further.shape[1])], dim=1)

    whitening = leading_directions(basis, basis.shape[1], cutoff=1e-3)  # removes what rounding left of the overlap
    basis /= root_masses
    yield Progress(1.0, "Finding how the flesh moves")
    stiffnesses, mixes = symmetric_eigen(whitening.T @ (basis.T @ (stiffness @ basis)) @ whitening)
    return Modes(basis @ (whitening @ mixes), stiffnesses)
