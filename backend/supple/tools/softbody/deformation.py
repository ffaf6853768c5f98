"""A simulated body's motion, and its forms as keyframes and shape keys."""

import io
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...baking.keys import FittedKeys, VertexMotion, principal_keys
from ...core.arrays import Floats, Ints
from ...core.errors import SuppleError
from ...core.linalg.sparse import table_to_matrix
from ...core.linalg.tensors import SparseMatrix, to_tensor
from ...core.progress import Job
from ...geometry.grid import corner_weights
from ...rig.rotations import nearest_rotations, transform_points
from .tuning import KEY_NOISE, KEY_TOLERANCE, MOST_KEY_ERROR

if TYPE_CHECKING:
    from .body import Body

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Deformation:
    """The V points of a shape ride in a cage of E cubes on N nodes, which lie at `functions @ track[frame]`."""

    points: Floats  # (V, 3) at rest, in the world
    owners: Ints  # (V,) the element of each
    nodes: Floats  # (N, 3) at rest
    elements: Ints  # (E, 8)
    functions: Floats  # (N, K)
    track: Floats  # (frames, K, 3)
    rigid_motion: Floats  # (frames, 4, 4) from the first frame: that of the pins, or else the one that fits best

    @classmethod
    def of(cls, body: "Body", track: Floats) -> "Deformation":
        subspace, solid, points = body.subspace, body.subspace.solid, body.given.shape.points
        rigid = np.tile(np.eye(4), (len(track), 1, 1))
        if subspace.is_pinned:
            rigid[:, :3] = np.linalg.solve(subspace.affine[-4:], track[:, -4:]).swapaxes(1, 2)
        else:  # the functions are orthonormal, and the first is the centre of mass
            rigid[:, :3, :3] = nearest_rotations(track[:, 1:].swapaxes(1, 2) @ track[0, 1:] / body.size**2)
            rigid[:, :3, 3] = track[:, 0] - rigid[:, :3, :3] @ track[0, 0]
        return cls(points, solid.locate(points)[0], solid.nodes, solid.elements, subspace.functions, track, rigid)

    @property
    def spacing(self) -> float:
        return float(np.ptp(self.nodes[self.elements[0], 0]))

    def part(self, vertices: slice) -> "Deformation":
        return replace(self, points=self.points[vertices], owners=self.owners[vertices])

    def corner_weights(self, vertices: Ints | slice = slice(None)) -> Floats:
        """(n, 8). A stray point outside the cage moves with the nearest place on it."""
        origins = self.nodes[self.elements[self.owners[vertices], 0]]
        return corner_weights(((self.points[vertices] - origins) / self.spacing).clip(0.0, 1.0))

    def interpolation(self, vertices: Ints | slice = slice(None)) -> sparse.csr_array:
        """(n, N)"""
        return table_to_matrix(self.elements[self.owners[vertices]], self.corner_weights(vertices), len(self.nodes))

    def positions(self, frame: int) -> Floats:
        """(V, 3) in the world."""
        rigid = self.rigid_motion[frame]
        bent = self.functions @ self.track[frame] - transform_points(rigid, self.nodes)
        return transform_points(rigid, self.points) + self.interpolation() @ bent

    def shape_keys(self, placements: Floats, most: int, device: torch.device) -> Job[FittedKeys]:
        """For an object that is placed by these (frames, 4, 4) matrices, in its own space."""
        inverses = np.linalg.inv(placements)
        constant = np.linalg.lstsq(self.functions, np.ones(len(self.nodes)), rcond=None)[0]
        local = self.track @ inverses[:, :3, :3].swapaxes(1, 2) + constant[:, None] * inverses[:, None, :3, 3]
        changes = to_tensor((local - local[0]).transpose(1, 2, 0), device)
        functions = to_tensor(self.functions, device)

        def offsets(vertices: Ints, frames: slice) -> Tensor:
            rows = SparseMatrix(self.interpolation(vertices), device) @ functions
            return (rows @ changes[..., frames].flatten(1)).unflatten(1, (3, -1))

        count, size = len(self.points), float(np.ptp(self.nodes @ inverses[0, :3, :3].T, axis=0).max())
        motion = VertexMotion(count, len(self.track), np.arange(count), offsets, device)
        some = changes[..., :: len(self.track) // 200 + 1].flatten(1)
        travel = float((functions[::7] @ some).square().mean()) ** 0.5 + 1e-30
        tolerance, none = min(KEY_TOLERANCE, MOST_KEY_ERROR * size / travel), np.zeros((0, count, 3), np.float32)
        return (yield from principal_keys(motion, none, tolerance, most, KEY_NOISE * size))

    def to_bytes(self) -> bytes:
        """Without the points, which their object holds."""
        arrays = {entry.name: getattr(self, entry.name) for entry in fields(self)[1:]}
        np.savez_compressed(buffer := io.BytesIO(), version=FORMAT_VERSION, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, name: str, points: Floats) -> "Deformation":
        try:
            arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
            if arrays.pop("version") > FORMAT_VERSION:
                raise SuppleError(f"{name!r} was simulated by a newer Supple: update the add-on")
            deformation = cls(points, **arrays)
            deformation._check()
        except SuppleError:
            raise
        except Exception as error:  # zipfile and numpy fail on damaged bytes in a dozen ways
            raise SuppleError(f"The simulation that {name!r} holds is damaged: simulate it again") from error
        if len(deformation.owners) != len(points):
            raise SuppleError(f"{name!r} has gained or lost points since it was simulated: simulate it again")
        return deformation

    def _check(self) -> None:
        """Raises ValueError. scipy follows an index that is out of range, and crashes."""
        (count, handles), frames = self.functions.shape, len(self.track)
        shapes = [each.shape for each in (self.nodes, self.track, self.rigid_motion, self.elements, self.owners)]
        is_whole = shapes == [(count, 3), (frames, handles, 3), (frames, 4, 4), (len(self.elements), 8), shapes[4][:1]]
        for indices, size in ((self.elements, count), (self.owners, len(self.elements))):
            is_whole &= indices.dtype.kind == "i" and indices.ndim > 0 and 0 <= indices.min() <= indices.max() < size
        for values in (self.nodes, self.functions, self.track, self.rigid_motion):
            is_whole &= values.dtype.kind == "f" and values.size > 0 and bool(np.isfinite(values).all())
        if not is_whole:
            raise ValueError("its arrays do not fit one another")
