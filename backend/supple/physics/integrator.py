"""Implicit time stepping of a modal body."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.kernels import Kernel
from .barrier import barrier, barrier_response
from .modal import ModalBody
from .stepping import minimise

_TOLERANCE = 2e-3  # of the displacement
_MOST_EVALUATIONS = 40
_CONTACT_STIFFNESS = 0.5  # of one contact, against the body's own at that place
_advance = Kernel(__file__, "advance")


@dataclass(frozen=True)
class Pressure:
    """n contacts over a stretch of time. Their gaps, in widths of the barrier, grow by `rows @ coordinates`."""

    rows: Tensor  # (n, R)
    first_gaps: Tensor  # (n,)
    last_gaps: Tensor  # (n,)
    most_force: float  # of any one, per unit of the body's stiffness scale: beyond that it lets the body through


class Integrator:
    """Each step of BDF2 minimises the incremental potential by a quasi-Newton method with a line search.

    Its Hessian is that of the body at rest, which is diagonal in modal coordinates until something touches it.
    """

    def __init__(
        self, body: ModalBody, stiffness_scale: float, damping: Tensor, step: float, position: Tensor | None = None
    ) -> None:
        """`damping` is (R,), per second; `step` is in seconds. It starts still, at rest or in some `position`."""
        self._body, self._stiffness_scale = body, stiffness_scale
        self._rate = 1.5 / step
        self._drag = self._rate * (self._rate + damping)
        self._hessian = self._drag + stiffness_scale * torch.from_numpy(body.stiffnesses)
        self._now, self._before = damping.new_zeros(2, 3, len(damping))  # position, velocity, and force beyond linear
        self._now[0] = self._before[0] = 0.0 if position is None else position
        self.unconverged_steps = 0
        stepper = body, stiffness_scale, self._rate, self._drag.numpy(), self._hessian.numpy()
        self._advance = _advance.given(*stepper, _TOLERANCE, _MOST_EVALUATIONS)

    @property
    def position(self) -> Tensor:
        return self._now[0].clone()

    def advance(self, loads: Tensor, pressure: Pressure | None = None) -> None:
        """Take a step under each of (S, R) loads, which act at the steps' ends. The pressure spans them all."""
        if pressure:
            for step, load in enumerate(loads, 1):
                self._press(load, pressure, step / len(loads))
            return
        self.unconverged_steps += self._advance(loads.numpy(), self._now.numpy(), self._before.numpy())

    def _press(self, load: Tensor, pressure: Pressure, share: float) -> None:
        coasting, drifting, _ = self._before.lerp(self._now, 4 / 3)
        pull = load + self._drag * coasting + self._rate * drifting
        gaps = pressure.first_gaps.lerp(pressure.last_gaps, share)
        pressed = _Pressed(self._body, self._stiffness_scale, self._hessian, pull, pressure.rows, gaps)
        pressed.limit_forces(self._stiffness_scale * pressure.most_force, coasting)
        tolerance = _TOLERANCE**2 * float(pull @ (pull / self._hessian)) + 0.01 * pressed.least_energy
        position, converged = minimise(pressed, coasting, tolerance)
        force = self._stiffness_scale * self._body.beyond_linear(position)[1]
        self._before, self._now = self._now, torch.stack([position, self._rate * (position - coasting), force])
        self.unconverged_steps += not converged


class _Pressed:
    """The potential of a step with contacts."""

    def __init__(
        self, body: ModalBody, scale: float, hessian: Tensor, pull: Tensor, rows: Tensor, gaps: Tensor
    ) -> None:
        self._body, self._scale, self._hessian = body, scale, hessian
        self._pull, self._rows, self._gaps = pull, rows, gaps
        self._stiffnesses = _CONTACT_STIFFNESS / (rows.square() @ hessian.reciprocal()).clamp_min(1e-20)
        self.least_energy = float(self._stiffnesses.min())  # that it takes to close a gap by one width

    def limit_forces(self, most: float, position: Tensor) -> None:
        """Soften the contacts that would push harder than this where the step starts."""
        forces, _ = barrier_response(self._gaps.addmv(self._rows, position))
        self._stiffnesses = self._stiffnesses.minimum(most / forces.clamp_min(1.0))

    def energy(self, position: Tensor) -> float:
        return self._terms(position)[0]

    def descend(self, position: Tensor) -> tuple[float, Tensor, Tensor]:
        energy, gradient, gaps = self._terms(position)
        forces, stiffnesses = (self._stiffnesses * part for part in barrier_response(gaps))
        gradient, rows = gradient - forces @ self._rows, self._rows[gaps < 1]
        hessian = self._hessian.diag().addmm(rows.T * stiffnesses[gaps < 1], rows)
        return energy, gradient, -torch.cholesky_solve(gradient[:, None], torch.linalg.cholesky_ex(hessian).L)[:, 0]

    def moved(self, position: Tensor, step: Tensor) -> Tensor:
        return position + step

    def _terms(self, position: Tensor) -> tuple[float, Tensor, Tensor]:
        beyond, force = self._body.beyond_linear(position)
        restoring, gaps = self._hessian * position, self._gaps.addmv(self._rows, position)
        energy = position @ (restoring / 2 - self._pull) + self._scale * beyond + self._stiffnesses @ barrier(gaps)
        return float(energy), restoring - self._pull + self._scale * force, gaps
