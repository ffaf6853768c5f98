"""Batched, differentiable forward kinematics.

Rotations are matrices that turn a bone away from its rest pose, about axes of rest space. So a bone's own axes, and
with them its roll, never enter. Any batch dimensions may lead.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Floats, Ints
from ..core.linalg.tensors import to_indices, to_tensor
from .skeleton import lineage_of


@dataclass(frozen=True)
class Pose:
    rotations: Tensor  # (..., B, 3, 3) in the world
    joints: Tensor  # (..., B, 3) in the world


class ForwardKinematics(torch.nn.Module):
    """For a tree of B bones in which every parent comes before its children."""

    def __init__(self, parents: Ints, heads: Floats, device: torch.device) -> None:
        super().__init__()
        self.parents: list[int] = parents.tolist()
        self.lineage = lineage_of(parents)
        self._lineage = to_tensor(self.lineage, device)
        self._parents = to_indices(np.maximum(parents, 0), device)
        self._offsets = to_tensor((heads - heads[parents]) * (parents >= 0)[:, None], device)

    def forward(self, local_rotations: Tensor, root: Tensor) -> Pose:
        """From (..., B, 3, 3) rotations relative to each parent, and the (..., 3) position of the root."""
        world: list[Tensor] = []
        for parent, local in zip(self.parents, local_rotations.unbind(-3), strict=True):
            world.append(local if parent < 0 else world[parent] @ local)
        return self.place(torch.stack(world, -3), root)

    def place(self, rotations: Tensor, root: Tensor, offsets: Tensor | None = None) -> Pose:
        """The same from rotations in the world. (..., B, 3) `offsets` from the parents give each body its own build."""
        offsets = self._offsets if offsets is None else offsets
        bones = (rotations[..., self._parents, :, :] * offsets[..., None, :]).sum(-1)
        return Pose(rotations, root[..., None, :] + self._lineage @ bones)

    def to_local(self, rotations: Tensor) -> Tensor:
        local = rotations[..., self._parents, :, :].mT @ rotations
        return torch.cat([rotations[..., :1, :, :], local[..., 1:, :, :]], -3)
