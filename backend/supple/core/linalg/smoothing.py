"""Curves over a whole clip that meet some values and are smooth elsewhere."""

from functools import lru_cache

import numpy as np
from scipy import ndimage, sparse
from scipy.linalg import solveh_banded

from ..arrays import Floats


def differences(size: int, order: int) -> sparse.csr_array:
    """(size - order, size), which takes finite differences."""
    steps = sparse.eye_array(size, format="csr")
    for _ in range(order):
        steps = steps[1:] - steps[:-1]
    return steps


@lru_cache(maxsize=16)
def roughness(frame_count: int, frames: float, steady: float = 0.0) -> sparse.csr_array:
    """(F, F) quadratic form that, beside a unit weight, smooths over about this many frames. It is shared.

    A value is also held, rather than let go, across a gap of about `steady` frames.
    """
    if frame_count < 3:
        return sparse.csr_array((frame_count, frame_count))
    first, second = differences(frame_count, 1), differences(frame_count, 2)
    return sparse.csr_array(frames**4 * (second.T @ second) + (2 * frames**2 + steady**2) * (first.T @ first))


def envelope(values: Floats, frames: float) -> Floats:
    """A smooth curve that is nowhere below (F,) values."""
    width = 2 * max(1, round(frames)) + 1
    widened, window = ndimage.maximum_filter1d(values, width, mode="nearest"), np.hanning(width + 2)[1:-1]
    return ndimage.convolve1d(widened, window / window.sum(), mode="nearest")


def without_noise(values: Floats) -> Floats:
    """(F, groups, ...) values, each group smoothed as much as generalised cross-validation says that it should be."""
    count, flat = len(values), values.reshape(len(values), values.shape[1], -1)
    if count < 5:
        return values
    second = differences(count, 2)
    bands = np.array([np.pad((second.T @ second).diagonal(offset), (0, offset)) for offset in range(3)])
    spectrum = (2 - 2 * np.cos(np.pi * np.arange(count - 2) / (count - 2) + np.pi / count)) ** 2
    best, least = flat.copy(), np.full(flat.shape[1], np.inf)
    for penalty in np.geomspace(0.01, 3000, 12):
        curves = solveh_banded(penalty * bands + [[1], [0], [0]], flat.reshape(count, -1), lower=True).reshape(
            flat.shape
        )
        freedom = 2 + (1 / (1 + penalty * spectrum)).sum()
        scores = np.square(curves - flat).sum((0, 2)) / (count - freedom) ** 2
        best[:, scores < least], least = curves[:, scores < least], np.minimum(scores, least)
    return best.reshape(values.shape)
