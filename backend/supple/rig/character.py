"""A character: its skeleton and its skin, if it has one, with what is costly to derive from them.

*Rest space* is the frame in which the unposed character is given. It may lie anywhere, in any unit, but it shares that
unit with the world. Retarget and Catch take a character that is `standing`: its rest space is the world, with Z up.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints
from ..core.cache import cached, digest
from ..core.errors import SuppleError
from ..core.limits import check_size
from ..core.linalg.sparse import group_sums, normalise_rows
from ..core.progress import Job, Result
from .clip import Clip
from .rotations import carried_points, rigid_transforms, transform_points
from .skeleton import Skeleton

_MOST_PROPS = 0.8  # share of the vertices beyond which parts that are parented to bones are the body itself

_derived: dict[str, tuple[bytes, Any]] = {}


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
    _: KW_ONLY
    origin: Floats = field(default_factory=lambda: np.zeros(3))  # of its object, rest space
    hints: Mapping[str, str] = field(default_factory=dict)  # part to bone name, as a VRM file declares them
    loose: frozenset[str] = frozenset()  # bones that are known to be no part of the body: added ones, and chains
    mesh_names: tuple[str, ...] = ()  # for reports
    meshes: Ints | None = None  # (V,) which of them each vertex is from

    def __post_init__(self) -> None:
        check_size(repr(self.name), vertices=len(self.vertices), bones=len(self.skeleton.names))
        if not all(np.isfinite(values).all() for values in (self.vertices, self.skeleton.rest, self.weights.data)):
            raise SuppleError(f"{self.name!r} has vertices, bones or weights that are not numbers (NaN): repair them")
        if not np.allclose(self.weights.sum(axis=1), 1.0, atol=1e-3):
            raise SuppleError(f"{self.name!r} has vertices whose weights do not sum to 1: normalise them")
        if self.has_skin:
            self.check_skin()

    @staticmethod
    def bare(name: str, skeleton: Skeleton, **more: Any) -> "Character":
        """One without skin."""
        weights = sparse.csr_array((0, len(skeleton.names)))
        return Character(name, skeleton, np.zeros((0, 3)), np.zeros((0, 3), np.int64), weights, **more)

    @property
    def has_skin(self) -> bool:
        return len(self.vertices) > 0

    @property
    def is_prop(self) -> Bools:
        """(V,) as `props`, unless those are the body itself, as on a robot."""
        if self.props is None or not self.has_skin or self.props.mean() >= _MOST_PROPS:
            return np.zeros(len(self.vertices), bool)
        return self.props

    def check_skin(self) -> None:
        if not (self.has_skin and self.vertex_areas.sum() > 1e-10 * np.square(self.vertices).max()):
            raise SuppleError(f"{self.name!r} has no faces with any area: give it a mesh with a surface")

    def joints(self, clip: Clip) -> Floats:
        """(F, B, 3) in the world."""
        return carried_points(clip.transforms, np.arange(len(self.skeleton.names)), self.skeleton.heads)

    def transforms(self, rotations: Floats, joints: Floats) -> Floats:
        """(F, B, 4, 4) that turn the bones by (F, B, 3, 3) and bring their heads to (F, B, 3)."""
        return rigid_transforms(rotations, self.skeleton.heads, joints)

    def carried_by(self, carriers: Ints, count: int) -> sparse.csr_array:
        """(V, count) weights, with each bone's handed to its one of (B,) carriers. -1 drops them."""
        return sparse.csr_array(self.weights @ group_sums(carriers + 1, count + 1).T[:, 1:])

    def only(self, kept: Bools) -> "Character":
        """With some of its (V,) vertices."""
        if kept.all():
            return self
        triangles = (np.cumsum(kept) - 1)[self.triangles[kept[self.triangles].all(1)]]
        of_vertices = self.dual_quaternion, self.props, self.meshes
        dual, props, meshes = (None if values is None else values[kept] for values in of_vertices)
        skin = {"vertices": self.vertices[kept], "triangles": triangles, "weights": self.weights[kept]}
        return replace(self, **skin, dual_quaternion=dual, props=props, meshes=meshes)

    def standing(self, placement: Floats) -> "Character":
        """Its body alone, placed in the world by (4, 4): without controls, the nameless bone and what a hand holds."""
        whole, bones = self.skeleton, np.arange(len(self.skeleton.names))
        is_body, carriers = np.array([bool(name) for name in whole.names]), bones
        if whole.stands_for is not None:
            carriers = whole.stands_for
            is_body &= (carriers == bones) & ((whole.parents >= 0) | np.isin(bones, whole.parents))
        skeleton, within = whole.reduced(np.flatnonzero(is_body))
        weights = self.carried_by(within[carriers], len(skeleton.names))
        kept = weights.sum(axis=1) > 0.99
        if self.has_skin:
            kept &= ~self.is_prop
        skin = self.only(kept)
        return Character(
            self.name,
            replace(skeleton, rest=placement @ skeleton.rest),
            transform_points(placement, skin.vertices),
            skin.triangles,
            normalise_rows(weights[kept]),
            origin=transform_points(placement, self.origin),
            hints=self.hints,
            loose=self.loose,
        )

    def derived(
        self, kind: str, make: Callable[[], Job[Result]], *inputs: object, on_disk: bool = False
    ) -> Job[Result]:
        """The latest of each kind is kept, and served again for as long as the character and `inputs` are the same.

        What is plain data, as `core.packing` has it, may also be kept `on_disk` for later runs and other processes.
        """
        key = digest(kind, self.fingerprint, sorted(self.loose), sorted(self.hints.items()), *inputs)
        if _derived.get(kind, (None,))[0] != key:
            _derived.pop(kind, None)  # before another is made
            _derived[kind] = key, (yield from cached(key, make, [self]) if on_disk else make())
        kept: Result = _derived[kind][1]
        return kept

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
        hashed = hashlib.sha256(repr(self.skeleton.names).encode())
        skeleton, weights = self.skeleton, self.weights
        for part in (skeleton.parents, skeleton.rest, skeleton.stands_for, self.vertices, self.triangles, self.props):
            hashed.update(b"" if part is None else part.tobytes())
        for part in (weights.data, weights.indices, weights.indptr):
            hashed.update(part.tobytes())
        return hashed.digest()

    @cached_property
    def stamp(self) -> bytes:
        """Equal only if everything about them is."""
        rest = self.name, self.dual_quaternion, self.origin, self.hints, self.loose, self.mesh_names, self.meshes
        return digest(self.fingerprint, rest)


def forget_derived() -> None:
    """What is on disk stays: `core.cache.clear` removes that."""
    _derived.clear()
