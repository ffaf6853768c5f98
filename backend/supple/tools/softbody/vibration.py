"""How a body vibrates about its rest shape. That sets a preset's modulus, the damping, and how hard contacts are."""

import torch
from torch import Tensor

from .settings import SoftSettings
from .tuning import BALL_EIGENVALUE, ROLLING_DRAG, SLENDER_EXPONENT

_EARTH_GRAVITY = 9.81
_EYE = torch.eye(3, dtype=torch.float64)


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
        self._squares, self._modes = self.shear_modulus * squares.abs(), modes.reshape(len(modes) // 3, 3, -1)
        self.highest_frequency: float = float(self._squares[-1]) ** 0.5

        # Rayleigh's damping, capped: the modes turn with the whole body, and a slender one's parts turn by themselves.
        ratio, most = material.damping_ratio * settings.damping, 1.5 + 14 * min(slowest / compact, 1.0) ** 0.5
        rates = (ratio * (1 + (squares / slowest).clamp_min(1.0))).clamp_max(most + 4 * ratio)
        self._damping: Tensor = modes * (rates * (self.shear_modulus * slowest) ** 0.5) @ modes.T
        self._rolling_drag = ROLLING_DRAG * min(settings.damping, 4.0) / size**0.5

    def compliance(self, rate: float) -> Tensor:
        """(free, free): how far it gives to a force within an implicit step, as a mean over directions."""
        giving = (self._modes * (3 * (rate**2 + self._squares)).rsqrt()).flatten(1)
        return giving @ giving.T

    def damping(self, coordinates: Tensor, rest: Tensor, is_touching: bool) -> Tensor:
        """(3 free, 3 free). It spares a free body's travel, and its spin until it touches something."""
        arms, count = coordinates[-3:] if self._is_pinned else coordinates[1:], len(self._damping)
        left, _, right = torch.linalg.svd(arms.T @ rest[-len(arms) :])
        turn = (left @ right).T
        damping: Tensor = ((self._damping.view(-1, 3) @ turn).view(count, -1).T.reshape(-1, 3) @ turn).view(count, -1)
        if self._is_pinned:
            return damping
        damping[:3], damping[:, :3] = 0.0, 0.0
        # With S the spins and P = I - S Sᵀ, this is P D P + drag S Sᵀ.
        spins = torch.linalg.qr(torch.linalg.cross(_EYE[:, None], arms[None]).flatten(1).T).Q
        pulled = damping[3:, 3:] @ spins
        pulled -= spins @ (spins.T @ pulled + self._rolling_drag * is_touching * _EYE) / 2
        damping[3:, 3:].addmm_(torch.cat([spins, pulled], 1), torch.cat([pulled, spins], 1).T, alpha=-1)
        return damping
