"""Finding penetrations: places where two pieces cross, and how deep they are in each other.

Crossings are exact. A penetration's depth is the shortest slide that parts its two pieces, measured on samples.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse

from ...core.arrays import Bools, Floats, Ints, Table, places_within, ranks, spread_directions, unit
from ...core.linalg.sparse import group_sums, row_argmax
from ...core.linalg.tensors import to_array
from ...geometry.crossings import Crossings
from ...rig.deformer import Deformer
from .model import CollisionModel, pair_numbers
from .presses import Presses
from .tuning import PRESS_TOLERANCE, SAMPLE_SPACING

_CELL, _CELLS = 1.2 * SAMPLE_SPACING, 40  # of a depth map
_BLUR = 0.4 * _CELL  # by which a depth map overstates, since a column's two samples are not exactly in line
_POINTS_AT_ONCE = 400_000
DIRECTIONS = spread_directions(160).astype(np.float32)
_PER_PENETRATION = ("frames", "pieces", "segments", "centres", "radii", "slides", "depths", "is_press")


@dataclass(frozen=True)
class Penetrations:
    """G penetrations and their C crossings. The first piece of each pair is on the lighter segment, which gives way."""

    frames: Ints  # (G,)
    pieces: Ints  # (G, 2)
    segments: Ints  # (G, 2)
    centres: Floats  # (G, 3)
    radii: Floats  # (G,)
    slides: Floats  # (G, directions): how far the first must go to leave the hull of the second
    depths: Floats  # (G,)
    is_press: Bools  # (G,) the flesh takes it: only a rigid body would collide
    crossings: Crossings
    owners: Ints  # (C,) penetrations
    is_strict: Bools  # (C,) no overlap is allowed there

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, which: Bools, crossings: Bools | None = None) -> "Penetrations":
        kept = which[self.owners] & (True if crossings is None else crossings)
        return Penetrations(
            **{name: getattr(self, name)[which] for name in _PER_PENETRATION},
            crossings=self.crossings.take(kept),
            owners=(np.cumsum(which) - 1)[self.owners[kept]],
            is_strict=self.is_strict[kept],
        )

    def strict(self) -> "Penetrations":
        """Those that cross where no overlap is allowed."""
        return self.take(np.isin(np.arange(len(self)), self.owners[self.is_strict]))

    @staticmethod
    def joined(parts: "list[Penetrations]") -> "Penetrations":
        starts = np.cumsum([0, *map(len, parts)])
        return Penetrations(
            **{
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in (*_PER_PENETRATION, "is_strict")
            },
            crossings=Crossings.joined([part.crossings for part in parts]),
            owners=np.concatenate([part.owners + start for part, start in zip(parts, starts, strict=False)]),
        )


@dataclass(frozen=True)
class Overlaps(Table):
    """Pairs of samples that lie in line, with the first behind the second."""

    owners: Ints  # (n,) penetrations
    samples: Ints  # (n, 2)
    depths: Floats  # (n,)
    allowed: Floats  # (n,) by a fold
    give: Floats  # (n,) allowed by the flesh

    @property
    def is_too_deep(self) -> Bools:
        """For both the fold and the flesh, by more than a depth map's doubt."""
        is_soft = (self.give > 0) & (self.allowed == 0)
        doubt = np.where(is_soft, np.minimum(_BLUR, PRESS_TOLERANCE * self.give), _BLUR)
        is_too_deep: Bools = self.depths > np.maximum(self.allowed, self.give) + doubt
        return is_too_deep


class Detector:
    def __init__(
        self,
        body: CollisionModel,
        device: torch.device,
        key_offsets: Floats | None = None,
        clearance: float = 0.0,
        presses: Presses | None = None,
    ):
        """`key_offsets` is (K, V, 3) in rest space. `clearance`, in body space, thickens all skin by its half."""
        self.body, self._device, count, weights = body, device, len(body.vertices), body.skin.weights
        self._skin, self.presses = body.skin, presses
        if clearance:
            self._skin = replace(self._skin, points=body.vertices + clearance / 2 * body.normals)
        if key_offsets is not None:
            partners = (0, 0), (0, count - key_offsets.shape[1]), (0, 0)
            self._skin = replace(self._skin, key_offsets=np.pad(key_offsets / body.character.size, partners))
        self._vertices, self._samples = Deformer(self._skin, body.heads, device), self.deformer(body.sampling)
        self._rest_samples, self._bones = body.sampling @ body.vertices, row_argmax(weights)
        self._sample_bones = row_argmax(sparse.csr_array(body.sampling @ weights))
        self._members = group_sums(body.sample_pieces, len(body.pieces))
        segments, joints = body.segments, np.arange(len(body.segments))
        bulks = np.where(segments.limbs > 0, segments.costs, np.inf).round(1)
        self._order = np.lexsort((-joints, bulks, joints == segments.world)).argsort()  # who gives way to whom
        self.batch = max(1, min(20, _POINTS_AT_ONCE // count))  # poses that are best given at once

    def deformer(self, interpolation: sparse.csr_array) -> Deformer:
        """Of other points on the skin."""
        return Deformer(self._skin.mixed(interpolation), self.body.heads, self._device)

    def samples(self, transforms: Floats, key_values: Floats) -> Floats:
        """(S, f, 3) for (f, B, 4, 4) transforms in body space."""
        return to_array(self._samples(transforms, key_values))

    def penetrations(self, transforms: Floats, key_values: Floats) -> Penetrations:
        """Their `frames` count from the first of the transforms."""
        body, count = self.body, len(self.body.pieces)
        crossings, allowed = self._crossings(transforms, key_values)
        sites, points = body.triangle_sites[crossings.triangles], crossings.points
        keys = crossings.poses * count**2 + body.site_pieces[sites] @ [count, 1]
        keys, owners = np.unique(keys, return_inverse=True)
        frames, pieces = keys // count**2, np.column_stack(np.divmod(keys % count**2, count))
        centres = group_sums(owners, len(keys)) @ points / np.bincount(owners)[:, None]
        radii, depths = np.zeros(len(keys)), np.zeros(len(keys))
        np.maximum.at(radii, owners, np.linalg.norm(points - centres[owners], axis=1))

        samples, strictest = self.samples(transforms, key_values), ranks(owners, -allowed) == 0
        slides = self._slides(samples, frames, pieces, sites[strictest][np.argsort(owners[strictest])])
        segments, is_press, is_strict = body.piece_segments[pieces], np.ones(len(keys), bool), allowed == 0
        if self.presses:
            is_strict &= self.presses.allowances(body.triangle_samples[crossings.triangles]) == 0
        penetrations = Penetrations(
            frames, pieces, segments, centres, radii, slides, depths, is_press, crossings, owners, is_strict
        )
        directions = shortest_slides(slides)
        overlaps = self.overlaps(samples, frames, penetrations, directions)
        own = overlaps.take(body.sample_pieces[overlaps.samples[:, 0]] == pieces[overlaps.owners, 0])  # without cuffs
        np.maximum.at(depths, own.owners, own.depths)
        np.maximum.at(depths, owners, np.minimum(crossings.separations(directions[owners]), _BLUR))
        counts = np.zeros(len(keys), bool)
        counts[owners[allowed == 0]] = counts[own.owners[own.depths > own.allowed + _BLUR]] = True
        is_press[owners[is_strict]] = is_press[overlaps.owners[overlaps.is_too_deep]] = False
        return penetrations.take(counts)

    def overlaps(self, samples: Floats, columns: Ints, penetrations: Penetrations, directions: Floats) -> Overlaps:
        """Look at each penetration along a direction. `columns` says where its frame is in `samples`."""
        across = unit(np.cross(directions, np.eye(3)[np.abs(directions).argmin(1)]))
        views = np.stack([across, np.cross(directions, across), directions], -1).astype(np.float32)

        def nearest(members: sparse.csr_array, side: int) -> tuple[Ints, Ints, Floats]:
            """The occupied cells of a depth map, and the sample in each that is furthest towards the other side."""
            pieces = penetrations.pieces[:, side]
            counts = np.diff(members.indptr)[pieces]
            owners = np.repeat(np.arange(len(counts)), counts)
            rows = members.indices[members.indptr[pieces][owners] + places_within(counts)].astype(np.int64)
            offsets = samples.reshape(-1, 3).take(rows * samples.shape[1] + columns[owners], 0)
            offsets -= penetrations.centres.astype(np.float32).take(owners, 0)
            seen = np.einsum("ni,nij->jn", offsets, views.take(owners, 0))
            radii = np.minimum(penetrations.radii + _CELL, 0.49 * _CELL * _CELLS)
            near = np.flatnonzero(seen[0] ** 2 + seen[1] ** 2 < radii[owners] ** 2)
            x, y = (seen[:2, near] / _CELL + _CELLS / 2).astype(int)
            cells, heights = (owners[near] * _CELLS + x) * _CELLS + y, seen[2, near]
            best = ranks(cells, heights if side else -heights) == 0
            return cells[best], rows[near][best], heights[best]

        others, seconds, highs = nearest(self._members, 1)

        def behind(members: sparse.csr_array) -> Overlaps:
            cells, firsts, lows = nearest(members, 0)
            cells, ours, theirs = np.intersect1d(cells, others, assume_unique=True, return_indices=True)
            pairs, depths = np.column_stack([firsts[ours], seconds[theirs]]), highs[theirs] - lows[ours] - _BLUR
            return self._allow(cells[depths > 0] // _CELLS**2, pairs[depths > 0], depths[depths > 0])

        own = behind(self._members)
        return Overlaps.joined([own, behind(self.presses.cuffs)]) if self.presses else own

    def _allow(self, owners: Ints, pairs: Ints, depths: Floats) -> Overlaps:
        """Without those that lie in a fold."""
        at_rest, bones, folds = self._rest_samples[pairs], self._sample_bones[pairs], self.body.folds
        ways = folds.ways.between(at_rest[:, 0], bones[:, 0], at_rest[:, 1], bones[:, 1])
        allowed = folds.allowances(self.body.sample_sites[pairs], at_rest, ways)
        give = self.presses.allowances(pairs) if self.presses else np.zeros(len(pairs))
        return Overlaps(owners, pairs, depths, allowed, give).take(np.isfinite(allowed))

    def _crossings(self, transforms: Floats, key_values: Floats) -> tuple[Crossings, Floats]:
        """Those that could count, with the lighter segment first; and their allowances."""
        body = self.body
        found = body.tree.crossings(self._vertices(transforms, key_values))
        corners, sites = body.triangles[found.triangles], body.triangle_sites[found.triangles]
        at_rest, bones, ways = body.vertices[corners], self._bones[corners], np.zeros(len(sites))
        unsure = body.folds.by_skin[sites[:, 0], sites[:, 1]] > 0
        (first, second), (ours, theirs) = at_rest[unsure].swapaxes(0, 1), bones[unsure].swapaxes(0, 1)
        each = body.folds.ways.between(first[:, :, None], ours[:, :, None], second[:, None], theirs[:, None])
        ways[unsure] = each.max((1, 2))
        allowed = body.folds.allowances(sites, np.einsum("ctk,ctki->cti", found.barycentric, at_rest), ways)
        counts = np.isfinite(allowed) & ~np.isin(pair_numbers(found.triangles), body.crossing_at_rest)
        counts &= ~body.passing[*body.site_pieces[sites].T]
        found = found.take(counts)
        first, second = body.site_segments[body.triangle_sites[found.triangles]].T
        swapped = self._order[first] > self._order[second]
        for values in (found.triangles, found.corners, found.barycentric):
            values[swapped] = values[swapped, ::-1]
        return found, allowed[counts]

    def _slides(self, samples: Floats, frames: Ints, pieces: Ints, crossed_sites: Ints) -> Floats:
        """By the support functions of both hulls, less what lies in a fold with the place where they cross."""
        slides = np.zeros((len(frames), len(DIRECTIONS)), np.float32)
        for side, sign in ((0, -1), (1, 1)):
            hulls = self.body.hulls[pieces[:, side]]
            counts = self.body.folds.may_collide[crossed_sites[:, 1 - side, None], hulls]
            hulls = self.body.sites[np.where(counts, hulls, crossed_sites[:, side, None])]
            points = samples.reshape(-1, 3).take(hulls * samples.shape[1] + frames[:, None], 0)
            slides += (torch.from_numpy(points) @ torch.from_numpy(sign * DIRECTIONS.T)).amax(1).numpy()
        return slides


def shortest_slides(costs: Floats) -> Floats:
    """(G, 3) the cheapest directions, averaged round the best so that they change smoothly."""
    near = DIRECTIONS[costs.argmin(1)] @ DIRECTIONS.T > 0.6
    return unit((near * np.exp((costs.min(1, keepdims=True) - costs) / 0.004)) @ DIRECTIONS)
