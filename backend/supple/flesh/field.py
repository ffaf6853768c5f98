"""A clip's dents as the solver leaves them: small enough to keep, and made of plain arrays."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.linalg.sparse import table_to_matrix

_AT_ONCE = 1000  # frames


@dataclass(frozen=True)
class Dents:
    """Offsets before skinning. Those that change are shares of the body's size, in half precision."""

    field: Floats  # (F, N, 3) at the membrane's nodes
    nodes: Ints  # (V, k) that each vertex follows
    shares: Floats  # (V, k)
    creases: Ints  # (M,) vertices, ascending
    smoothing: Floats  # (F, M, 3) what those move beyond that
    checks: Ints  # (n,) vertices that are spread evenly over the soft skin
    tuck: Floats  # (V, 3) in rest space: takes covered skin in, on every frame
    size: Floats  # ()

    def offsets(self, vertices: Ints, frames: Ints | slice = slice(None)) -> Floats:
        """(f, n, 3) in rest space, without the tuck."""
        return self._spread(vertices, self.field[frames].astype(np.float32), self.smoothing[frames])

    def mixed(self, frames: Ints | slice, weights: Floats) -> Floats:
        """(K, V, 3) sums of some frames' offsets, by (K, f) weights."""
        field, smoothing = (
            np.tensordot(weights, each[frames].astype(np.float32), 1) for each in (self.field, self.smoothing)
        )
        return self._spread(np.arange(len(self.nodes)), field, smoothing)

    def batches(self) -> list[slice]:
        return [slice(first, first + _AT_ONCE) for first in range(0, len(self.field), _AT_ONCE)]

    @property
    def deepest(self) -> float:
        lengths = (np.linalg.norm(self.offsets(self.checks, some), axis=-1) for some in self.batches())
        return max(float(each.max(initial=0.0)) for each in lengths)

    def _spread(self, vertices: Ints, field: Floats, smoothing: Floats) -> Floats:
        count, nodes = field.shape[:2]
        matrix = table_to_matrix(self.nodes[vertices], self.shares[vertices], nodes).astype(np.float32)
        offsets = (matrix @ field.swapaxes(0, 1).reshape(nodes, 3 * count)).reshape(len(vertices), count, 3)
        _, ours, theirs = np.intersect1d(vertices, self.creases, assume_unique=True, return_indices=True)
        offsets[ours] += smoothing[:, theirs].swapaxes(0, 1)
        scaled: Floats = offsets.swapaxes(0, 1) * np.float32(self.size)
        return scaled
