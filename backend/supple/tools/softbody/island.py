"""One implicit step of the bodies that touch one another, solved together."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.linalg.blocks import Blocks, solve_blocks
from ...physics.stepping import minimise
from .body import Body, Inertia
from .collisions import ContactSet, Kind
from .contact import Contacts
from .elasticity import Strain
from .tuning import (
    HESSIAN_SLACK,
    MOST_ATTEMPTS,
    MOST_FIRMNESS,
    MOST_OWN_FIRMNESS,
    RELATIVE_TOLERANCE,
    RETRY_GAP,
    TOLERANCE,
)

# The true Hessian is tried first; then one that is made definite, with more inertia if even that fails.
_EXTRA_INERTIAS = (0.0, 0.0, *(4.0**power for power in range(16)))


class Solution(NamedTuple):
    coordinates: dict[Body, Floats]
    touching: set[Body]  # those that end up borne by something
    converged: bool
    iterations: int


class Island:
    """The incremental potential, over the (K, 3) changes of all its bodies' free coordinates."""

    def __init__(self, inertias: dict[Body, Inertia], touches: list[ContactSet], firmness: dict[Kind, float]) -> None:
        """`firmness` multiplies the barrier between some bodies. It is adapted here, and kept from step to step."""
        self._inertias, self._touches, self._firmness = inertias, touches, firmness
        parts = (slice(*ends) for ends in pairwise([0, *accumulate(body.free for body in inertias)]))
        self._members = list(zip(inertias, inertias.values(), parts, strict=True))
        self._contacts = self._make_contacts()
        self._latest: tuple[Floats, list[Strain]] | None = None
        self._is_buckling, self._iterations = False, 0

    def solve(self) -> Solution:
        tolerance = TOLERANCE**2 * min(body.mass * body.size**2 for body in self._inertias)
        energy = sum(body.mass * float(np.square(body.history.velocity).sum()) for body in self._inertias)
        tolerance += RELATIVE_TOLERANCE**2 * energy * (1.0 if self._contacts else 0.1)
        change, touching = np.concatenate([each.guess for each in self._inertias.values()]), set[Body]()
        for _ in range(MOST_ATTEMPTS):
            change, converged = minimise(self, change, tolerance)
            gaps = [contacts.least_gap(change) for contacts in self._contacts]
            for touch, gap in zip(self._touches, gaps, strict=True):
                borne = {body for body in touch.rows if body.subspace.is_pinned or not touch.is_own}
                touching |= borne if gap < 1 else set()
                # It only softens while it carries little, for every change of a loaded spring would shake the body.
                factor = 6.0 if gap < RETRY_GAP else 2.0 if gap < 0.1 else 0.8 if gap > 0.9 else 1.0
                most = MOST_OWN_FIRMNESS if touch.is_own else MOST_FIRMNESS
                self._firmness[touch.kind] = min(max(factor * self._firmness[touch.kind], 1.0), most)
            if min(gaps, default=1.0) > RETRY_GAP:
                break
            self._contacts = self._make_contacts()
        ends = {body: inertia.reached(change[part]) for body, inertia, part in self._members}
        return Solution(ends, touching, converged, self._iterations)

    def energy(self, position: Floats) -> float:
        own = sum(strain.energy for strain in self._strains(position))
        return own + sum(contacts.energy(position) for contacts in self._contacts)

    def descend(self, position: Floats) -> tuple[float, Floats, Floats]:
        strains, self._iterations = self._strains(position), self._iterations + 1
        energy, gradient = sum(strain.energy for strain in strains), np.concatenate([each.pulls for each in strains])
        for contacts in self._contacts:
            energy += contacts.linearise(position, gradient)
        sides = [gradient[part] for _, _, part in self._members]
        for extra in _EXTRA_INERTIAS:
            if steps := solve_blocks(self._hessian(strains, extra), sides):
                return energy, gradient, -np.concatenate(steps)
            self._is_buckling = True
        return energy, gradient, np.full_like(position, np.nan)

    def moved(self, position: Floats, step: Floats) -> Floats:
        turned = [
            body.turned(inertia.start[: body.free] + position[part], step[part])
            for body, inertia, part in self._members
        ]
        return position + np.concatenate(turned)

    def _hessian(self, strains: list[Strain], extra_inertia: float) -> Blocks:
        blocks: Blocks = {}
        slack = 1.0 if self._iterations == 1 else HESSIAN_SLACK
        for number, (body, inertia, _) in enumerate(self._members):
            elastic = body.hessian(strains[number], definite=self._is_buckling, slack=slack)
            blocks[number, number] = elastic + inertia.matrix
            if extra_inertia:
                blocks[number, number] += extra_inertia * inertia.matrix
        for contacts in self._contacts:
            contacts.add_hessian(blocks)
        return blocks

    def _make_contacts(self) -> list[Contacts]:
        return [Contacts(touch, self._inertias, self._firmness.setdefault(touch.kind, 1.0)) for touch in self._touches]

    def _strains(self, change: Floats) -> list[Strain]:
        """With inertia. They are kept, for the line search ends where the next iteration begins."""
        if self._latest is None or self._latest[0] is not change:
            self._latest = change, [body.potential(inertia, change[part]) for body, inertia, part in self._members]
        return self._latest[1]
