"""Eliminating fronts on a device other than the CPU. Only their upper triangles count."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..progress import Job, Progress
from .dissection import ElementMatrix, Front
from .tensors import to_indices, to_tensor

_LARGE = 150_000  # entries of a coupling: after such a front, progress is reported


@dataclass(frozen=True)
class _Eliminated:
    own: slice
    later: Tensor
    inverse_root: Tensor  # (own, own): L⁻¹, where L Lᵀ is their block
    coupling: Tensor  # (own, later), times L⁻¹


class BatchedFactor:
    def __init__(self, fronts: list[Front], device: torch.device) -> None:
        self._fronts, self._device, self._eliminated = fronts, device, list[_Eliminated]()

    def eliminate(self, matrix: ElementMatrix, diagonal: Tensor) -> Job[Tensor]:
        """The `diagonal` is in the order of elimination. Returns what the last front leaves."""
        updates: dict[int, Tensor] = {}
        for number, front in enumerate(self._fronts):
            entries, size = self._assembled(front, matrix), front.size
            entries.diagonal()[:size] += diagonal[front.own]
            for child, rows in front.children.items():
                there = to_indices(rows, self._device)
                entries[there[:, None], there] += updates.pop(child)
            own = entries[:size, :size]
            root, identity = torch.linalg.cholesky(own.triu() + own.triu(1).T), torch.eye(size, device=self._device)
            inverse_root = torch.linalg.solve_triangular(root, identity, upper=False).contiguous()
            coupling = inverse_root @ entries[:size, size:-1]
            updates[number] = entries[size:-1, size:-1].addmm(coupling.T, coupling, alpha=-1)
            later = to_indices(front.later, self._device)
            self._eliminated.append(_Eliminated(front.own, later, inverse_root, coupling))
            if coupling.numel() > _LARGE:
                yield Progress(front.own.stop / len(diagonal), "")
        return updates[len(self._fronts) - 1]

    def solve(self, loads: Tensor, places: Tensor, multipliers: Tensor) -> Job[tuple[Tensor, Tensor]]:
        count = len(places)
        work = loads.new_zeros(count + len(multipliers), loads.shape[1]).index_copy_(0, places, loads)
        for front in self._eliminated:
            own = work[front.own].copy_(front.inverse_root @ work[front.own])
            work.index_add_(0, front.later, front.coupling.T @ own, alpha=-1)
            if front.coupling.numel() > _LARGE:
                yield Progress(0.5 * front.own.stop / count, "")
        work[count:] = multipliers @ work[count:]
        for front in reversed(self._eliminated):
            left = work[front.own].addmm(front.coupling, work.index_select(0, front.later), alpha=-1)
            torch.mm(front.inverse_root.T, left, out=work[front.own])
            if front.coupling.numel() > _LARGE:
                yield Progress(1 - 0.5 * front.own.start / count, "")
        return work.index_select(0, places), work[count:].clone()

    def _assembled(self, front: Front, matrix: ElementMatrix) -> Tensor:
        """Its constraints and its elements."""
        device, count, (rows, columns, values) = self._device, front.size + len(front.later) + 1, front.constraints
        entries = torch.zeros(count, count, device=device)
        entries[to_indices(rows, device), to_indices(columns, device)] = to_tensor(values, device)
        there, which = to_indices(front.element_rows, device), to_indices(front.elements, device)
        blocks = matrix.blocks.expand(len(matrix.factors), -1, -1)[which] * matrix.factors[which, None, None]
        return entries.index_put_((there[:, :, None], there[:, None]), blocks, accumulate=True)
