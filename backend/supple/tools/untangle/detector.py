"""Finding penetrations: places where two pieces cross, and how deep they are in each other.

Crossings are exact. A penetration's depth is the shortest slide that parts its two pieces, measured on samples.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ...core.arrays import Bools, Floats, Ints, spread_directions
from ...core.kernels import Kernel
from ...geometry.crossings import Crossings, SkinCrossings
from ...rig.deformer import Deformer, Poses, in_lanes
from .depth_maps import depth_map_tables
from .model import CollisionModel
from .presses import Presses
from .tuning import PRESS_TOLERANCE

DIRECTIONS = spread_directions(160).astype(np.float32)  # the kernels take them 16 at a time
_KEPT_CROSSINGS = 40  # of a penetration's hundreds
_POINTS_AT_ONCE, _MOST_POSES = 4_000_000, 128
_PER_PENETRATION = ("frames", "pieces", "segments", "centres", "radii", "slides", "depths", "is_press")
_find_penetrations = Kernel(__file__, "find_penetrations")
_measure_penetrations = Kernel(__file__, "measure_penetrations")


@dataclass(frozen=True)
class Penetrations:
    """G penetrations and C of their crossings. The first piece of a pair is on the lighter segment, which gives way."""

    frames: Ints  # (G,)
    pieces: Ints  # (G, 2)
    segments: Ints  # (G, 2)
    centres: Floats  # (G, 3)
    radii: Floats  # (G,)
    slides: Floats  # (G, directions): how far the first must go to leave the hull of the second
    depths: Floats  # (G,)
    is_press: Bools  # (G,) the flesh takes it: only a rigid body would collide
    crossings: Crossings
    owners: Ints  # (C,) penetrations, ascending
    is_strict: Bools  # (C,) no overlap is allowed there

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, which: Bools) -> "Penetrations":
        if which.all():
            return self
        kept = which[self.owners]
        return Penetrations(
            **{name: getattr(self, name)[which] for name in _PER_PENETRATION},
            crossings=self.crossings.take(kept),
            owners=(np.cumsum(which) - 1)[self.owners[kept]],
            is_strict=self.is_strict[kept],
        )

    def strict(self) -> "Penetrations":
        """Those that cross where no overlap is allowed."""
        return self.take(np.bincount(self.owners[self.is_strict], minlength=len(self)) > 0)

    @staticmethod
    def joined(parts: "list[Penetrations]") -> "Penetrations":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *map(len, parts)])
        return Penetrations(
            **{
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in (*_PER_PENETRATION, "is_strict")
            },
            crossings=Crossings.joined([part.crossings for part in parts]),
            owners=np.concatenate([part.owners + start for part, start in zip(parts, starts, strict=False)]),
        )


class BodyTables(NamedTuple):
    """A `CollisionModel`, for detector.cpp."""

    triangles: Ints
    vertices: Floats
    vertex_bones: Ints  # (V,) that carry them most
    triangle_sites: Ints
    triangle_samples: Ints  # (T,) that tell their give
    crossing_at_rest: Ints
    site_samples: Ints
    site_pieces: Ints
    piece_ranks: Ints  # (P,) the lower gives way
    passing: Bools
    may_collide: Bools
    hulls: Ints
    directions: Floats = DIRECTIONS
    press_tolerance: float = PRESS_TOLERANCE
    kept_crossings: int = _KEPT_CROSSINGS


class Detector:
    """Its methods take (f, B, 4, 4) transforms in body space, and (f, K) values of the keys."""

    def __init__(
        self,
        body: CollisionModel,
        device: torch.device,
        key_offsets: Floats | None = None,
        clearance: float = 0.0,
        presses: Presses | None = None,
    ):
        """`key_offsets` is (K, V, 3) in rest space. `clearance`, in body space, thickens all skin by its half."""
        self.body, self.presses, skin, count = body, presses, body.skin, len(body.vertices)
        if clearance:
            skin = replace(skin, points=body.vertices + clearance / 2 * body.normals)
        if key_offsets is not None:
            partners = (0, 0), (0, count - key_offsets.shape[1]), (0, 0)
            skin = replace(skin, key_offsets=np.pad(key_offsets, partners) if body.partners else key_offsets)
        self._deformer, self._tables = Deformer(skin, body.heads, device), _body_tables(body, presses)
        self.skin = self._deformer.skin.tables
        self._crossings = SkinCrossings(body.tree, self._deformer)
        self.depth_maps = depth_map_tables(body, self.skin, presses)
        held = count if self._deformer.is_batched else skin.is_keyed.sum() + 1  # points that a pose keeps in memory
        self.batch = int(np.clip(_POINTS_AT_ONCE // held, 1, _MOST_POSES))  # poses that are best given at once

    def poses(self, transforms: Floats, key_values: Floats) -> Poses:
        """To go with `skin` into a kernel."""
        return self._deformer.poses(transforms, self._in_body_space(key_values))

    def following(self, interpolation: sparse.csr_array) -> Callable[[Floats, Floats], Floats]:
        """Gives (f, n, 3) points on the skin, which have these (n, V) weights."""
        sums = self._deformer.summing(interpolation)
        return lambda transforms, key_values: sums(transforms, self._in_body_space(key_values))

    def penetrations(self, transforms: Floats, key_values: Floats, with_presses: bool = True) -> Penetrations:
        """Their `frames` count from the first of the transforms."""
        poses, batch = self.poses(transforms, key_values), None
        if self._deformer.is_batched:
            batch = self._crossings(transforms, self._in_body_space(key_values))

        def find(some: slice) -> Penetrations:
            if batch is None:
                found = self._search(poses.take(some), with_presses)
            else:
                found = self._measure(poses.take(some), batch.within(some), with_presses)
            return replace(found, frames=found.frames + some.start)

        return Penetrations.joined(in_lanes(find, len(transforms)))

    def _search(self, poses: Poses, with_presses: bool) -> Penetrations:
        return self._from_columns(*self._find_penetrations(poses, with_presses))

    def _measure(self, poses: Poses, crossings: Crossings, with_presses: bool) -> Penetrations:
        found = _measure_penetrations(self._tables, self.depth_maps, self.skin, poses, crossings, with_presses)
        return self._from_columns(*found)

    @cached_property
    def _find_penetrations(self) -> Callable[[Poses, bool], tuple[np.ndarray, ...]]:
        tree, bounds = self.body.tree.tables, self._crossings.bounds
        return _find_penetrations.given(self._tables, self.depth_maps, self.skin, tree, bounds)

    def _from_columns(self, *found: np.ndarray) -> Penetrations:
        frames, pieces, centres, radii, slides, depths, is_press, owners, is_strict, *kept = found
        return Penetrations(
            frames=frames,
            pieces=pieces.reshape(-1, 2),
            segments=self.body.piece_segments[pieces.reshape(-1, 2)],
            centres=centres,
            radii=radii,
            slides=slides.reshape(-1, len(DIRECTIONS)),
            depths=depths.astype(float),
            is_press=is_press.view(bool),
            crossings=Crossings.from_columns(*kept),
            owners=owners,
            is_strict=is_strict.view(bool),
        )

    def _in_body_space(self, key_values: Floats) -> Floats:
        """The values are scaled in place of the offsets, which are many more."""
        return key_values / self.body.character.size


def _body_tables(body: CollisionModel, presses: Presses | None) -> BodyTables:
    segments, joints = body.segments, np.arange(len(body.segments))
    bulks = np.where(segments.limbs > 0, segments.costs, np.inf).round(1)
    ranks = np.lexsort((-joints, bulks, joints == segments.world)).argsort()
    return BodyTables(
        triangles=body.tree.tables.triangles,
        vertices=body.vertices.astype(np.float32),
        vertex_bones=body.skin.owners.astype(np.int32),
        triangle_sites=body.triangle_sites.astype(np.int32),
        triangle_samples=(body.triangle_samples if presses else body.sites[body.triangle_sites]).astype(np.int32),
        crossing_at_rest=body.crossing_at_rest,
        site_samples=body.sites,
        site_pieces=body.site_pieces,
        piece_ranks=ranks[body.piece_segments],
        passing=body.passing,
        may_collide=np.ascontiguousarray(body.folds.may_collide),
        hulls=body.hulls,
    )
