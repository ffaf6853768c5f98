"""Curves over a whole clip that meet some values and are smooth elsewhere."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from ..arrays import Bools, Floats


def roughness(frame_count: int, frames: float) -> sparse.csr_array:
    """(F, F) quadratic form that, beside a unit weight, smooths over about this many frames."""
    if frame_count < 3:
        return sparse.csr_array((frame_count, frame_count))
    second = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(frame_count - 2, frame_count))
    first = sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(frame_count - 1, frame_count))
    return sparse.csr_array(frames**4 * (second.T @ second) + 2 * frames**2 * (first.T @ first))


def ease_between(values: Floats, known: Bools, frames: float) -> Floats:
    """Keep (F, D) values where they are known; in between, carry on smoothly and fade to zero."""
    eased = np.where(known[:, None], values, 0.0)
    if known.any() and not known.all():
        rows = (roughness(len(known), frames) + sparse.eye_array(len(known))).tocsr()[~known]
        eased[~known] = spsolve(rows[:, ~known].tocsc(), -(rows @ eased)).reshape(-1, values.shape[1])
    return eased


def envelope(values: Floats, frames: float) -> Floats:
    """A smooth curve that is nowhere below (F,) values, nor below zero."""
    width = 2 * max(1, round(frames)) + 1
    widened = ndimage.maximum_filter1d(np.maximum(values, 0.0), width, mode="nearest")
    window = np.hanning(width + 2)[1:-1]
    return ndimage.convolve1d(widened, window / window.sum(), mode="nearest")
