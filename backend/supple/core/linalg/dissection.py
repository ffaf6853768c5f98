"""The order in which finite elements on a grid are eliminated: nested dissection.

Planes cut the body into ever smaller parts. Each part, and then each plane, is one dense *front*. The constraints'
multipliers are further unknowns, which come after all the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor

from ..arrays import Floats, Ints

_LEAF = 64  # nodes of a part that is not cut again: smaller fronts cost more in calls than they save in arithmetic


@dataclass(frozen=True)
class ElementMatrix:
    """Symmetric and positive definite: a sum of elements and a diagonal. Node n has the unknowns 3n to 3n + 2."""

    positions: Ints  # (n, 3) on a grid. An element spans one cell, and nodes may coincide
    nodes: Ints  # (E, 8), with n for a fixed node
    blocks: Tensor  # (E, 24, 24); or (1, 24, 24), which all share
    factors: Tensor  # (E,) of the blocks
    diagonal: Tensor  # (3n,)


@dataclass(frozen=True)
class Front:
    """Its rows and columns are its own unknowns, then the later ones, and then a spare for what is fixed."""

    own: slice  # of the unknowns, in the order of elimination
    later: Ints  # those that they are coupled to, ascending
    elements: Ints  # (m,) that no earlier front needs
    element_rows: Ints  # (m, 24)
    constraints: tuple[Ints, Ints, Floats]  # rows, columns and values
    children: dict[int, Ints]  # earlier fronts, and the rows that their later unknowns have here

    @property
    def size(self) -> int:
        return int(self.own.stop - self.own.start)


def dissect(matrix: ElementMatrix, constraints: sparse.csr_array) -> tuple[Ints, list[Front]]:
    """The unknowns in the order of elimination, and the fronts, each straight after all that are below it."""
    parts, child_counts = zip(*_parts(matrix.positions, np.arange(len(matrix.positions))), strict=True)
    order, stops = _unknowns(np.concatenate(parts)), 3 * np.cumsum([len(part) for part in parts])
    count, spare = len(order), len(order) + constraints.shape[1]
    element_places = np.append(np.argsort(order), [spare] * 3)[_unknowns(matrix.nodes)]
    homes = np.searchsorted(stops, element_places.min(1), "right")
    by_home = np.split(np.argsort(homes, kind="stable"), np.cumsum(np.bincount(homes, minlength=len(parts)))[:-1])
    constraints = sparse.csr_array(constraints[order])
    constraint_rows, rows = np.repeat(np.arange(count), np.diff(constraints.indptr)), np.zeros(spare + 1, np.int32)

    fronts, orphans = list[Front](), list[int]()
    for part, stop, child_count, elements in zip(parts, stops.tolist(), child_counts, by_home, strict=True):
        own, children = slice(stop - 3 * len(part), stop), [orphans.pop() for _ in range(child_count)]
        entries, places = slice(constraints.indptr[own.start], constraints.indptr[stop]), element_places[elements]
        held, is_used = count + constraints.indices[entries], np.zeros(spare + 1, bool)
        for used in (own, spare, held, places, *(fronts[child].later for child in children)):
            is_used[used] = True
        unknowns = np.flatnonzero(is_used)
        rows[unknowns] = np.arange(len(unknowns))
        holding = constraint_rows[entries] - own.start, rows[held], constraints.data[entries]
        below = {child: rows[fronts[child].later] for child in children}
        orphans.append(len(fronts))
        fronts.append(Front(own, unknowns[3 * len(part) : -1], elements, rows[places], holding, below))
    return order, fronts


def _unknowns(nodes: Ints) -> Ints:
    return (3 * nodes[..., None] + np.arange(3)).reshape(*nodes.shape[:-1], -1)


def _parts(positions: Ints, nodes: Ints) -> Iterator[tuple[Ints, int]]:
    """The nodes of each front, and how many children it has, which come before it."""
    best: tuple[float, Ints | None] = (np.inf, None)
    for planes in positions[nodes].T if len(nodes) > _LEAF else ():
        counts = np.bincount(planes - planes.min())
        up_to = counts.cumsum()
        balance = ((up_to - counts) * (len(nodes) - up_to))[1:-1]
        costs = (counts[1:-1] + 1) / balance
        if len(costs) and costs.min() < best[0]:
            best = costs.min(), planes - planes.min() - costs.argmin() - 1
    if (sides := best[1]) is None:
        yield nodes, 0
        return
    yield from _parts(positions, nodes[sides < 0])
    yield from _parts(positions, nodes[sides > 0])
    yield nodes[sides == 0], 2
