"""Eliminating fronts on the CPU. They are stored in panels of 24 columns, which panels.cpp multiplies as they lie.

Threads take whole branches of the dissection, and strips of the right-hand sides.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats, Ints
from ..kernels import Kernel, in_parallel
from ..progress import Job, Progress
from .dissection import ElementMatrix, Front

_WIDTH = 24  # of a panel, as in panels.hpp
_BRANCH = 1.5e9  # operations up to which a branch is one thread's work
_STRIPS_AT_ONCE = 8
_assemble, _add_update, _eliminate, _solve = (
    Kernel(__file__, name) for name in ("assemble", "add_update", "eliminate", "solve")
)


class _Tables(NamedTuple):
    """Of all the fronts. Each kind of start has one more than those."""

    own_starts: Ints
    later_starts: Ints
    later: Ints
    row_starts: Ints
    rows: Floats  # (n, 24)


class PanelFactor:
    def __init__(self, fronts: list[Front]) -> None:
        self._fronts = fronts
        sizes, counts = np.array([(front.size, len(front.later)) for front in fronts]).T
        own, later = _panels(sizes), _panels(counts)
        heights = _triangle(own) + _WIDTH * own * later + 1
        starts = [np.append(0, each.cumsum()) for each in (sizes, counts, heights)]
        unknowns = np.concatenate([front.later for front in fronts], dtype=np.int32)
        self._tables = _Tables(starts[0], starts[1], unknowns, starts[2], np.zeros((starts[2][-1], _WIDTH), np.float32))

    def eliminate(self, matrix: ElementMatrix, diagonal: Tensor) -> Job[Tensor]:
        """The `diagonal` is in the order of elimination. Returns what the last front leaves."""
        updates: dict[int, Floats] = {}
        blocks, springs = (matrix.blocks.numpy(), matrix.factors.numpy()), diagonal.numpy()

        def eliminate(run: range) -> None:
            for number in run:
                front, (start, stop) = self._fronts[number], self._tables.row_starts[number : number + 2]
                updates[number] = np.zeros((_triangle(_panels(len(front.later))) + 1, _WIDTH), np.float32)
                stored = front.size, len(front.later), self._tables.rows[start:stop], updates[number]
                _assemble(*stored, springs[front.own], *front.constraints, front.elements, front.element_rows, *blocks)
                for child, rows in front.children.items():
                    _add_update(*stored, rows, updates.pop(child))
                if not _eliminate(*stored):
                    raise np.linalg.LinAlgError("The matrix is not positive definite")

        waves = _waves(self._fronts)
        for done, wave in enumerate(waves, 1):
            _on_threads(eliminate, wave)
            yield Progress(done / len(waves), "")
        rows, columns = np.indices((len(self._fronts[-1].later),) * 2)
        left = updates[len(self._fronts) - 1]
        return torch.from_numpy(left[_triangle(columns // _WIDTH) + np.minimum(rows, columns), columns % _WIDTH])

    def solve(self, loads: Tensor, places: Tensor, multipliers: Tensor) -> Job[tuple[Tensor, Tensor]]:
        moves, reactions = (np.empty((len(each), loads.shape[1]), np.float32) for each in (places, multipliers))
        solve = _solve.given(self._tables, places.numpy(), multipliers.numpy(), loads.numpy(), moves, reactions)
        strips = range(0, loads.shape[1], _WIDTH)
        for first in range(0, len(strips), _STRIPS_AT_ONCE):
            _on_threads(solve, lot := strips[first : first + _STRIPS_AT_ONCE])
            yield Progress((first + len(lot)) / len(strips), "")
        return torch.from_numpy(moves), torch.from_numpy(reactions)


def _on_threads(work: Callable[[Any], None], tasks: Sequence[Any]) -> None:
    in_parallel(lambda some: list(map(work, tasks[some])), len(tasks))


def _waves(fronts: list[Front]) -> list[list[range]]:
    """Runs of fronts, the largest first, which need only their own and those of earlier waves."""
    works, waves, runs = list[float](), list[int](), dict[int, range]()
    for number, front in enumerate(fronts):
        own = front.size * (front.size**2 / 3 + front.size * len(front.later) + len(front.later) ** 2)
        works.append(own + sum(works[child] for child in front.children))
        if works[-1] <= _BRANCH:
            first, wave = min((runs.pop(child).start for child in front.children), default=number), 0
        else:
            first, wave = number, 1 + max((waves[child] for child in front.children), default=-1)
        runs[number] = range(first, number + 1)
        waves.append(wave)
    by_work = sorted(runs, key=works.__getitem__, reverse=True)
    return [[runs[number] for number in by_work if waves[number] == wave] for wave in range(waves[-1] + 1)]


def _panels(columns: Ints | int) -> Ints:
    return (np.asarray(columns) + _WIDTH - 1) // _WIDTH


def _triangle(panels: Ints) -> Ints:
    """The rows of so many panels of an upper triangle."""
    return _WIDTH * panels * (panels + 1) // 2
