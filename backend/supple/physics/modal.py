"""An elastic body in the coordinates of its own vibration modes."""

from dataclasses import dataclass

from torch import Tensor

from .material import NeoHookean


@dataclass(frozen=True)
class ModalBody:
    """R modes of unit mass. Linear elasticity is exact; the rest of the material is summed over C clusters."""

    stiffnesses: Tensor  # (R,) squared angular frequencies
    gradients: Tensor  # (9C, R): the clusters' mean displacement gradients
    cluster_moduli: Tensor  # (C,) shear modulus times volume
    material: NeoHookean

    def beyond_linear(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """The energy that the material adds to the quadratic one, and its (R,) gradient."""
        energy, stress = self.material.beyond_linear((self.gradients @ coordinates).view(3, 3, -1))
        return energy @ self.cluster_moduli, (stress * self.cluster_moduli).view(-1) @ self.gradients
