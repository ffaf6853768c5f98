"""Batched, differentiable forward and inverse kinematics.

Rotations are matrices that turn a bone away from its rest pose, about axes of rest space. So a bone's own axes, and
with them its roll, never enter. Any batch dimensions may lead.
"""

from dataclasses import dataclass

import numpy as np
import roma
import torch
from torch import Tensor
from torch.linalg import cross
from torch.nn.functional import normalize

from ..core.arrays import Floats, Ints
from ..core.linalg.tensors import to_indices, to_tensor
from .character import lineage_of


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


def swing(start: Tensor, stop: Tensor) -> Tensor:
    """(..., 3, 3) shortest rotations from one direction to another; undefined between opposite ones."""
    start, stop = normalize(start, dim=-1), normalize(stop, dim=-1)
    quaternions = torch.cat([cross(start, stop), 1 + (start * stop).sum(-1, keepdim=True)], -1)
    rotations: Tensor = roma.unitquat_to_rotmat(normalize(quaternions, dim=-1))
    return rotations


def two_bone_ik(base: Tensor, middle: Tensor, end: Tensor, hinge: Tensor, goal: Tensor) -> tuple[Tensor, Tensor]:
    """World rotations of the upper and the lower bone that bring `end` to `goal`, or as near as it can get.

    The limb bends in the plane that it is already in; about `hinge` where it is straight. All inputs are (..., 3).
    """
    upper, lower = middle - base, end - middle
    a, b = upper.norm(dim=-1, keepdim=True), lower.norm(dim=-1, keepdim=True)
    normal = cross(upper, lower) / (a * b)
    # An overstretched limb must not bend further backwards, so the normal keeps to the hinge's side.
    side = torch.where(((normal * hinge).sum(-1, keepdim=True) < 0) & (normal.norm(dim=-1, keepdim=True) < 0.3), -1, 1)
    axis = normalize(side * normal + 0.02 * hinge, dim=-1)

    def flatten(vector: Tensor) -> tuple[Tensor, Tensor]:
        along = (vector * axis).sum(-1, keepdim=True)
        return vector - along * axis, along

    (upper_flat, upper_along), (lower_flat, lower_along) = flatten(upper), flatten(lower)
    a, b = upper_flat.norm(dim=-1, keepdim=True), lower_flat.norm(dim=-1, keepdim=True)
    bend = torch.atan2(
        (cross(upper_flat, lower_flat) * axis).sum(-1, keepdim=True), (upper_flat * lower_flat).sum(-1, keepdim=True)
    )
    reach = (goal - base).square().sum(-1, keepdim=True) - (upper_along + lower_along).square()
    wanted = torch.acos(((reach - a * a - b * b) / (2 * a * b)).clamp(-0.98, 1 - 1e-6))
    flex = roma.rotvec_to_rotmat(axis * (wanted - bend))
    aim = swing(upper + (flex @ lower[..., None])[..., 0], goal - base)
    return aim, aim @ flex
