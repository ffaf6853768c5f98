"""How a body vibrates about its rest shape. That sets a preset's modulus, the damping, and how hard contacts are."""

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Floats
from ...core.kernels import Kernel
from .settings import SoftSettings
from .tuning import BALL_EIGENVALUE, ROLLING_DRAG, SLENDER_EXPONENT

_EARTH_GRAVITY = 9.81
_turn_blocks, _spare_rigid_motion = Kernel(__file__, "turn_blocks"), Kernel(__file__, "spare_rigid_motion")


class Vibration:
    """Everything is per unit of mass, on the free coordinates."""

    def __init__(self, at_rest: Tensor, settings: SoftSettings, size: float, is_pinned: bool) -> None:
        """`at_rest` is the elastic Hessian for a shear modulus of 1."""
        material, self._is_pinned = settings.material, is_pinned
        squares, modes = torch.linalg.eigh(at_rest)
        slowest = float(squares[0 if is_pinned else 6 :][:4].clamp_min(1e-300).log().mean().exp())
        compact = BALL_EIGENVALUE / (material.density * size**2)
        if material.sag:
            modulus = _EARTH_GRAVITY / (material.sag * size * compact * (slowest / compact) ** SLENDER_EXPONENT)
        else:
            modulus = settings.young / (2 + 2 * settings.poisson)
        self.shear_modulus: float = modulus / settings.softness
        self._squares = self.shear_modulus * squares.abs().numpy()
        self._modes = np.ascontiguousarray(modes.numpy(), np.float32)
        self.highest_frequency: float = float(self._squares[-1]) ** 0.5

        # Rayleigh's damping, capped: the modes turn with the whole body, and a slender one's parts turn by themselves.
        ratio, most = material.damping_ratio * settings.damping, 1.5 + 14 * min(slowest / compact, 1.0) ** 0.5
        rates = (ratio * (1 + (squares / slowest).clamp_min(1.0))).clamp_max(most + 4 * ratio)
        self._damping = np.ascontiguousarray(
            (modes * (rates * (self.shear_modulus * slowest) ** 0.5) @ modes.T).numpy()
        )
        self._compliance: tuple[float, Tensor] | None = None  # the latest, with its rate
        self._rolling_drag = ROLLING_DRAG * min(settings.damping, 4.0) / size**0.5

    def compliance(self, rate: float) -> Tensor:
        """(free, free): how far it gives to a force within an implicit step, as a mean over directions."""
        if not self._compliance or abs(self._compliance[0] - rate) > 1e-9 * rate:
            shares = ((3 * (rate**2 + self._squares)) ** -0.5).astype(np.float32)
            giving = torch.from_numpy((self._modes * shares).reshape(len(shares) // 3, -1))
            self._compliance = rate, giving @ giving.T
        return self._compliance[1]

    def damping(self, coordinates: Floats, rest: Floats, is_touching: bool) -> Floats:
        """(3 free, 3 free). It spares a free body's travel, and its spin until it touches something."""
        arms, damping = coordinates[-3:] if self._is_pinned else coordinates[1:], np.empty_like(self._damping)
        left, _, right = np.linalg.svd(arms.T @ rest[-len(arms) :])
        _turn_blocks(self._damping, left @ right, damping)
        if not self._is_pinned:
            _spare_rigid_motion(coordinates, self._rolling_drag * is_touching, damping)
        return damping
