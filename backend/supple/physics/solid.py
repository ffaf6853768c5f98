"""A solid of unit cubes that a rig carries, shakes and holds: all that finding a basis for it needs to know."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..core.arrays import Floats, Ints
from ..core.linalg.dissection import ElementMatrix
from ..core.linalg.tensors import to_tensor
from .hexahedra import cube_stiffness, stiffness_matrix
from .material import NeoHookean


@dataclass(frozen=True, eq=False)
class HeldSolid:
    """E elements on n free nodes, which give U = 3n unknowns. Lengths are in cells, from the middle of the grid."""

    material: NeoHookean
    positions: Ints  # (n, 3)
    elements: Ints  # (E, 8) nodes, with n for a fixed one
    cells: Ints  # (E, 3) each element's lowest corner
    fill: Floats  # (E,) share that is material
    moduli: Floats  # (E,) shear modulus times fill
    masses: Floats  # (n,)
    tethers: Floats  # (n,) stiffness of a spring to the rig, per mass
    leak: Floats  # (n,) from 1 where the rig holds it, to 0 where it does not
    loads: sparse.csr_array  # (U, L) of the rig's rigid accelerations, scaled by how strongly each occurs
    constraints: sparse.csr_array  # (U, A): no motion has a part along these

    def cube(self, device: torch.device) -> Tensor:
        """(24, 24) stiffness of an element, per modulus."""
        return to_tensor(cube_stiffness(self.material.lame_ratio).swapaxes(1, 2).reshape(24, 24), device)

    def stiffness(self, device: torch.device) -> ElementMatrix:
        moduli, springs = to_tensor(self.moduli, device), to_tensor(np.repeat(self.tethers * self.masses, 3), device)
        return ElementMatrix(self.positions, self.elements, self.cube(device)[None], moduli, springs)

    def assembled_stiffness(self) -> sparse.csr_array:
        """(U, U)"""
        elasticity = stiffness_matrix(self.elements, self.moduli, self.material.lame_ratio, len(self.masses) + 1)
        return sparse.csr_array(elasticity[:-3, :-3] + sparse.diags_array(np.repeat(self.tethers * self.masses, 3)))
