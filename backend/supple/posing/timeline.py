"""The frames of a clip as the solver sees them: a line, or a ring if the clip is a loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ..core.arrays import Bools, Ints, runs

_REACH_SECONDS = 0.5  # in which a correction eases in or out
_WINDOW = 260  # frames that are solved at once


@dataclass(frozen=True)
class Timeline:
    count: int  # of frames, without a last one that repeats the first
    fps: float
    is_loop: bool = False

    @property
    def reach(self) -> int:
        return round(_REACH_SECONDS * self.fps)

    def mask(self, frames: Ints) -> Bools:
        return np.isin(np.arange(self.count), frames)

    def widen(self, mask: Bools) -> Bools:
        """An (F, ...) mask, with the frames in which a correction eases in and out."""
        mode = "wrap" if self.is_loop else "constant"
        wide: Bools = ndimage.maximum_filter1d(mask, 2 * self.reach + 1, axis=0, mode=mode)
        return wide

    def windows(self, mask: Bools) -> Iterator[tuple[Ints, slice]]:
        """Frames to solve together, and which of them to keep. The others overlap a neighbour, or the loop itself."""
        for run in runs(mask):
            pieces = -((run.start - run.stop) // _WINDOW)
            edges = np.linspace(run.start, run.stop, pieces + 1).round().astype(int).tolist()
            for start, stop in pairwise(edges):
                first = start - 2 - self.reach * int(mask[start - 1])
                last = stop + 2 + self.reach * int(mask[stop % self.count])
                first, last = (first, last) if self.is_loop else (max(first, 0), min(last, self.count))
                yield np.arange(first, last) % self.count, slice(start - first, stop - first)
