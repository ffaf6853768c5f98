"""Dents as a few shape keys with values from 0 to 1, which many clips can share.

Dents are local and one-signed. So the skin is cut into regions that are pressed at different times, and each gets keys
of its own, by semi-nonnegative matrix factorisation. A key then moves only the place that it is named for.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core.arrays import Bools, Floats
from ..core.progress import Job, Progress
from .dents import Dents
from .tuning import KEY_TOLERANCE, VISIBLE

_MOST_FRAMES = 1200  # of all clips together, that keys are learned from
_SWEEPS, _FINAL_SWEEPS = 4, 60
_STAGE = "Making the dents' shape keys"


@dataclass(frozen=True)
class DentKeys:
    offsets: Floats  # (K, V, 3), rest space
    is_tuck: Bools  # (K,) held at 1

    def fit(self, dents: Dents, reusable: Floats) -> tuple[Floats, float]:
        """(F, reused + K) values, and the RMS distance by which they miss the dents, where there are any."""
        is_tuck = np.append(np.zeros(len(reusable), bool), self.is_tuck)
        keys = _flat(np.concatenate([reusable[:, dents.checks], self.offsets[:, dents.checks]])[~is_tuck])
        values, missed, count = np.ones((len(dents.field), len(is_tuck))), 0.0, 0
        for first in range(0, len(values), _MOST_FRAMES):
            frames = slice(first, first + _MOST_FRAMES)
            wanted = _flat(dents.offsets(dents.checks, frames))
            values[frames, ~is_tuck] = some = _fit_values(keys, wanted, 1.0)
            misses = _misses(wanted, some @ keys, float(dents.size))
            missed, count = missed + float(misses.sum()), count + len(misses)
        return values, (missed / max(count, 1)) ** 0.5


def find_dent_keys(load: Callable[[int], Dents], count: int, reusable: Floats, most: int) -> Job[DentKeys]:
    """For `count` clips of one character, which has the (R, V, 3) dent keys `reusable` already."""
    fields, tuck = [], np.zeros(reusable.shape[1:], np.float32)
    for index in range(count):
        yield Progress(0.2 * index / count, _STAGE)
        dents = load(index)
        fields.append(dents.field[:: -(-len(dents.field) * count // _MOST_FRAMES)].copy())
        is_deeper = np.square(dents.tuck).sum(1) > np.square(tuck).sum(1)
        tuck[is_deeper] = dents.tuck[is_deeper]
    tucks = tuck[None][: int(tuck.any() and most > 0)]
    dents, size = Dents(**vars(dents) | {"field": np.concatenate(fields)}), float(dents.size)
    wanted, old = _flat(dents.offsets(dents.checks)), _flat(reusable[:, dents.checks])

    values, keys = _fit_values(old, wanted, 1.0), old
    while len(keys) - len(old) < most - len(tucks):
        yield Progress(0.2 + 0.7 * (len(keys) - len(old)) / most, _STAGE)
        residual = wanted - values @ keys
        misses = _misses(wanted, wanted - residual, size)
        if not len(misses) or misses.mean() < (KEY_TOLERANCE * size) ** 2:
            break
        key, track = _next_key(residual)
        values, keys = _alternate(wanted, np.column_stack([values, track]), np.vstack([keys, key]), len(old), _SWEEPS)
    values, keys = _alternate(wanted, values, keys, len(old), _FINAL_SWEEPS)

    old_values, values = np.split(values, [len(old)], 1)
    values = values[:, values.any(0)]
    mixes = linalg.pinv(values / values.max(0, initial=0.0)).astype(np.float32)
    nodal = np.tensordot(dents.field.astype(np.float32), mixes, (0, 1))
    offsets = (dents.to_vertices @ nodal.reshape(len(nodal), 3 * len(mixes))).reshape(len(tuck), 3, len(mixes))
    offsets = offsets.transpose(2, 0, 1) - np.tensordot(mixes @ old_values, reusable, 1)
    offsets = np.concatenate([offsets, tucks]).astype(np.float32)
    return DentKeys(offsets, np.arange(len(offsets)) >= len(mixes))


def _next_key(residual: Floats) -> tuple[Floats, Floats]:
    key = residual[np.square(residual).sum(1).argmax()]
    for _ in range(4):
        track = np.maximum(residual @ key, 0.0)
        track /= track.max()
        key = track @ residual / (track @ track)
    return key, track


def _alternate(wanted: Floats, values: Floats, keys: Floats, fixed: int, sweeps: int) -> tuple[Floats, Floats]:
    for _ in range(sweeps if len(keys) > fixed else 0):
        new = values[:, fixed:]
        gram = new.T.astype(np.float64) @ new
        pulls = new.T @ wanted - (new.T @ values[:, :fixed]) @ keys[:fixed]
        inverse = linalg.inv(gram + 1e-4 * np.eye(len(gram))).astype(np.float32)
        keys = np.vstack([keys[:fixed], inverse @ pulls])
        values = _descend(keys @ keys.T, wanted @ keys.T, values, np.inf, 3)
    return values, keys


def _fit_values(keys: Floats, wanted: Floats, highest: float) -> Floats:
    """(F, K) from 0 to `highest`, by least squares."""
    return _descend(keys @ keys.T, wanted @ keys.T, np.zeros((len(wanted), len(keys)), np.float32), highest, 200)


def _descend(gram: Floats, pulls: Floats, values: Floats, highest: float, sweeps: int) -> Floats:
    """Projected Gauss-Seidel, on all frames at once."""
    tracks, pulls = values.T.copy(), pulls.T.copy()
    for _ in range(sweeps):
        for key in np.flatnonzero(np.diag(gram) > 0):
            tracks[key] = (tracks[key] + (pulls[key] - gram[key] @ tracks) / gram[key, key]).clip(0.0, highest)
    return tracks.T


def _misses(wanted: Floats, played: Floats, size: float) -> Floats:
    """Squared distances, at the places and times that are dented."""
    wanted, played = wanted.reshape(-1, 3), played.reshape(-1, 3)
    is_dent = np.einsum("ni,ni->n", wanted, wanted) > (VISIBLE * size) ** 2
    squares: Floats = np.square(wanted[is_dent] - played[is_dent]).sum(1)
    return squares


def _flat(offsets: Floats) -> Floats:
    return offsets.reshape(len(offsets), 3 * offsets.shape[1])
