"""One implicit step of the bodies that touch one another, solved together."""

from itertools import accumulate

import torch
from torch import Tensor

from ..elastic.stepping import minimise
from .body import Body, Inertia
from .collisions import Touch
from .contact import Contacts
from .elasticity import Strain

_TOLERANCE = 0.02  # of the smallest body's size, a second


class Island:
    """The incremental potential, over the (K, 3) changes of all its bodies' free coordinates."""

    def __init__(self, inertias: dict[Body, Inertia], touches: list[Touch]) -> None:
        self._inertias, self._touches = inertias, touches
        stops = accumulate(body.free for body in inertias)
        self._columns = {body: slice(stop - body.free, stop) for body, stop in zip(inertias, stops, strict=True)}
        self._contacts = Contacts(touches, inertias, self._columns) if touches else None
        self._latest: tuple[Tensor, Tensor, dict[Body, tuple[Tensor, Strain, Tensor]]] | None = None
        self._is_buckling = False

    def solve(self) -> tuple[dict[Body, Tensor], set[Body], bool]:
        """Each body's new coordinates, those that end up touching something, and whether it converged."""
        seconds = next(iter(self._inertias.values())).step.seconds
        tolerance = _TOLERANCE * seconds * min(body.size for body in self._inertias)
        change, converged = minimise(self, torch.cat([each.guess for each in self._inertias.values()]), tolerance)
        touching: set[Body] = set()
        if contacts := self._contacts:
            for _ in range(2):
                if not contacts.stiffen(change):
                    break
                change, converged = minimise(self, change, tolerance)
            are_touching = zip(self._touches, contacts.touching(change), strict=True)
            touching = {body for touch, does in are_touching if does for body in touch.rows}
        return {body: state[0] for body, state in self._evaluate(change)[1].items()}, touching, converged

    def energy(self, position: Tensor) -> float:
        return float(self._evaluate(position)[0] + (self._contacts.energy(position) if self._contacts else 0.0))

    def descend(self, position: Tensor) -> tuple[float, Tensor, Tensor]:
        energy, states = self._evaluate(position)
        gradient, count = torch.empty_like(position), len(position)
        for body, (_, strain, inertial) in states.items():
            elastic = body.elasticity.gradient(strain)
            gradient[self._columns[body]] = inertial.view(-1, 3).add(elastic, alpha=body.shear_modulus)
        of_contacts = position.new_zeros(3 * count, 3 * count)
        if self._contacts:
            energy = energy + self._contacts.add_to(position, gradient, of_contacts.view(count, 3, count, 3))
        return (
            float(energy),
            gradient,
            -torch.cholesky_solve(gradient.view(-1, 1), self._factorise(of_contacts, states)).view(-1, 3),
        )

    def _factorise(self, of_contacts: Tensor, states: dict[Body, tuple[Tensor, Strain, Tensor]]) -> Tensor:
        """The true Hessian where it is definite; else one that is made so, with more inertia if even that fails."""
        for extra in (0.0, 0.0, *(4.0**power for power in range(16))):
            hessian = of_contacts.clone()
            for body, (coordinates, strain, _) in states.items():
                span = slice(3 * self._columns[body].start, 3 * self._columns[body].stop)
                hessian[span, span].add_(self._inertias[body].matrix, alpha=1 + extra)
                hessian[span, span] += body.hessian(coordinates, strain, definite=self._is_buckling)
            factor, failed = torch.linalg.cholesky_ex(hessian)
            if not failed:
                break
            self._is_buckling = True
        return factor

    def _evaluate(self, change: Tensor) -> tuple[Tensor, dict[Body, tuple[Tensor, Strain, Tensor]]]:
        """The energy without contact, and each body's coordinates, strain and inertial gradient."""
        if self._latest is None or self._latest[0] is not change:
            energy, states = change.new_zeros(()), {}
            for body, inertia in self._inertias.items():
                own, coordinates = change[self._columns[body]], inertia.start.clone()
                coordinates[: body.free] += own
                strain, inertial = body.elasticity.strain(coordinates), inertia.matrix @ own.flatten() - inertia.pull
                energy += own.flatten() @ (inertial - inertia.pull) / 2 + body.shear_modulus * strain.energy
                states[body] = coordinates, strain, inertial
            self._latest = change, energy, states
        return self._latest[1:]
