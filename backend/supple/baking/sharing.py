"""One set of shape keys for many clips, found without ever holding more than one clip."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from ..core.progress import Job, Progress
from ..rig.clip import ShapeKeys

_TOLERANCE = 0.03
_STAGE = "Sharing the shape keys"


@dataclass(frozen=True)
class SharedKeys:
    offsets: Floats  # (K, V, 3), orthogonal to each other

    def fit(self, clip: ShapeKeys) -> tuple[Floats, float]:
        """(F, K) values, and the sum of the squared offsets that they leave out."""
        ours, theirs = _flat(self.offsets), _flat(clip.offsets)
        squares = np.square(ours).sum(1, dtype=np.float64)
        values = clip.values @ (theirs @ ours.T / squares)
        return values, max(0.0, energy(clip) - float((np.square(values) @ squares).sum()))


def energy(clip: ShapeKeys) -> float:
    """The sum of the squared offsets over all frames and vertices."""
    keys = _flat(clip.offsets)
    return float((keys @ keys.T * (clip.values.T.astype(np.float64) @ clip.values)).sum())


def share_keys(load: Callable[[int], ShapeKeys], count: int, most: int) -> Job[SharedKeys]:
    """The principal components of `count` clips together, scaled so that no value is beyond -1 to 1."""
    sketch, total = _flat(load(0).offsets)[:0], 0.0
    for index in range(count):
        yield Progress(0.7 * index / count, _STAGE)
        clip = load(index)
        # Rows with the same products as all the clip's frames. Keeping twice the keys loses next to nothing.
        rows = np.asarray(np.linalg.qr(clip.values, mode="r"), np.float32) @ _flat(clip.offsets)
        sketch, total = _principal_rows(np.vstack([sketch, rows]), 2 * most), total + energy(clip)
    left = total - np.cumsum(np.append(0.0, np.square(sketch).sum(1, dtype=np.float64)))
    needed = min(most, len(sketch), int((left > _TOLERANCE**2 * total).sum())) if count > 1 else most
    shared = SharedKeys(sketch[:needed].reshape(-1, *clip.offsets.shape[1:]))
    peaks = np.zeros(len(shared.offsets))
    for index in range(count):
        yield Progress(0.7 + 0.3 * index / count, _STAGE)
        peaks = np.maximum(peaks, np.abs(shared.fit(load(index))[0]).max(0))
    return SharedKeys((shared.offsets * 1.0001 * peaks[:, None, None]).astype(np.float32))


def _principal_rows(rows: Floats, most: int) -> Floats:
    variances, mixes = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0.0))[::-1][:most]
    principal: Floats = mixes[:, kept].T.astype(np.float32) @ rows
    return principal


def _flat(offsets: Floats) -> Floats:
    return offsets.reshape(len(offsets), 3 * offsets.shape[1])
