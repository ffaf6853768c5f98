"""The barrier and Coulomb friction of a step's contacts, as a function of the bodies' changes."""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch

from ...core.arrays import Floats
from ...core.kernels import Kernel
from ...core.linalg.blocks import Blocks
from ...physics.barrier import KNEE, barrier_response
from ...physics.stepping import Step
from .body import Body, Inertia
from .collisions import ContactSet
from .tuning import CONTACT_STIFFNESS, CREEP_SPEED, EASING_SPEED, LOAD_UPDATES, MOST_PRESSURE, SHARING_CONTACTS

_add_parting = Kernel(__file__, "add_parting")
_ON_A_TABLE = [Kernel(__file__, name) for name in ("load", "energy", "least_gap", "linearise", "add_springs")]


class _Side(NamedTuple):
    rows: Floats  # (n, free)
    start: int


class _Table(NamedTuple):
    first: _Side
    second: _Side
    known: Floats
    normals: Floats
    gaps: Floats
    friction: Floats
    scales: Floats
    loads: Floats
    sliding: Floats
    parted: Floats
    springs: Floats
    creep: float
    knee: float


class Contacts:
    """One set of them. Lengths are in margins, the width of their barrier.

    A change or a gradient is that of a whole island: the free coordinates of the bodies in `inertias`, in their order.
    """

    def __init__(self, touch: ContactSet, inertias: dict[Body, Inertia], firmness: float) -> None:
        """`firmness` multiplies the barrier."""
        margin, count = min(body.skin.margin for body in touch.rows), len(touch.gaps)
        step, known = next(iter(inertias.values())).step, -touch.moved / margin
        guessed, compliances, sides, start = np.zeros((count, 3)), np.zeros(count), [], 0
        self._numbers = [number for number, body in enumerate(inertias) if body in touch.rows]
        for body, inertia in inertias.items():
            if body in touch.rows:
                sides.append(_Side(rows := touch.rows[body][:, : body.free] / margin, start))
                _add_parting(rows, inertia.guess, guessed)
                compliances += body.compliances(rows, step.rate)
                if body.subspace.is_pinned:
                    known += touch.rows[body] @ (inertia.start - body.coordinates) / margin
            start += body.free
        gaps, friction, scales = _barriers(touch, step, margin, guessed + known, compliances, firmness)

        first, second, *_ = *sides, _Side(np.empty((count, 0)), 0)
        state = np.empty(count), np.zeros((count, 3)), np.empty((count, 3)), np.empty((count, 3, 3))
        creep = CREEP_SPEED * step.seconds
        self._table = _Table(first, second, known, touch.normals, gaps, friction, scales, *state, creep, KNEE)
        kernels = Kernel.all_given(_ON_A_TABLE, self._table)
        load, self._energy, self._least_gap, self._linearise, self._add_springs = kernels
        load()
        self._linearisations, self._presses = 0, False

    def energy(self, change: Floats) -> float:
        return float(self._energy(change))

    def least_gap(self, change: Floats) -> float:
        return float(self._least_gap(change))

    def linearise(self, change: Floats, gradient: Floats) -> float:
        """Update friction, add to the gradient, and return the energy."""
        done, self._linearisations = self._linearisations, self._linearisations + 1
        energy, self._presses = self._linearise(change, done == 0, 0 < done < LOAD_UPDATES, gradient)
        return float(energy)

    def add_hessian(self, blocks: Blocks) -> None:
        """As they were last linearised. Blocks are made only between bodies that press on each other."""
        if not self._presses:
            return
        for column, row in combinations_with_replacement(range(len(self._numbers)), 2):
            place, sides = (self._numbers[row], self._numbers[column]), (self._table.first, self._table.second)
            if place not in blocks:
                blocks[place] = np.zeros((3 * sides[row].rows.shape[1], 3 * sides[column].rows.shape[1]))
            self._add_springs(row, column, blocks[place])


def _barriers(
    touch: ContactSet, step: Step, margin: float, guessed: Floats, compliances: Floats, firmness: float
) -> tuple[Floats, Floats, Floats]:
    """The (n,) gaps, friction and scales of contacts whose sides are `guessed` to part by (n, 3) in the step."""
    found, closing = touch.gaps / margin, np.minimum(np.einsum("ni,ni->n", guessed, touch.normals), 0.0)
    # An overlap is undone slowly beside the motion that there is, and without friction, or it would throw.
    lowest = 1 - EASING_SPEED * step.seconds - 0.3 * np.abs(guessed).max()
    gaps = np.maximum(found, np.minimum(lowest, lowest * (-found / 2).clip(0.0, 1.0)))
    friction = math.prod(body.given.settings.friction for body in touch.rows) ** (1 / len(touch.rows)) * (found > -1)
    least = 0.1 / (sum(body.mass for body in touch.rows) * (step.rate * margin) ** 2)  # for a place that is pinned
    sharing = max((3 - gaps - closing).clip(0.0, 2.0).sum() / 2 / SHARING_CONTACTS, 1.0)
    scales = firmness * CONTACT_STIFFNESS / sharing / np.maximum(compliances, least)
    if not touch.is_own and all(body.subspace.is_pinned for body in touch.rows):
        most = MOST_PRESSURE * min(body.shear_modulus * body.skin.probes.spacing**2 for body in touch.rows) * margin
        forces, _ = barrier_response(torch.from_numpy(gaps + closing))
        scales = np.minimum(scales, most / forces.numpy().clip(1.0))
    return gaps, friction, scales
