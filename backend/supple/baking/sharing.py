"""One set of shape keys for many clips, found without ever holding more than one clip.

No K keys hold more of the motion than its K principal components, however they are split by region or by clip. So the
error falls only with their number, and a budget of keys is best spent on as many as possible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..core.arrays import Floats, dot
from ..core.progress import Job, Progress
from ..rig.clip import ShapeKeys

_TOLERANCE = 0.03  # of the motion's RMS: what may be left out to save keys
_FAINT = 0.02  # and what may be left out so that keys are exactly zero at more vertices, which a game file then omits
_MINOR_BITS = 17  # of a single-precision number, which change it by under 2%
_STAGE = "Sharing the shape keys"


@dataclass(frozen=True)
class SharedKeys:
    offsets: Floats  # (K, V, 3), nearly orthogonal to each other

    def fit(self, clip: ShapeKeys) -> tuple[Floats, float]:
        """(F, K) values, and the sum of the squared offsets that they leave out."""
        overlaps = clip.values @ (_flat(clip.offsets) @ _flat(self.offsets).T).astype(np.float64)
        values = np.linalg.solve(self._gram, overlaps.T).T
        return values, max(0.0, energy(clip) - float((values * overlaps).sum()))

    @cached_property
    def _gram(self) -> Floats:
        return (_flat(self.offsets) @ _flat(self.offsets).T).astype(np.float64)


def energy(clip: ShapeKeys) -> float:
    """The sum of the squared offsets over all frames and vertices."""
    return float((clip.gram * (clip.values.T.astype(np.float64) @ clip.values)).sum())


def share_keys(load: Callable[[int], ShapeKeys], count: int, most: int) -> Job[SharedKeys]:
    """The principal components of `count` clips together, scaled so that no value is beyond -1 to 1."""
    sketch, total = _flat(load(0).offsets)[:0], 0.0
    for index in range(count):
        yield Progress(0.7 * index / count, _STAGE)
        clip = load(index)
        # Half-way from least squares, which would serve the wildest clips alone, to counting all clips alike.
        weight = (own := energy(clip)) and own**-0.25
        total += weight**2 * own
        variances, mixes = _principal_mixes(sketch, clip, weight)
        needed = 2 * most  # until the last clip: keeping twice the keys loses next to nothing
        if index == count - 1:
            left = total - np.cumsum(np.append(0.0, variances))
            needed = min(most, int((left > _TOLERANCE**2 * total).sum())) if count > 1 else most
        of_sketch, of_keys = np.split(mixes[:needed].astype(np.float32), [len(sketch)], 1)
        sketch, earlier = (of_keys @ _flat(clip.offsets)).astype(np.float32, copy=False), sketch
        if len(earlier):
            sketch += of_sketch @ earlier
    shared = SharedKeys(_without_faint(sketch.reshape(-1, *clip.offsets.shape[1:])))
    peaks = np.zeros(len(shared.offsets))
    for index in range(count):
        yield Progress(0.7 + 0.3 * index / count, _STAGE)
        peaks = np.maximum(peaks, np.abs(shared.fit(load(index))[0]).max(0))
    return SharedKeys(shared.offsets * (1.0001 * peaks[:, None, None]).astype(np.float32))


def _without_faint(keys: Floats) -> Floats:
    """In place, of (K, V, 3) keys that are each as large as their share of the motion. Empty ones are dropped."""
    squares = dot(keys, keys)
    # Positive numbers rise with their bits, whose leading ones sort them finely enough.
    classes = squares.view(np.int32) >> _MINOR_BITS
    sums = np.bincount(classes.ravel(), squares.ravel(), 1).cumsum()
    is_kept = classes >= np.searchsorted(sums, _FAINT**2 * sums[-1], "right")
    keys *= is_kept[..., None]
    return keys if is_kept.any(1).all() else keys[is_kept.any(1)]


def _principal_mixes(sketch: Floats, clip: ShapeKeys, weight: float) -> tuple[Floats, Floats]:
    """Of (S, 3V) rows and a clip's weighted frames: the variances, falling, and (n, S + K) mixes of rows and keys."""
    overlaps = sketch @ _flat(clip.offsets).T
    gram = np.block([[sketch @ sketch.T, overlaps], [overlaps.T, clip.gram]])
    # These few mixes of the keys have the same products as all the frames.
    rows = linalg.block_diag(np.eye(len(sketch)), weight * np.asarray(np.linalg.qr(clip.values, mode="r")))
    variances, directions = np.linalg.eigh(rows @ gram @ rows.T)
    kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0.0))[::-1]
    return variances[kept], directions[:, kept].T @ rows


def _flat(offsets: Floats) -> Floats:
    return offsets.reshape(len(offsets), 3 * offsets.shape[1])
