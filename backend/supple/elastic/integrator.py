"""Implicit time stepping of a modal body."""

import torch
from torch import Tensor

from .modal import ModalBody

_TOLERANCE = 2e-3  # of the displacement
_MOST_EVALUATIONS = 40


class Integrator:
    """BDF2, which damps far less than backward Euler, so that the damping seen is the damping asked for.

    Each step minimises the incremental potential by a quasi-Newton method with a line search. Its Hessian is that of
    the body at rest, which is diagonal in modal coordinates.
    """

    def __init__(self, body: ModalBody, stiffness_scale: float, damping: Tensor, step: float) -> None:
        """`damping` is (R,), per second; `step` is in seconds."""
        self._body, self._stiffness_scale = body, stiffness_scale
        self._rate = 1.5 / step
        self._drag = self._rate * (self._rate + damping)
        self._hessian = self._drag + stiffness_scale * body.stiffnesses
        self._positions = self._velocities = self._forces = (torch.zeros_like(damping),) * 2  # previous, current
        self.unconverged_steps = 0

    @property
    def position(self) -> Tensor:
        return self._positions[1]

    def advance(self, load: Tensor) -> None:
        """Take one step, under the (R,) load at its end."""
        coasting, drifting = torch.lerp(*self._positions, 4 / 3), torch.lerp(*self._velocities, 4 / 3)
        position, force = self._minimise(load + self._drag * coasting + self._rate * drifting)
        self._positions = self._positions[1], position
        self._velocities = self._velocities[1], self._rate * (position - coasting)
        self._forces = self._forces[1], force

    def _minimise(self, pull: Tensor) -> tuple[Tensor, Tensor]:
        """Minimise q·Hq/2 - pull·q + the energy beyond linear; returns q and that energy's gradient."""
        best = trial = (pull - torch.lerp(*self._forces, 2.0)) / self._hessian
        lowest, best_force = torch.inf, self._forces[1]
        for _ in range(_MOST_EVALUATIONS):
            energy, force = self._body.beyond_linear(trial)
            force *= self._stiffness_scale
            restoring = self._hessian * trial
            residual = pull - restoring - force
            correction = residual / self._hessian
            measures = [
                trial @ (restoring / 2 - pull) + self._stiffness_scale * energy,
                residual @ correction,
                trial @ restoring,
            ]
            potential, error, size = torch.stack(measures).tolist()
            if error <= _TOLERANCE**2 * size:
                return trial + correction, force
            if potential < lowest:
                best, best_force, lowest, trial = trial, force, potential, trial + correction
            else:
                trial = (best + trial) / 2
        self.unconverged_steps += 1
        return (best, best_force) if lowest < torch.inf else (self.position, self._forces[1])
