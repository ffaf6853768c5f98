"""A skinned character and its motion, as plain arrays.

*Rest space* is the frame in which the unposed character is given. It may lie anywhere, in any unit, but it shares that
unit with the world.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints
from ..core.errors import SuppleError
from ..core.limits import check_size


@dataclass(frozen=True, eq=False)
class Skeleton:
    names: tuple[str, ...]
    parents: Ints  # (B,), -1 for a root
    rest: Floats  # (B, 4, 4), bone to rest space
    stands_for: Ints | None = None  # (B,) on a control rig: the bone of the body whose flesh each one carries

    @property
    def heads(self) -> Floats:
        """(B, 3) joint positions in rest space. Tails are not kept, because importers guess them."""
        return self.rest[:, :3, 3]

    def ancestors(self, bone: int) -> list[int]:
        """From the parent up to the root."""
        chain = []
        while (bone := int(self.parents[bone])) >= 0:
            chain.append(bone)
            if len(chain) > len(self.parents):
                raise SuppleError(f"The bone {self.names[bone]!r} is its own ancestor: correct the parents")
        return chain


def lineage_of(parents: Ints) -> Bools:
    """(B, B): whether the second bone is the first or one of its ancestors."""
    lineage, bones, above = np.eye(len(parents), dtype=bool), np.arange(len(parents)), np.asarray(parents)
    for _ in parents:
        if not (has_more := above >= 0).any():
            break
        bones, above = bones[has_more], above[has_more]
        lineage[bones, above], above = True, np.asarray(parents)[above]
    return lineage


@dataclass(frozen=True, eq=False)
class Character:
    """All of a character's meshes, joined into one."""

    name: str
    skeleton: Skeleton
    vertices: Floats  # (V, 3), rest space
    triangles: Ints  # (T, 3); seams, holes and overlaps are fine
    weights: sparse.csr_array  # (V, B), each row sums to 1
    dual_quaternion: Bools | None = None  # (V,), where skinning preserves volume; linear elsewhere
    props: Bools | None = None  # (V,), vertices of parts that are parented to a bone instead of skinned

    def __post_init__(self) -> None:
        check_size(repr(self.name), vertices=len(self.vertices), bones=len(self.skeleton.names))
        if not all(np.isfinite(values).all() for values in (self.vertices, self.skeleton.rest, self.weights.data)):
            raise SuppleError(f"{self.name!r} has vertices, bones or weights that are not numbers (NaN): repair them")
        if not np.allclose(self.weights.sum(axis=1), 1.0, atol=1e-3):
            raise SuppleError(f"{self.name!r} has vertices whose weights do not sum to 1: normalise them")
        if not self.vertex_areas.sum() > 1e-10 * np.square(self.vertices).max(initial=0.0):
            raise SuppleError(f"{self.name!r} has no faces with any area: give it a mesh with a surface")

    @cached_property
    def area_vectors(self) -> Floats:
        """(T, 3), each triangle's normal times its area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def vertex_areas(self) -> Floats:
        """(V,), a third of the area of the triangles round each vertex."""
        thirds = np.linalg.norm(self.area_vectors, axis=1) / 3
        return np.bincount(self.triangles.ravel(), np.repeat(thirds, 3), len(self.vertices)).astype(np.float64)

    @cached_property
    def size(self) -> float:
        """The longest side of the body's bounding box, without props and loose vertices."""
        on_surface = self.vertex_areas > 0
        body = on_surface if self.props is None else on_surface & ~self.props
        return float(np.ptp(self.vertices[body if body.any() else on_surface], axis=0).max())

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal only for characters with the same shape, skeleton and weights."""
        digest = hashlib.sha256(repr(self.skeleton.names).encode())
        skeleton, weights = self.skeleton, self.weights
        for part in (skeleton.parents, skeleton.rest, skeleton.stands_for, self.vertices, self.triangles, self.props):
            digest.update(b"" if part is None else part.tobytes())
        for part in (weights.data, weights.indices, weights.indptr):
            digest.update(part.tobytes())
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Motion:
    name: str
    transforms: Floats  # (F, B, 4, 4): rest space to the world, for what each bone carries
    fps: float

    def __post_init__(self) -> None:
        check_size(repr(self.name), frames=len(self.transforms), bones=self.transforms.shape[1])
        if not np.isfinite(self.transforms).all():
            raise SuppleError(f"{self.name!r} has poses that are not numbers (NaN): delete or correct those keys")
        if not 0 < self.fps < np.inf:
            raise SuppleError(f"{self.name!r} has a frame rate of {self.fps}: set a positive one")

    def check_moves(self, name: str, skeleton: Skeleton) -> None:
        if self.transforms.shape[1] != len(skeleton.names) or not len(self.transforms):
            raise SuppleError(f"{self.name!r} does not move the bones of {name!r}: retarget it first")


@dataclass(frozen=True, eq=False)
class ShapeKeys:
    """What changes a character's rest shape while a motion plays."""

    offsets: Floats  # (K, V, 3), rest space
    values: Floats  # (F, K)


@dataclass(frozen=True)
class MeasuredSkinning:
    """The deformation of vertices whose modifiers the backend cannot model, as the host application measured it."""

    vertices: Ints  # (P,), ascending
    jacobians: Floats  # (F, P, 3, 3): world offset per rest-space offset
