"""Where skinning puts points, in many poses at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.linalg import cross

from ..core.arrays import Bools, Floats, Ints
from ..core.kernels import Kernel, Part, in_parallel
from ..core.linalg.long_rows import mixed_rows
from ..core.linalg.sparse import row_argmax
from ..core.linalg.tensors import SparseMatrix, is_host, to_array, to_indices, to_tensor
from .character import Character
from .looks import Look
from .rotations import nearest_rotations, to_quaternions, transform_points, turn_vectors
from .skinning import Blend, rotate

_LANES = 4  # as in lanes.hpp
_CPU = torch.device("cpu")
_skin_sums = Kernel(__file__, "skin_sums")


class SkinTables(NamedTuple):
    """`SkinnedPoints`, for deformer.hpp."""

    points: Floats  # (N, 3)
    starts: Ints  # (N + 1,) into the next two
    bones: Ints
    weights: Floats
    is_dual: Bools  # (N,)
    key_rows: Ints  # (N,) in the `offsets` of `Poses`, whose first stands for all points that no key moves


class Poses(NamedTuple):
    """For deformer.hpp. The last two have no bones unless the skin uses dual quaternions."""

    transforms: Floats  # (f, B, 4, 4)
    offsets: Floats  # (f, n, 3) of the keys together
    stretches: Floats  # (f, B, 3, 4)
    dual_quaternions: Floats  # (f, B, 2, 4)

    def take(self, which: slice) -> "Poses":
        return Poses(*(values[which] for values in self))


@dataclass(frozen=True, eq=False)
class SkinnedPoints:
    points: Floats  # (N, 3) at rest
    weights: sparse.csr_array  # (N, B)
    dual_quaternion: Bools  # (N,)
    key_offsets: Floats  # (K, N, 3)

    @classmethod
    def linear(cls, points: Floats, weights: sparse.csr_array) -> "SkinnedPoints":
        return cls(points, weights, np.zeros(len(points), bool), np.zeros((0, len(points), 3)))

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """(N, 4B). Linear skinning is one product of this with the columns of the bones' matrices."""
        weights, (count, bones) = self.weights, self.weights.shape
        homogeneous = np.repeat(np.column_stack([self.points, np.ones(count)]), np.diff(weights.indptr), axis=0)
        entries = (weights.data[:, None] * homogeneous).ravel(), (4 * weights.indices[:, None] + np.arange(4)).ravel()
        return sparse.csr_array((*entries, 4 * weights.indptr), (count, 4 * bones), np.float32)

    @cached_property
    def owners(self) -> Ints:
        """(N,) the bone that each point follows most."""
        return row_argmax(self.weights)

    def posed(self, transforms: Floats, which: Bools | slice = slice(None), axes: slice = slice(3)) -> Floats:
        """(f, n, axes) some of the points under (f, B, 4, 4) transforms, by linear skinning."""
        columns = transforms[..., axes, :].transpose(1, 3, 0, 2).astype(np.float32)
        matrix = self.matrix if isinstance(which, slice) and which == slice(None) else self.matrix[which]  # a copy
        posed: Floats = matrix @ columns.reshape(self.matrix.shape[1], -1)
        return posed.reshape(len(posed), *columns.shape[2:]).swapaxes(0, 1)

    def take(self, which: Bools | Ints) -> "SkinnedPoints":
        keys = self.key_offsets[:, which]
        return SkinnedPoints(self.points[which], self.weights[which], self.dual_quaternion[which], keys)

    def mixed(self, interpolation: sparse.csr_array) -> "SkinnedPoints":
        """Other points, each an average of these."""
        offsets = [interpolation @ key for key in self.key_offsets]
        return SkinnedPoints(
            interpolation @ self.points,
            sparse.csr_array(interpolation @ self.weights),
            interpolation @ self.dual_quaternion > 0.5,
            np.reshape(offsets, (len(offsets), interpolation.shape[0], 3)),
        )

    @cached_property
    def tables(self) -> SkinTables:
        weights, is_keyed = self.weights, self.is_keyed
        return SkinTables(
            np.ascontiguousarray(self.points, np.float32),
            weights.indptr.astype(np.int32),
            weights.indices.astype(np.int32),
            weights.data.astype(np.float32),
            self.dual_quaternion,
            np.cumsum(is_keyed, dtype=np.int32) * is_keyed,
        )

    def offsets(self, key_values: Floats) -> Floats:
        """(f, n, 3) for (f, K) values, as `Poses` holds them."""
        return mixed_rows(key_values[:, : len(self._packed_keys)], self._packed_keys)

    @cached_property
    def is_keyed(self) -> Bools:
        """(N,) whether any key moves it."""
        is_keyed: Bools = self.key_offsets.any(0).any(1)
        return is_keyed

    @cached_property
    def _packed_keys(self) -> Floats:
        """Keys move only a part of most skins."""
        if not self.is_keyed.any():
            return np.zeros((0, 1, 3), np.float32)
        keys = self.key_offsets.take(np.append(0, np.flatnonzero(self.is_keyed)), 1)
        keys[:, :1] = 0.0
        return keys.astype(np.float32, copy=False)


def in_lanes(work: Callable[[slice], Part], count: int) -> list[Part]:
    """Split `count` poses between threads, in whole sets of those that a kernel takes at once."""
    return in_parallel(lambda sets: work(slice(_LANES * sets.start, _LANES * sets.stop)), -(-count // _LANES))


class Deformer:
    """By a kernel on the CPU, which skins only the points that are asked for; in batches on any other device."""

    def __init__(self, skin: SkinnedPoints, heads: Floats, device: torch.device) -> None:
        self.skin, self._heads, self._device = skin, heads, device

    @property
    def is_batched(self) -> bool:
        return not is_host(self._device)

    def __call__(self, transforms: Floats, key_values: Floats) -> Tensor:
        """(N, f, 3) for (f, B, 4, 4) transforms and (f, K) values."""
        if self.is_batched:
            return self._batched(transforms, key_values)
        each = sparse.eye_array(len(self.skin.points), dtype=np.float32, format="csr")
        return torch.from_numpy(self.sums(each, transforms, key_values)).transpose(0, 1)

    def sums(self, factors: sparse.csr_array, transforms: Floats, key_values: Floats) -> Floats:
        """(f, n, 3) of the posed points times (n, N) factors, such as those of samples between vertices."""
        if not factors.shape[0]:
            return np.zeros((len(transforms), 0, 3), np.float32)
        if self.is_batched:
            return to_array(SparseMatrix(factors, self._device) @ self(transforms, key_values)).swapaxes(0, 1)
        sums, poses = np.empty((len(transforms), factors.shape[0], 3), np.float32), self.poses(transforms, key_values)
        tables, rows = self.skin.tables, (factors.indptr, factors.indices, factors.data)
        in_lanes(lambda some: _skin_sums(tables, poses.take(some), *rows, sums[some]), len(transforms))
        return sums

    def summing(self, factors: sparse.csr_array) -> Callable[[Floats, Floats], Floats]:
        """`sums` with these factors, for many calls. It keeps only the points that they use, and their keys."""
        used, columns = np.unique(factors.indices, return_inverse=True)
        entries = factors.data.astype(np.float32), columns.astype(np.int32), factors.indptr.astype(np.int32)
        deformer = Deformer(self.skin.take(used), self._heads, self._device)
        return partial(deformer.sums, sparse.csr_array(entries, (factors.shape[0], len(used))))

    def shifted(self, transforms: Floats, offsets: Tensor | None) -> Tensor:
        """(N, f, 3), with (N, 3, f) rest-space offsets in place of the keys."""
        return self._batched.shifted(transforms, offsets)

    def poses(self, transforms: Floats, key_values: Floats) -> Poses:
        """To go with the skin's `tables` into a kernel."""
        count, bones = len(transforms), self.skin.weights.shape[1]
        if transforms.shape[1] < bones:
            raise ValueError(f"A skin of {bones} bones was given the transforms of {transforms.shape[1]}")
        split = np.zeros((count, 0, 3, 4)), np.zeros((count, 0, 2, 4))
        if self.skin.dual_quaternion.any():
            split = _stretches_and_motions(transforms, self._heads)
        return Poses(np.ascontiguousarray(transforms, np.float32), self.skin.offsets(key_values), *split)

    @cached_property
    def _batched(self) -> "BatchedDeformer":
        return BatchedDeformer(self.skin, self._heads, self._device)


class BatchedDeformer:
    def __init__(self, skin: SkinnedPoints, heads: Floats, device: torch.device) -> None:
        self._heads, self._device = heads, device
        weights = skin.weights
        self._points, self._blend = to_tensor(skin.points, device), SparseMatrix(weights, device)
        self._key_offsets = to_tensor(skin.key_offsets, device)
        self._dual_rows = to_indices(np.flatnonzero(skin.dual_quaternion), device)
        self._dual_blend = (
            Blend(weights[np.flatnonzero(skin.dual_quaternion)], device) if len(self._dual_rows) else None
        )
        self._linear = SparseMatrix(skin.matrix, device)

    def __call__(self, transforms: Floats, key_values: Floats) -> Tensor:
        if not len(self._key_offsets):
            return self.shifted(transforms, None)
        values = to_tensor(key_values, self._device)
        return self.shifted(transforms, torch.einsum("kni,fk->nif", self._key_offsets, values))

    def shifted(self, transforms: Floats, offsets: Tensor | None) -> Tensor:
        columns = to_tensor(transforms[..., :3, :].transpose(1, 3, 0, 2), self._device)  # (B, 4, f, 3)
        posed, rest = self._linear @ columns.flatten(0, 1), self._points[..., None]
        if offsets is not None:
            rest = rest + offsets
            for axis in range(3):
                posed.addcmul_(self._blend @ columns[:, axis], offsets[:, axis, :, None])
        if self._dual_blend:
            posed[self._dual_rows] = self._dual_quaternion(self._dual_blend, transforms, rest[self._dual_rows]).mT
        return posed

    def _dual_quaternion(self, blend: Blend, transforms: Floats, rest: Tensor) -> Tensor:
        """(n, 3, f)"""
        stretches, motions = (
            to_tensor(np.moveaxis(each, 0, -1), self._device)
            for each in _stretches_and_motions(transforms, self._heads)
        )
        stretches = blend @ stretches
        stretched = (stretches[:, :, :3] * rest[:, None]).sum(2) + stretches[:, :, 3]
        q, d = blend.quaternions(motions.flatten(1, 2)).split(4, 1)
        shift: Tensor = 2 * (q[:, 3:] * d[:, :3] - d[:, 3:] * q[:, :3] + cross(q[:, :3], d[:, :3], dim=1))
        return rotate(q, stretched) + shift


def _stretches_and_motions(transforms: Floats, heads: Floats) -> tuple[Floats, Floats]:
    """(f, B, 3, 4) and (f, B, 2, 4). Blender stretches about each bone's head, and then moves by a dual quaternion."""
    rotations = nearest_rotations(transforms[..., :3, :3])
    stretches = rotations.swapaxes(-1, -2) @ transforms[..., :3, :3]
    shifts = transform_points(transforms, heads) - turn_vectors(rotations, heads)
    real = to_quaternions(rotations)
    axis, scalar = real[..., :3], real[..., 3:]
    dual = 0.5 * np.concatenate([scalar * shifts + np.cross(shifts, axis), -(shifts * axis).sum(-1)[..., None]], -1)
    about_heads = heads - turn_vectors(stretches, heads)
    return np.concatenate([stretches, about_heads[..., None]], -1), np.stack([real, dual], -2)


class SkinShift:
    """How far a character's vertices are from one look in another."""

    def __init__(self, character: Character) -> None:
        count, weights = len(character.vertices), character.weights.astype(np.float32)
        dual = np.zeros(count, bool) if character.dual_quaternion is None else character.dual_quaternion
        self._skin, self._dual = SkinnedPoints(character.vertices, weights, dual, np.zeros((0, count, 3))), dual
        self._deformer = Deformer(self._skin.take(dual), character.skeleton.heads, _CPU) if dual.any() else None

    def __call__(self, start: Look, stop: Look) -> Floats:
        """(V, 3) in the world."""
        change, shifts = stop.pose - start.pose, np.zeros((len(self._dual), 3), np.float32)
        if change.any():  # linear skinning is linear in the pose too
            shifts += self._skin.posed(change[None])[0]
        for sign, look in ((-1, start), (1, stop)):
            if look.offsets is not None:
                linear = self._skin.weights @ (sign * look.pose[:, :3, :3]).reshape(-1, 9).astype(np.float32)
                shifts += np.einsum("vij,vj->vi", linear.reshape(-1, 3, 3), look.offsets)
        if self._deformer:
            shifts[self._dual] = self._dual_shifts(self._deformer, start, stop)
        return shifts

    def _dual_shifts(self, deformer: Deformer, start: Look, stop: Look) -> Floats:
        poses, none = np.stack([start.pose, stop.pose]), np.zeros((len(self._dual), 3), np.float32)
        poses[..., :3, 3] -= start.pose[0, :3, 3]  # far from the origin, single precision would round the shift away
        offsets = np.stack([none if look.offsets is None else look.offsets for look in (start, stop)], -1)
        posed = deformer.shifted(poses, to_tensor(offsets[self._dual], _CPU))
        return to_array(posed[:, 1] - posed[:, 0])
