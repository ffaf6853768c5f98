"""Gaussians carried by a deforming cage. A covariance C becomes F C Fᵀ, and view-dependent colour turns with F."""

import numpy as np
import roma
import torch
from torch import Tensor

from ...core.arrays import Floats, Ints
from ...core.linalg.tensors import cofactor_matrices, to_array, to_indices, to_tensor
from .gaussians import CENTRE, LOG_SCALE, ROTATION, Gaussians
from .harmonics import turning_matrices

_BLOCK, _BLOCKS_AT_ONCE = 64, 256  # a batch fits the processor's cache
_FLATTEST = -14.0  # log of the least ratio of two axes that single precision can square
_SWEEPS = 3


class CagedGaussians:
    """Sorted into blocks that each lie in one element, so that all the work is dense."""

    def __init__(
        self, gaussians: Gaussians, owners: Ints, weights: Floats, elements: Ints, device: torch.device
    ) -> None:
        """Each Gaussian lies in one of (E, 8) elements, with (V, 8) weights on its corners."""
        self._gaussians, self._device, count = gaussians, device, len(owners)
        order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
        blocks = -(-sizes // _BLOCK)
        slots = np.arange(count) + np.repeat(_BLOCK * (blocks.cumsum() - blocks) - (sizes.cumsum() - sizes), sizes)
        some = np.zeros(_BLOCK * blocks.sum(), np.int64)  # the first Gaussian pads the blocks
        some[slots] = order
        self._slots = to_indices(slots[np.argsort(order)], device)
        self._used = elements[sizes.nonzero()[0]]
        self._owners = to_indices(np.repeat(np.arange(len(self._used)), blocks[sizes > 0]), device)
        self._weights = to_tensor(weights[some], device).view(-1, _BLOCK, 8).mT.contiguous()

        def column(names: tuple[str, ...]) -> Tensor:
            return to_tensor(np.nan_to_num(gaussians.stacked(names)[some], posinf=80.0, neginf=-80.0), device)

        log_scales, turns = column(LOG_SCALE), column(ROTATION).roll(-1, 1)
        turns[:, 3] += ~turns.any(1)
        self._largest = log_scales.amax(1)
        lengths = (log_scales - self._largest[:, None]).clamp_min(_FLATTEST).exp()
        axes = roma.unitquat_to_rotmat(turns / turns.norm(dim=1, keepdim=True)) * lengths[:, None]
        self._axes, self._centres = axes.permute(2, 1, 0).contiguous(), column(CENTRE).T.contiguous()
        self._harmonics = (
            column(gaussians.harmonics).view(len(self._owners), 3 * _BLOCK, -1) if gaussians.degree else None
        )
        self._names = (*CENTRE, *LOG_SCALE, *ROTATION, *gaussians.harmonics)
        self._sorted = torch.empty(len(some), len(self._names), device=device)

    def deformed(self, offsets: Floats, gradients: Floats) -> Gaussians:
        """By the nodes' (N, 3) offsets and (N, 3, 3) deformation gradients."""
        corners = to_tensor(np.hstack([offsets, gradients.reshape(-1, 9)])[self._used].swapaxes(1, 2), self._device)
        if self._harmonics is not None:
            rotations = _rotation_parts(corners[:, 3:].mean(2).view(-1, 3, 3))
            turning = to_tensor(turning_matrices(to_array(rotations), self._gaussians.degree), self._device)
        for first in range(0, len(self._owners), _BLOCKS_AT_ONCE):
            blocks = slice(first, first + _BLOCKS_AT_ONCE)
            rows, owners = slice(_BLOCK * first, _BLOCK * blocks.stop), self._owners[blocks]
            moved, stretch = (corners[owners] @ self._weights[blocks]).transpose(0, 1).flatten(1).split([3, 9])
            stretch, axes = stretch.view(3, 3, -1), self._axes[:, :, None, rows]
            axes = (stretch[:, 0] * axes[:, 0]).addcmul_(stretch[:, 1], axes[:, 1]).addcmul_(stretch[:, 2], axes[:, 2])
            lengths, quaternions = _principal_axes(axes)
            centres, log_scales = self._centres[:, rows] + moved, lengths.log_() + self._largest[rows]
            self._sorted[rows, :10] = torch.cat([centres, log_scales, quaternions]).T
            if self._harmonics is not None:
                self._sorted[rows, 10:] = (self._harmonics[blocks] @ turning[owners]).view(_BLOCK * len(owners), -1)
        changed = dict(zip(self._names, to_array(self._sorted.index_select(0, self._slots)).T, strict=True))
        return Gaussians(self._gaussians.name, self._gaussians.columns | changed)


def _principal_axes(axes: Tensor) -> tuple[Tensor, Tensor]:
    """(3, n) lengths and (4, n) WXYZ orientations of the ellipsoids that (3 axes, 3, n) span, by one-sided Jacobi."""
    columns = list(axes)
    for first, second in [(0, 1), (1, 2), (0, 2)] * _SWEEPS:
        a, b = columns[first], columns[second]
        overlap, excess = _dot(a, b).mul_(2), _dot(a - b, a + b)
        tangent = overlap.div_(excess.abs().add_(torch.hypot(excess, overlap)).add_(1e-30).copysign_(excess))
        cosine = tangent.square().add_(1).rsqrt_()
        columns[first], columns[second] = (
            a.addcmul(tangent, b).mul_(cosine),
            b.addcmul(tangent, a, value=-1).mul_(cosine),
        )
    lengths = torch.stack([_dot(column, column) for column in columns]).clamp_min_(1e-30).sqrt_()
    x, y, z = (column / length for column, length in zip(columns, lengths, strict=True))
    z *= (
        x[0] * (y[1] * z[2] - y[2] * z[1]) + x[1] * (y[2] * z[0] - y[0] * z[2]) + x[2] * (y[0] * z[1] - y[1] * z[0])
    ).sign_()

    # Each row of 4 q qᵀ is a multiple of q. The one with the largest diagonal is the most exact.
    squares = [1 + x[0] + y[1] + z[2], 1 + x[0] - y[1] - z[2], 1 - x[0] + y[1] - z[2], 1 - x[0] - y[1] + z[2]]
    wx, wy, wz, xy, xz, yz = y[2] - z[1], z[0] - x[2], x[1] - y[0], x[1] + y[0], z[0] + x[2], y[2] + z[1]
    rows = [(squares[0], wx, wy, wz), (wx, squares[1], xy, xz), (wy, xy, squares[2], yz), (wz, xz, yz, squares[3])]
    best, largest = torch.stack(rows[0]), squares[0]
    for row, square in zip(rows[1:], squares[1:], strict=True):
        best, largest = best.lerp_(torch.stack(row), (square > largest).float()), torch.maximum(square, largest)
    return lengths, best.mul_(largest.rsqrt() / 2)


def _rotation_parts(matrices: Tensor) -> Tensor:
    """Of (E, 3, 3), by Newton's iteration for the polar decomposition."""
    matrices = matrices.permute(1, 2, 0).contiguous()
    for _ in range(6):
        cofactors = cofactor_matrices(matrices)
        matrices = (matrices + cofactors / _dot(matrices[0], cofactors[0]).clamp_min(0.05)) / 2
    return matrices.permute(2, 0, 1)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first[0] * second[0]).addcmul_(first[1], second[1]).addcmul_(first[2], second[2])
