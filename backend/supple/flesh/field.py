"""A clip's dents as the solver leaves them: small enough to keep, and made of plain arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Ints, dot
from ..core.kernels import Kernel, in_parallel
from ..core.linalg.long_rows import mixed_rows

_AT_ONCE = 1000  # frames
_add_offsets, _widen = Kernel(__file__, "add_offsets"), Kernel(__file__, "widen")


@dataclass(frozen=True)
class Dents:
    """Offsets before skinning. Those that change are shares of the body's size, in half precision."""

    field: Floats  # (F, N, 3) at the membrane's nodes
    nodes: Ints  # (V, k) that each vertex follows, the nearest first
    shares: Floats  # (V, k)
    creases: Ints  # (M,) vertices, ascending
    smoothing: Floats  # (F, M, 3) what those move beyond that
    checks: Ints  # (n,) vertices that are spread evenly over the soft skin
    tuck: Floats  # (V, 3) in rest space: takes covered skin in, on every frame
    size: Floats  # ()

    def offsets(self, vertices: Ints, frames: Ints | slice = slice(None)) -> Floats:
        """(f, n, 3) in rest space, without the tuck."""
        _, creases, columns = np.intersect1d(vertices, self.creases, assume_unique=True, return_indices=True)
        field, smoothing = _single(self.field[frames]), _single(self.smoothing[frames].take(columns, 1))
        offsets = np.zeros((len(field), len(vertices), 3), np.float32)
        _add_offsets(self.nodes[vertices], self.shares[vertices], creases, field, smoothing, float(self.size), offsets)
        return offsets

    def add_mixed(self, frames: Ints | slice, weights: Floats, offsets: Floats) -> None:
        """Add sums of some frames' offsets, by (K, f) weights, to the first K of these (V, 3) offsets."""
        field, smoothing = (mixed_rows(weights, _single(each[frames])) for each in (self.field, self.smoothing))
        add = _add_offsets.given(self.nodes, self.shares, self.creases)
        in_parallel(lambda some: add(field[some], smoothing[some], float(self.size), offsets[some]), len(field))

    def batches(self) -> list[slice]:
        return [slice(first, first + _AT_ONCE) for first in range(0, len(self.field), _AT_ONCE)]

    @cached_property
    def deepest(self) -> float:
        offsets = (self.offsets(self.checks, some) for some in self.batches())
        return float(np.sqrt(max(dot(each, each).max(initial=0.0) for each in offsets)))


def _single(halves: Floats) -> Floats:
    singles = np.empty(halves.shape, np.float32)
    _widen(np.ascontiguousarray(halves, np.float16).ravel().view(np.uint16), singles.ravel())
    return singles
