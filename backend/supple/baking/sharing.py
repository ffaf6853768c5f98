"""One set of shape keys for many clips, found without ever holding more than one clip.

No K keys hold more of the motion than its K principal components, however they are split by region or by clip. So the
error falls only with their number, and a budget of keys is best spent on as many as possible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..core.arrays import Floats
from ..core.kernels import Kernel
from ..core.linalg.long_rows import mixed_rows, row_products
from ..core.progress import Job, Progress
from ..rig.clip import ShapeKeys

_TOLERANCE = 0.03  # of the motion's RMS: what may be left out to save keys
_FAINT = 0.02  # and what may be left out so that keys are exactly zero at more vertices, which a game file then omits
_STAGE = "Sharing the shape keys"
_drop_faint = Kernel(__file__, "drop_faint")


@dataclass(frozen=True)
class SharedKeys:
    offsets: Floats  # (K, V, 3), nearly orthogonal to each other

    def fit(self, clip: ShapeKeys) -> tuple[Floats, float]:
        """(F, K) values, and the sum of the squared offsets that they leave out."""
        overlaps = clip.values @ row_products(clip.offsets, self.offsets)
        values = np.linalg.solve(self._gram, overlaps.T).T
        return values, max(0.0, energy(clip) - float((values * overlaps).sum()))

    @cached_property
    def _gram(self) -> Floats:
        return row_products(self.offsets, self.offsets)


def energy(clip: ShapeKeys) -> float:
    """The sum of the squared offsets over all frames and vertices."""
    return float((clip.gram * (clip.values.T.astype(np.float64) @ clip.values)).sum())


def share_keys(load: Callable[[int], ShapeKeys], count: int, most: int) -> Job[SharedKeys]:
    """The principal components of `count` clips together, scaled so that no value is beyond -1 to 1."""
    sketch, total = load(0).offsets[:0], 0.0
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
        of_sketch, of_keys = np.split(mixes[:needed], [len(sketch)], 1)
        sketch, earlier = mixed_rows(of_keys, clip.offsets), sketch
        if len(earlier):
            sketch += mixed_rows(of_sketch, earlier)
    is_left = _drop_faint(sketch, _FAINT**2) > 0
    shared = SharedKeys(sketch if is_left.all() else sketch[is_left])
    peaks = np.zeros(len(shared.offsets))
    for index in range(count):
        yield Progress(0.7 + 0.3 * index / count, _STAGE)
        peaks = np.maximum(peaks, np.abs(shared.fit(load(index))[0]).max(0))
    scales = (1.0001 * peaks[:, None, None]).astype(np.float32)
    return SharedKeys(np.multiply(shared.offsets, scales, out=shared.offsets))


def _principal_mixes(sketch: Floats, clip: ShapeKeys, weight: float) -> tuple[Floats, Floats]:
    """Of (S, V, 3) rows and a clip's weighted frames: the variances, falling, and (n, S + K) mixes of rows and keys."""
    overlaps = row_products(sketch, clip.offsets)
    gram = np.block([[row_products(sketch, sketch), overlaps], [overlaps.T, clip.gram]])
    # These few mixes of the keys have the same products as all the frames.
    rows = linalg.block_diag(np.eye(len(sketch)), weight * np.asarray(np.linalg.qr(clip.values, mode="r")))
    variances, directions = np.linalg.eigh(rows @ gram @ rows.T)
    kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0.0))[::-1]
    return variances[kept], directions[:, kept].T @ rows
