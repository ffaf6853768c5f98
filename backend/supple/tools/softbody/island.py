"""One implicit step of the bodies that touch one another, solved together."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...core.linalg.blocks import solve_blocks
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


class Solution(NamedTuple):
    coordinates: dict[Body, Tensor]
    touching: set[Body]  # those that end up borne by something
    converged: bool
    iterations: int


class _State(NamedTuple):
    coordinates: Tensor
    strain: Strain
    inertial: Tensor  # the gradient of its `Inertia`


class Island:
    """The incremental potential, over the (K, 3) changes of all its bodies' free coordinates."""

    def __init__(self, inertias: dict[Body, Inertia], touches: list[ContactSet], firmness: dict[Kind, float]) -> None:
        """`firmness` multiplies the barrier between some bodies. It is adapted here, and kept from step to step."""
        self._inertias, self._touches, self._firmness = inertias, touches, firmness
        self._sizes = [body.free for body in inertias]
        self._contacts = self._make_contacts() if touches else None
        self._latest: tuple[Tensor, Tensor, dict[Body, _State]] | None = None
        self._is_buckling, self._iterations = False, 0

    def solve(self) -> Solution:
        tolerance = TOLERANCE**2 * min(body.mass * body.size**2 for body in self._inertias)
        energy = sum(body.mass * float(body.history.velocity.square().sum()) for body in self._inertias)
        tolerance += RELATIVE_TOLERANCE**2 * energy * (1.0 if self._contacts else 0.1)
        change, touching = torch.cat([each.guess for each in self._inertias.values()]), set[Body]()
        for _ in range(MOST_ATTEMPTS):
            change, converged = minimise(self, change, tolerance)
            gaps = self._contacts.least_gaps(change) if self._contacts else []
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
        ends = {body: state.coordinates for body, state in self._evaluate(change)[1].items()}
        return Solution(ends, touching, converged, self._iterations)

    def energy(self, position: Tensor) -> float:
        return float(self._evaluate(position)[0] + (self._contacts.energy(position) if self._contacts else 0.0))

    def descend(self, position: Tensor) -> tuple[float, Tensor, Tensor]:
        states, self._iterations = self._evaluate(position)[1], self._iterations + 1
        gradients = [
            inertial.view(-1, 3).add(body.elasticity.gradient(strain), alpha=body.shear_modulus)
            for body, (_, strain, inertial) in states.items()
        ]
        of_contacts = self._contacts.linearise(position, gradients) if self._contacts else {}
        slack = 1.0 if self._iterations == 1 else HESSIAN_SLACK
        # The true Hessian where it is definite; else one that is made so, with more inertia if even that fails.
        for extra in (0.0, 0.0, *(4.0**power for power in range(16))):
            blocks = dict(of_contacts)
            for number, (body, (_, strain, _)) in enumerate(states.items()):
                hessian = body.hessian(strain, definite=self._is_buckling, slack=slack)
                hessian = hessian.add(self._inertias[body].matrix, alpha=1 + extra)
                blocks[number, number] = hessian.add_(blocks[number, number]) if (number, number) in blocks else hessian
            if steps := solve_blocks(blocks, gradients):
                return self.energy(position), torch.cat(gradients), -torch.cat(steps)
            self._is_buckling = True
        return self.energy(position), torch.cat(gradients), torch.full_like(position, torch.nan)

    def moved(self, position: Tensor, step: Tensor) -> Tensor:
        parts = zip(self._inertias.items(), position.split(self._sizes), step.split(self._sizes), strict=True)
        return position + torch.cat([body.turned(each.start[: body.free] + at, by) for (body, each), at, by in parts])

    def _make_contacts(self) -> Contacts:
        firmness = [self._firmness.setdefault(touch.kind, 1.0) for touch in self._touches]
        return Contacts(self._touches, self._inertias, firmness)

    def _evaluate(self, change: Tensor) -> tuple[Tensor, dict[Body, _State]]:
        """The energy without contact, and each body's state."""
        if self._latest is None or self._latest[0] is not change:
            energy, states = change.new_zeros(()), {}
            for (body, inertia), own in zip(self._inertias.items(), change.split(self._sizes), strict=True):
                coordinates = inertia.start.clone()
                coordinates[: body.free] += own
                strain, inertial = body.elasticity.strain(coordinates), inertia.matrix @ own.flatten() - inertia.pull
                energy += own.flatten() @ (inertial - inertia.pull) / 2 + body.shear_modulus * strain.energy
                states[body] = _State(coordinates, strain, inertial)
            self._latest = change, energy, states
        return self._latest[1:]
