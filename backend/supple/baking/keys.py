"""Per-vertex motion as shape keys: its principal components, or one key a frame.

The whole motion is never held at once. Values come from a sample of the vertices, and the keys that go with those
values from a least-squares fit, a tile of vertices and frames at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Floats, Ints
from ..core.linalg.long_rows import row_products
from ..core.linalg.tensors import symmetric_eigen, to_array, to_tensor
from ..core.progress import Job, Progress, span

_SAMPLE_VERTICES = 1500
_SAMPLE_FRAMES = 1200
_TILE_VERTICES = 1024  # a tile fits the processor's cache
_TILE_FRAMES = 256
_STAGE = "Making shape keys"


@dataclass(frozen=True)
class VertexMotion:
    """Rest-space offsets that are computed on demand."""

    vertex_count: int
    frame_count: int
    moving: Ints  # the vertices that have any, ascending
    offsets: Callable[[Ints, slice], Tensor]  # for some of those and some frames, (n, 3, f)
    device: torch.device

    def tiles(self, vertices: Ints) -> Iterator[tuple[Ints, slice, Tensor]]:
        """Each tile's vertices, its frames, and its offsets as (3n, f)."""
        for frames in self.frame_runs():
            for start in range(0, len(vertices), _TILE_VERTICES):
                some = vertices[start : start + _TILE_VERTICES]
                yield some, frames, self.offsets(some, frames).flatten(0, 1)

    def share_before(self, vertices: Ints, frames: slice) -> float:
        """Of all the tiles."""
        return float(frames.start + (frames.stop - frames.start) * vertices[0] / self.vertex_count) / self.frame_count

    def frame_runs(self) -> list[slice]:
        return [
            slice(first, min(first + _TILE_FRAMES, self.frame_count))
            for first in range(0, self.frame_count, _TILE_FRAMES)
        ]


@dataclass(frozen=True)
class FittedKeys:
    offsets: Floats  # (K, V, 3) of the new keys, rest space
    values: Floats  # (F, reused + K); those of the new keys lie within -1 to 1
    error: float  # RMS of what the keys leave out, over the RMS of the motion


def principal_keys(
    motion: VertexMotion, reusable: Floats, tolerance: float, most: int, noise: float
) -> Job[FittedKeys]:
    """Fit the motion with the (reused, V, 3) keys that exist, and add as few as bring its error within `tolerance`.

    Motion whose RMS is under `noise` is not worth a key.
    """
    values = yield from span(_find_values(motion, reusable, tolerance, most, noise), 0.0, 0.3)
    old_values, new_values = values.split([len(reusable), values.shape[1] - len(reusable)], dim=1)
    fit = to_tensor(np.linalg.pinv(to_array(new_values).astype(np.float64)).T, motion.device)
    keys = np.zeros((new_values.shape[1], motion.vertex_count, 3), np.float32)
    flat, total, unexplained = keys.reshape(len(keys), 3 * motion.vertex_count), 0.0, 0.0
    # Reused keys may move vertices that this motion does not; the new keys must take that back.
    involved = np.union1d(motion.moving, np.flatnonzero(reusable.any(axis=(0, 2))))
    for vertices, frames, offsets in motion.tiles(involved):
        total += (squares := _squares(offsets))
        if len(reusable):
            offsets = offsets.addmm(_as_columns(reusable, vertices, motion.device), old_values[frames].T, alpha=-1)
            squares = _squares(offsets)
        unexplained += squares
        some = (fit[frames].T @ offsets.T).cpu()
        columns = torch.from_numpy((3 * vertices[:, None] + np.arange(3)).ravel())
        torch.from_numpy(flat).scatter_add_(1, columns.expand_as(some), some)
        yield Progress(0.3 + 0.7 * motion.share_before(vertices, frames), _STAGE)
    explained = float((row_products(keys, keys) * to_array(new_values.T @ new_values)).sum())
    is_still = total <= noise**2 * len(motion.moving) * motion.frame_count
    return FittedKeys(keys, to_array(values), 0.0 if is_still else (max(unexplained - explained, 0.0) / total) ** 0.5)


def per_frame_keys(motion: VertexMotion) -> Job[FittedKeys]:
    keys = np.zeros((motion.frame_count, motion.vertex_count, 3), np.float32)
    for vertices, frames, offsets in motion.tiles(motion.moving):
        keys[frames, vertices] = to_array(offsets).T.reshape(-1, len(vertices), 3)
        yield Progress(motion.share_before(vertices, frames), _STAGE)
    return FittedKeys(keys, np.eye(motion.frame_count, dtype=np.float32), 0.0)


def _squares(offsets: Tensor) -> float:
    return float(torch.linalg.vector_norm(offsets, dim=1).square().sum())


def _as_columns(keys: Floats, vertices: Ints, device: torch.device) -> Tensor:
    return to_tensor(keys[:, vertices].reshape(len(keys), 3 * len(vertices)).T, device)


def _find_values(motion: VertexMotion, reusable: Floats, tolerance: float, most: int, noise: float) -> Job[Tensor]:
    """(F, reused + K)."""
    sample = np.sort(np.random.default_rng(0).permutation(motion.moving)[:_SAMPLE_VERTICES])
    old = _as_columns(reusable, sample, motion.device)
    fit_old = to_tensor(np.linalg.pinv(to_array(old).astype(np.float64), 1e-4), motion.device)
    stride, runs = -(-motion.frame_count // _SAMPLE_FRAMES), motion.frame_runs()
    parts = []
    for index, frames in enumerate(runs):
        parts.append(motion.offsets(sample, frames).flatten(0, 1)[:, ::stride].contiguous())
        yield Progress(0.5 * index / len(runs), _STAGE)
    snapshots = torch.cat(parts, dim=1)
    residual = snapshots.addmm(old, fit_old @ snapshots, alpha=-1) if len(reusable) else snapshots
    variances, mixes = symmetric_eigen(residual.T @ residual)
    allowed = max(tolerance**2 * _squares(snapshots), noise**2 * snapshots.numel() / 3)
    count = min(most, int((variances.flip(0).cumsum(0) > allowed).sum()))
    fit_new = (residual @ mixes[:, :count]).T / variances[:count, None]
    parts = []
    for index, frames in enumerate(runs):
        offsets = snapshots[:, frames] if stride == 1 else motion.offsets(sample, frames).flatten(0, 1)
        old_values = fit_old @ offsets
        parts.append(torch.cat([old_values, fit_new @ offsets - (fit_new @ old) @ old_values]))
        yield Progress(0.5 + 0.5 * index / len(runs), _STAGE)
    values = torch.cat(parts, dim=1).T
    values[:, len(reusable) :] /= values[:, len(reusable) :].abs().amax(0)
    return values
