"""Which triangles of a deforming mesh cross each other, exactly, in many poses at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.linalg import cross

from ..core.arrays import Bools, Floats, Ints, Table, places_within
from ..core.kernels import Kernel
from ..core.linalg.sparse import group_sums, table_to_matrix
from ..core.linalg.tensors import to_array, to_indices
from ..rig.deformer import Deformer, Poses
from ..rig.skin_bounds import bound_patches

_FAN = 4  # children of a node
# Of a body of size 1: a smaller triangle crosses nothing. Skin that is scaled to nothing, to hide it, lies in one
# point, where all its pairs would be tried.
_SPECK = 1e-4
_MOST_ROOTS = 160
_MOST_MASKED = 2500  # nodes of a level that gets a table of the pairs worth testing
_MOST_PAIRS = 30_000  # at a time, to bound the memory
_find_crossings, _order_in_space = Kernel(__file__, "find_crossings"), Kernel(__file__, "order_in_space")


@dataclass(frozen=True)
class Crossings(Table):
    poses: Ints  # (C,) ascending
    triangles: Ints  # (C, 2)
    corners: Floats  # (C, 2, 3, 3) of both triangles
    barycentric: Floats  # (C, 2, 3): a point that lies in both

    @property
    def points(self) -> Floats:
        points: Floats = np.einsum("ci,cij->cj", self.barycentric[:, 0], self.corners[:, 0])
        return points

    def within(self, poses: slice) -> "Crossings":
        """Those of some poses, which then count from the first of them."""
        some = self.take(slice(*np.searchsorted(self.poses, [poses.start, poses.stop])))
        return replace(some, poses=some.poses - poses.start)

    @classmethod
    def from_columns(cls, poses: Ints, triangles: Ints, corners: Floats, barycentric: Floats) -> "Crossings":
        """As a kernel returns them."""
        return cls(poses, triangles.reshape(-1, 2), corners.reshape(-1, 2, 3, 3), barycentric.reshape(-1, 2, 3))


class TreeTables(NamedTuple):
    """A `BoxTree` of L levels, for crossing_search.hpp."""

    triangles: Ints  # (T, 3)
    level_starts: Ints  # (L + 1,) into the next
    children: Ints  # (nodes, _FAN)
    mask_starts: Ints  # (L,) into the next, or -1
    masks: Bools
    root_pairs: Ints  # (n, 2)


class BoxTree:
    """Bounding boxes whose hierarchy is built once, at rest, and refitted to each pose."""

    def __init__(self, vertices: Floats, triangles: Ints, pieces: Ints, sites: Ints, wanted: Bools) -> None:
        """No box spans two of the triangles' `pieces`. Only pairs whose `sites` are `wanted` together are tested."""
        self._triangles = triangles
        sizes, depth = np.bincount(pieces), 1
        while np.ceil(sizes / _FAN**depth).sum() > max(_MOST_ROOTS, 2 * len(sizes)):
            depth += 1
        places = spatial_order(vertices[triangles].mean(1), pieces)
        corners = table_to_matrix(triangles, 1.0, len(vertices))
        patches = [corners[:0]]
        members = sparse.csr_array(group_sums(sites, len(wanted)).T)
        self._children: list[Ints] = []  # of each level from the leaves up: (nodes, _FAN), padded with -1
        self._masks: list[Bools | None] = []
        for level in range(depth):
            keys = pieces * len(triangles) + places // _FAN
            nodes, firsts, parents = np.unique(keys, return_index=True, return_inverse=True)
            children = np.full((len(nodes), _FAN), -1)
            children[parents, places % _FAN] = np.arange(len(parents))
            pieces, places = pieces[firsts], places[firsts] // _FAN
            sums = group_sums(parents, len(nodes))
            members, corners = (sums @ members).astype(np.float32), sums @ corners
            patches += [corners] if level else []
            self._children.append(children)
            is_masked = len(nodes) <= _MOST_MASKED or level == depth - 1  # the search starts from the roots' pairs
            self._masks.append(members @ (members @ wanted).T > 0 if is_masked else None)
        self.patches = sparse.csr_array(sparse.vstack(patches), dtype=bool)  # the vertices of each node but the leaves

    @cached_property
    def tables(self) -> TreeTables:
        masks = [np.zeros(0, bool) if mask is None else mask.ravel() for mask in self._masks]
        sizes = np.array([len(mask) for mask in masks])
        return TreeTables(
            self._triangles.astype(np.int32),
            np.cumsum([0, *map(len, self._children)], dtype=np.int32),
            np.concatenate(self._children).astype(np.int32),
            np.where(sizes > 0, np.cumsum(sizes) - sizes, -1),
            np.concatenate(masks),
            np.ascontiguousarray(np.argwhere(np.triu(np.asarray(self._masks[-1]), 1)), np.int32),
        )

    def crossings(self, points: Tensor) -> Crossings:
        """For the (V, f, 3) vertices of f poses, with all boxes refitted at once."""
        device = points.device
        triangles = to_indices(self._triangles, device)
        children = [to_indices(table, device) for table in self._children]
        boxes = self._refit(points, triangles, children)
        roots = to_indices(self.tables.root_pairs, device)
        first, second = boxes[-1][roots[:, 0]], boxes[-1][roots[:, 1]]
        which, poses = _overlap(first, second).nonzero().T
        pairs = torch.column_stack([poses, roots[which]])
        for level in range(len(children) - 1, -1, -1):
            pairs = torch.cat([_descend(some, children[level], boxes[level]) for some in pairs.split(_MOST_PAIRS)])
            if level and (mask := self._masks[level - 1]) is not None:
                pairs = pairs[torch.from_numpy(mask).to(device)[pairs[:, 1], pairs[:, 2]]]
        found = Crossings.joined([_crossing_ones(some, triangles, points) for some in pairs.split(_MOST_PAIRS)])
        return found.take(np.argsort(found.poses))

    @staticmethod
    def _refit(points: Tensor, triangles: Tensor, children: list[Tensor]) -> list[Tensor]:
        """(nodes, f, 6) for each level: the low corner and the negated high one, so that a union is a minimum."""
        boxes = [torch.cat([points, -points], -1)]
        for table in (triangles, *children):
            first, *others = torch.where(table < 0, table[:, :1], table).T.contiguous()
            union = boxes[-1].index_select(0, first)
            for other in others:
                torch.minimum(union, boxes[-1].index_select(0, other), out=union)
            if table is triangles:
                union.masked_fill_((union[..., :3] + union[..., 3:]).amin(-1, keepdim=True) > -_SPECK, torch.inf)
            boxes.append(union)
        return boxes[1:]


class SkinCrossings:
    """Of a skinned mesh. On the CPU, only the vertices that come near another part are skinned."""

    def __init__(self, tree: BoxTree, deformer: Deformer) -> None:
        self._tree, self._deformer = tree, deformer
        self.bounds = None if deformer.is_batched else bound_patches(deformer.skin.tables, tree.patches)

    def __call__(self, transforms: Floats, key_values: Floats) -> Crossings:
        """For (f, B, 4, 4) transforms and (f, K) values."""
        if self.bounds is None:
            return self._tree.crossings(self._deformer(transforms, key_values))
        return self.of_poses(self._deformer.poses(transforms, key_values))

    def of_poses(self, poses: Poses) -> Crossings:
        """On the CPU."""
        return Crossings.from_columns(
            *_find_crossings(self._tree.tables, self.bounds, self._deformer.skin.tables, poses)
        )


def _crossing_ones(pairs: Tensor, triangles: Tensor, points: Tensor) -> Crossings:
    """Of (n, 3) rows of a pose and two triangles."""
    rows = triangles[pairs[:, 1:]] * points.shape[1] + pairs[:, :1, None]
    corners = points.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
    crossing, barycentric = intersect_triangles(corners)
    pairs = pairs[crossing]
    return Crossings(*(to_array(part) for part in (pairs[:, 0], pairs[:, 1:], corners[crossing], barycentric)))


def intersect_triangles(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Of (n, 2, 3, 3) pairs: the indices of the C that cross, and (C, 2, 3) barycentric weights of a common point.

    Each triangle cuts the other's plane in a segment. Both lie on one line, and the triangles cross where they overlap.
    """
    corners = corners - corners[:, :1, :1]
    normals = cross(corners[:, :, 1] - corners[:, :, 0], corners[:, :, 2] - corners[:, :, 0])
    heights = _dot(corners - corners.flip(1)[:, :, :1], normals.flip(1)[:, :, None])
    above = (heights > 0).int()
    counts = above[..., 0] + above[..., 1] + above[..., 2]
    straddling = (counts % 3 != 0).all(1).nonzero()[:, 0]
    corners, normals, heights, above, counts = (part[straddling] for part in (corners, normals, heights, above, counts))

    lone = torch.where(counts[..., None] == 1, above, 1 - above).to(corners.dtype)  # the corner alone on its side
    others = torch.stack([lone.roll(1, -1), lone.roll(2, -1)], 2)
    lone_height = _dot(lone, heights)[..., None]
    shares = lone_height / (lone_height - _dot(others, heights[:, :, None]))
    ends = lone[:, :, None].lerp(others, shares[..., None])  # (n, triangle, end, 3)
    along = _dot(ends, _dot(corners, cross(normals[:, 0], normals[:, 1])[:, None, None])[:, :, None])
    start, stop = along.amin(2).amax(1), along.amax(2).amin(1)
    middle = ((start + stop)[:, None] / 2 - along[..., 0]) / (along[..., 1] - along[..., 0])
    crossing = (start < stop).nonzero()[:, 0]
    return straddling[crossing], ends[:, :, 0].lerp(ends[:, :, 1], middle[..., None])[crossing]


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """Several times quicker than a reduction over so short a dimension."""
    products = first * second
    return products[..., 0] + products[..., 1] + products[..., 2]


def _overlap(first: Tensor, second: Tensor) -> Tensor:
    return (first + second.roll(3, -1)).amax(-1) <= 0


def _descend(pairs: Tensor, children: Tensor, boxes: Tensor) -> Tensor:
    """From (n, 3) rows of a pose and two nodes, to those of their children that overlap."""
    nodes = children[pairs[:, 1:]].permute(1, 2, 0)  # (2, _FAN, n): the long dimension last, where it vectorises
    rows = (nodes.clamp_min(0) * boxes.shape[1] + pairs[:, 0]).flatten()
    first, second = boxes.flatten(0, 1).index_select(0, rows).T.contiguous().unflatten(1, nodes.shape).unbind(1)
    gaps = (first[:, :, None] + second.roll(3, 0)[:, None]).amax(0)
    left, right, which = ((gaps <= 0) & (nodes[0, :, None] >= 0) & (nodes[1] >= 0)).nonzero().T
    return torch.column_stack([pairs[which, 0], nodes[0, left, which], nodes[1, right, which]])


def spatial_order(centres: Floats, pieces: Ints) -> Ints:
    """Each point's place in its piece, such that aligned runs of any power of two are compact."""
    order, sizes, places = np.argsort(pieces, kind="stable"), np.bincount(pieces), np.empty(len(pieces), np.int64)
    _order_in_space(np.nan_to_num(centres), sizes, order)
    places[order] = places_within(sizes)
    return places
