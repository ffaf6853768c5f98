"""Dents as a few shape keys with values from 0 to 1, which many clips can share.

Dents are one-signed, so principal components would each need an opposite for a game engine. Semi-nonnegative matrix
factorisation needs none. Keys are added one at a time, each where most is missing, and all are then fitted together.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core.arrays import Bools, Floats
from ..core.progress import Job, Progress, span
from .field import Dents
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
        for frames in dents.batches():
            wanted = _flat(dents.offsets(dents.checks, frames))
            values[frames, ~is_tuck] = some = _fit_values(keys, wanted, 1.0)
            misses = _misses(wanted, some @ keys, float(dents.size))
            missed, count = missed + float(misses.sum()), count + len(misses)
        return values, (missed / max(count, 1)) ** 0.5


def find_dent_keys(load: Callable[[int], Dents], count: int, reusable: Floats, most: int) -> Job[DentKeys]:
    """For `count` clips of one character, which has the (R, V, 3) dent keys `reusable` already."""
    parts, tuck = [], np.zeros(reusable.shape[1:], np.float32)
    for index in range(count):
        yield Progress(0.1 * index / count, _STAGE)
        dents = load(index)
        parts.append(_flat(dents.offsets(dents.checks, _sample(dents, count))))
        is_deeper = np.square(dents.tuck).sum(1) > np.square(tuck).sum(1)
        tuck[is_deeper] = dents.tuck[is_deeper]
    tucks, old = tuck[None][: int(tuck.any() and most > 0)], _flat(reusable[:, dents.checks])
    factorising = _factorise(np.concatenate(parts), old, most - len(tucks), float(dents.size))
    old_values, values = np.split((yield from span(factorising, 0.1, 0.9)), [len(old)], 1)

    # The keys that go with those values, at every vertex.
    values = values[:, values.any(0)]
    mixes = linalg.pinv(values / values.max(0, initial=0.0)).astype(np.float32)
    offsets = -np.tensordot(mixes @ old_values, reusable, 1)
    for index, weights in enumerate(np.split(mixes, np.cumsum([len(part) for part in parts])[:-1], 1)):
        yield Progress(0.9 + 0.1 * index / count, _STAGE)
        offsets += (dents := load(index)).mixed(_sample(dents, count), weights)
    offsets = np.concatenate([offsets, tucks]).astype(np.float32)
    return DentKeys(offsets, np.arange(len(offsets)) >= len(mixes))


def _sample(dents: Dents, clips: int) -> slice:
    return slice(None, None, -(-len(dents.field) * clips // _MOST_FRAMES))


def _factorise(wanted: Floats, old: Floats, most: int, size: float) -> Job[Floats]:
    """(F, R + K) values for (F, D) offsets: of the (R, D) old keys, and of as many new ones as it takes."""
    values, keys = _fit_values(old, wanted, 1.0), old
    while len(keys) - len(old) < most:
        yield Progress((len(keys) - len(old)) / most, _STAGE)
        misses = _misses(wanted, played := values @ keys, size)
        if not len(misses) or misses.mean() < (KEY_TOLERANCE * size) ** 2:
            break
        key, track = _next_key(wanted - played)
        values, keys = _alternate(wanted, np.column_stack([values, track]), np.vstack([keys, key]), len(old), _SWEEPS)
    return _alternate(wanted, values, keys, len(old), _FINAL_SWEEPS)[0]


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
