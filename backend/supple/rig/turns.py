"""Rotations by axis and angle, in few operations: going through quaternions is too slow for the online step.

An axis is its (..., 3, 3) cross-product matrix, and an angle is (..., 1, 1).
"""

import torch
from torch import Tensor


def rotations_about(axes: Tensor, angles: Tensor) -> Tensor:
    return torch.eye(3, device=axes.device) + angles.sin() * axes + (1 - angles.cos()) * (axes @ axes)


def partial_rotations(rotations: Tensor, shares: Tensor) -> Tensor:
    """About the same axes, by a share of each angle."""
    skews = rotations - rotations.mT
    twice_sines = torch.linalg.matrix_norm(skews, keepdim=True) / 2**0.5
    angles = torch.atan2(twice_sines, _traces(rotations) - 1)
    return rotations_about(skews / twice_sines.clamp(min=1e-12), shares * angles)


def twist_angles(rotations: Tensor, axes: Tensor) -> Tensor:
    """They fade out towards a half turn, where the direction is arbitrary."""
    # A quaternion's real part and its part along the axis, each times four times the real part.
    real, along = (1 + _traces(rotations)).clamp(min=0), (rotations * axes).sum((-2, -1), keepdim=True)
    angles = 2 * torch.atan2(along, real)
    return angles * ((torch.pi - angles.abs()) / 0.8).minimum(1000 * real).clamp(max=1.0)


def _traces(rotations: Tensor) -> Tensor:
    return rotations.diagonal(0, -2, -1).sum(-1)[..., None, None]
