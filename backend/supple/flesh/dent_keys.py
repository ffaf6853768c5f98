"""Dents as a few shape keys with values from 0 to 1, which many clips can share.

Dents are one-signed, so principal components would each need an opposite for a game engine. Semi-nonnegative matrix
factorisation needs none. Keys are added one at a time, each where most is missing, and all are then fitted together.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core.arrays import Bools, Floats
from ..core.kernels import Kernel
from ..core.linalg.long_rows import mixed_rows, row_products
from ..core.progress import Job, Progress, span
from .field import Dents
from .tuning import KEY_TOLERANCE, VISIBLE

_MOST_FRAMES = 1200  # of all clips together, that keys are learned from
_SWEEPS, _FINAL_SWEEPS = 4, 60
_SETTLED = 1e-5  # a change of a key's value
_NEGLIGIBLE = 1e-7  # of the energy along the main direction: the rounding of single precision
_NEARLY = 1.5  # times the squared tolerance, from where on what the keys miss is measured
_STAGE = "Making the dents' shape keys"
_descend_values, _sum_misses = Kernel(__file__, "descend"), Kernel(__file__, "sum_misses")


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
            squares, places = _misses(wanted, some @ keys, float(dents.size))
            missed, count = missed + squares, count + places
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
    offsets = np.zeros((len(mixes) + len(tucks), *tuck.shape), np.float32)
    offsets[len(mixes) :] = tucks
    if len(reusable):
        offsets[: len(mixes)] -= mixed_rows(mixes @ old_values, reusable)
    for index, weights in enumerate(np.split(mixes, np.cumsum([len(part) for part in parts])[:-1], 1)):
        yield Progress(0.9 + 0.1 * index / count, _STAGE)
        (dents := load(index)).add_mixed(_sample(dents, count), weights, offsets)
    return DentKeys(offsets, np.arange(len(offsets)) >= len(mixes))


def _sample(dents: Dents, clips: int) -> slice:
    return slice(None, None, -(-len(dents.field) * clips // _MOST_FRAMES))


def _factorise(wanted: Floats, old: Floats, most: int, size: float) -> Job[Floats]:
    """(F, R + K) values for (F, D) offsets: of the (R, D) old keys, and of as many new ones as it takes."""
    # New keys are sums of the frames and the old keys, so they are sought in the few directions that those span.
    axes = _spanning_axes(np.concatenate([wanted, old]))
    reduced, keys = wanted @ axes.T, old @ axes.T
    values, tolerance, share = _fit_values(keys, reduced, 1.0), (KEY_TOLERANCE * size) ** 2, 0.0
    while len(keys) - len(old) < most:
        yield Progress((len(keys) - len(old)) / most, _STAGE)
        residual: Floats = reduced - values @ keys
        energy = float(np.square(residual).sum())
        # What is missed within the dents is dear to measure, but stays much the same share of all that is missed.
        if share * energy < _NEARLY * tolerance:
            missed, count = _misses(wanted, values @ (keys @ axes), size)
            if not energy or missed <= tolerance * count:
                break
            share = missed / count / energy
        key, track = _next_key(residual)
        values, keys = _alternate(reduced, np.column_stack([values, track]), np.vstack([keys, key]), len(old), _SWEEPS)
    return _alternate(reduced, values, keys, len(old), _FINAL_SWEEPS)[0]


def _spanning_axes(rows: Floats) -> Floats:
    """(r, D) orthonormal."""
    energies, mixes = np.linalg.eigh(row_products(rows, rows))
    kept = energies > _NEGLIGIBLE * energies[-1]
    return mixed_rows((mixes[:, kept] / np.sqrt(energies[kept])).T, rows)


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
        inverse = np.linalg.inv(gram + 1e-4 * np.eye(len(gram))).astype(np.float32)
        keys = np.vstack([keys[:fixed], inverse @ pulls])
        values = _descend(keys @ keys.T, wanted @ keys.T, values, np.inf, 3)
    return values, keys


def _fit_values(keys: Floats, wanted: Floats, highest: float) -> Floats:
    """(F, K) from 0 to `highest`, by least squares."""
    return _descend(keys @ keys.T, wanted @ keys.T, np.zeros((len(wanted), len(keys)), np.float32), highest, 200)


def _descend(gram: Floats, pulls: Floats, values: Floats, highest: float, sweeps: int) -> Floats:
    tracks = np.array(values.T, np.float32, order="C")
    _descend_values(gram, pulls.T, tracks, highest, sweeps, _SETTLED)
    return tracks.T


def _misses(wanted: Floats, played: Floats, size: float) -> tuple[float, int]:
    """The sum of the squared distances at the places and times that are dented, and their number."""
    missed, count = _sum_misses(wanted.reshape(-1, 3), played.reshape(-1, 3), VISIBLE * size)
    return missed, count


def _flat(offsets: Floats) -> Floats:
    return offsets.reshape(len(offsets), 3 * offsets.shape[1])
