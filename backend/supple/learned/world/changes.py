"""Which pixels of fixed cameras show that something has moved."""

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from .cameras import Cameras, View
from .tuning import COLOUR_THRESHOLD


class Changes:
    """Its arrays are flat, over all the images. Nearness is one over the depth, so that the sky has a number too."""

    def __init__(self, cameras: Cameras, first: View, second: View) -> None:
        self._first = self._last = _flat(first)
        self._far_colours, self._far_nearness = (values.copy() for values in self._first)
        # How much still pixels flicker is read from the quieter quarter.
        colours, nearness = _flat(second)
        valid = np.flatnonzero((nearness > 0) & (self._first[1] > 0))[::7]
        steps = np.abs(np.column_stack([colours - self._first[0], nearness - self._first[1]])[valid])
        steps[:, 3] /= nearness[valid]
        flicker = 16 * np.quantile(steps, 0.25, axis=0) if len(valid) else np.zeros(4)
        self._colour_step = float(np.clip(flicker[:3].max(), COLOUR_THRESHOLD, 2 * COLOUR_THRESHOLD))
        self._ratio = 1 + min(max(flicker[3], 0.7 / cameras.intrinsics[:, 0, 0].min()), 0.02)

    @property
    def background(self) -> Floats:
        """(pixels, 3): the colour of the farthest thing that each has shown."""
        return self._far_colours

    def departures(self, view: View, pixels: Ints | slice = slice(None)) -> tuple[Bools, Bools]:
        """Whether what these pixels first showed is gone: surely, for they now see past it; or probably, by colour."""
        colours, nearness = _flat(view, pixels)
        first_colours, first_nearness = (values[pixels] for values in self._first)
        is_covered = nearness > first_nearness * self._ratio
        return nearness * self._ratio < first_nearness, self._differ(colours, first_colours) & ~is_covered

    def advance(self, view: View) -> tuple[Ints, Bools]:
        """The pixels that may show something moving, and whether each stands before a known background."""
        colours, nearness = _flat(view)
        is_ahead = nearness > self._far_nearness * self._ratio
        is_new = self._differ(colours, self._last[0]) | (nearness > self._last[1] * self._ratio)
        revealed = np.flatnonzero(nearness * self._ratio < self._far_nearness)
        self._far_colours[revealed], self._far_nearness[revealed] = colours[revealed], nearness[revealed]
        self._last = colours, nearness
        pixels = np.flatnonzero((is_ahead | is_new) & (nearness > 0))
        return pixels, is_ahead[pixels]

    def _differ(self, colours: Floats, others: Floats) -> Bools:
        red, green, blue = (np.abs(colours - others) > self._colour_step).T
        differs: Bools = red | green | blue
        return differs


def _flat(view: View, pixels: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
    return view.colours.reshape(-1, 3)[pixels], 1 / view.depths.ravel()[pixels]
