"""Dropping the keyframes that straight lines can stand in for."""

import numpy as np

from ..core.arrays import Floats, Ints, interpolate


def needed_frames(tracks: Floats, tolerance: float) -> Ints:
    """The frames of (F, D) tracks to keep, so that linear interpolation stays within `tolerance` everywhere."""
    frames, kept = np.arange(len(tracks)), np.unique([0, len(tracks) - 1])
    while True:
        lines = interpolate(frames, kept, tracks[kept])
        errors = np.abs(tracks - lines).max(1)
        if errors.max() <= tolerance:
            return kept
        worst = np.maximum.reduceat(errors, kept)[np.searchsorted(kept, frames, "right") - 1]
        kept = np.union1d(kept, frames[(errors == worst) & (errors > tolerance)])
