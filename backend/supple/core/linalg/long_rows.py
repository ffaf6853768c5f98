"""Products of a few rows that are very long, as shape keys are. Threads take some of the columns each."""

import numpy as np

from ..arrays import Floats
from ..kernels import in_parallel

_COLUMNS = 3072  # the same however many threads there are, so that sums round alike
_WORTH_THREADS = 1024  # weights: fewer, as of a few poses, are mixed before the threads have started


def row_products(first: Floats, second: Floats) -> Floats:
    """(a, b) in double precision, of (a, ...) and (b, ...)."""
    first, second = _flat(first), _flat(second)
    runs = _runs(first)
    parts = in_parallel(lambda some: [first[:, run] @ second[:, run].T for run in runs[some]], len(runs))
    return sum((each for part in parts for each in part), np.zeros((len(first), len(second))))


def mixed_rows(weights: Floats, rows: Floats) -> Floats:
    """(a, ...) in single precision, of (a, b) and (b, ...)."""
    flat, weights = _flat(rows), weights.astype(np.float32)
    mixed, runs = np.empty((len(weights), flat.shape[1]), np.float32), _runs(flat)

    def fill(some: slice) -> None:
        for run in runs[some]:
            np.matmul(weights, flat[:, run], out=mixed[:, run])

    if weights.size < _WORTH_THREADS:
        fill(slice(None))
    else:
        in_parallel(fill, len(runs))
    return mixed.reshape(len(weights), *rows.shape[1:])


def _flat(rows: Floats) -> Floats:
    return rows.reshape(len(rows), int(np.prod(rows.shape[1:])))


def _runs(rows: Floats) -> list[slice]:
    return [slice(start, start + _COLUMNS) for start in range(0, rows.shape[1], _COLUMNS)]
