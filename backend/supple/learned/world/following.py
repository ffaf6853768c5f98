"""One frame's online optimisation: the twists that carry the moving Gaussians into a new view."""

from collections.abc import Callable

import numpy as np
import roma
import torch
from torch import Tensor

from ...core.arrays import Bools, Floats, Ints
from ...core.linalg.tensors import to_array, to_tensor
from ...rig.rotations import transform_points, turn_vectors
from .cloud import Cloud
from .matching import Matcher
from .parts import Part
from .tuning import DRAWN_ITERATIONS, IMAGE_WEIGHT, MATCH_RADII
from .velocity import basis, midpoint_step


class Step:
    """The unknowns are the network's weights, and for each part a twist on top of its trend."""

    def __init__(
        self, cloud: Cloud, labels: Ints, parts: list[Part], time: float, seconds: float, device: torch.device
    ) -> None:
        which = np.flatnonzero(labels >= 0)
        self._parts, self._members = parts, [labels[which] == label for label in range(len(parts))]
        self._anchors, self._colours, self._normals = cloud.anchors[which], cloud.colours[which], cloud.normals[which]
        self._end, self._seconds, self._device = time + seconds, seconds, device
        poses = np.array([part.pose for part in parts])[labels[which]]
        self._start = to_tensor(transform_points(poses, self._anchors), device)
        self._rotations = to_tensor(poses[:, :3, :3], device)
        self._trends = to_tensor([part.trend.twists(time + seconds * np.arange(4) / 4) for part in parts], device)

    def solve(
        self,
        matcher: Matcher,
        is_empty: Callable[[Floats], Bools],
        read_codes: Callable[[], Tensor],
        mismatch: Callable[[Tensor, Tensor], Tensor | None],
        optimiser: torch.optim.Optimizer,
    ) -> None:
        """Gauss-Newton on the twists, and gradient steps on the network. It leaves each part in its new pose."""
        codes = read_codes().detach()
        extra = self._leaps(matcher, is_empty, codes)
        for number, reach in enumerate(MATCH_RADII):
            is_drawn = number >= len(MATCH_RADII) - DRAWN_ITERATIONS
            codes = read_codes() if is_drawn else codes
            ends, rotations = self._carry(codes, extra.requires_grad_(is_drawn))
            slopes = to_array(self._seconds * codes[:, :, None, None] * basis((self._start + ends) / 2)[:, None])
            slopes = slopes.astype(float).reshape(len(ends), -1, 3)
            normals = turn_vectors(to_array(rotations), self._normals)
            matrix, gradient, support = matcher.pull(to_array(ends), normals, self._colours, slopes, reach)
            if is_drawn and (loss := mismatch(ends, rotations)) is not None:
                optimiser.zero_grad()
                loss.backward(inputs=[extra, *optimiser.param_groups[0]["params"]])
                optimiser.step()
                assert extra.grad is not None
                gradient += IMAGE_WEIGHT * to_array(extra.grad).ravel()
            # Damped by how far the Gaussians move, which does not depend on where the origin is.
            moves = slopes[:: -(-len(slopes) // 200)].swapaxes(1, 2).reshape(-1, len(matrix))
            damping = 6 * len(self._parts) * moves.T @ moves / len(moves)
            change = np.linalg.lstsq(matrix + damping, gradient, rcond=1e-12)[0]
            extra = extra.detach() - to_tensor(change.reshape(-1, 6), self._device)

        arrived = to_array(self._carry(codes.detach(), extra)[0]).astype(float)
        for part, own in zip(self._parts, self._members, strict=True):
            part.settle(self._anchors[own], arrived[own], self._end, support[own].sum() > 3)
            part.is_lost = bool(is_empty(arrived[own]).mean() > 0.5)

    def _leaps(self, matcher: Matcher, is_empty: Callable[[Floats], Bools], codes: Tensor) -> Tensor:
        """(parts, 6) first guesses, for those that are far from where their trends lead."""
        extra = torch.zeros(len(self._parts), 6, device=self._device)
        start: Floats = to_array(self._start)
        expected = to_array(self._carry(codes, extra)[0])
        for label, (part, own) in enumerate(zip(self._parts, self._members, strict=True)):
            if is_empty(expected[own]).mean() < 0.1:
                continue
            travel = np.linalg.norm((expected - start)[own].mean(0)) + np.ptp(expected[own], axis=0).max()
            leap = matcher.leap(expected[own], self._colours[own], 3 * travel if part.times else np.inf)
            extra[label, :3] = to_tensor(leap / self._seconds, self._device)
        return extra

    def _carry(self, codes: Tensor, extra: Tensor) -> tuple[Tensor, Tensor]:
        """The Gaussians' places and rotations, after two mid-point steps."""
        twists, half, ends = codes @ (self._trends + extra[:, None]).transpose(0, 1), self._seconds / 2, self._start
        for start in (0.0, half):
            ends = midpoint_step(ends, lambda time: twists[round(2 * time / half)], start, half)
        return ends, roma.rotvec_to_rotmat(-self._seconds * twists[2, :, 3:]) @ self._rotations
