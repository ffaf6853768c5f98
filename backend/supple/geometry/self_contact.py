"""Where a deforming skin meets itself, from probes that know their normals.

Two probes meet if they are near and face opposite ways. Each is measured against a weighted mean of all that it meets,
so that the answer changes smoothly as two skins slide over each other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.arrays import Bools, Floats, Ints, dot, smoothstep, unit

_OPPOSED = 0.1, 0.5  # cosines between one normal and the other's reverse, from not meeting to meeting fully
_THROUGH = 0.3, 0.45  # of both thicknesses together: skin that lies further behind is the far side of something
_SUPPORT = 1.2  # spacings to the side, beyond which a probe has no weight


@dataclass(frozen=True)
class SelfContacts:
    """c of the P probes, each with the place that it meets."""

    probes: Ints  # (c,)
    others: sparse.csr_array  # (c, P) weights, which sum to 1
    normals: Floats  # (c, 3) the way that each probe is pushed
    trust: Floats  # (c,) falls to 0 as a contact ceases to be one

    def __len__(self) -> int:
        return len(self.probes)

    @property
    def differences(self) -> sparse.csr_array:
        """(c, P): each probe less what it meets."""
        own = sparse.csr_array((np.ones(len(self)), self.probes, np.arange(len(self) + 1)), self.others.shape)
        return own - self.others

    def gaps(self, points: Floats) -> Floats:
        """(c,) for (P, 3) points; negative where the skins have passed through each other."""
        return dot(points[self.probes] - self.others @ points, self.normals)


@dataclass(frozen=True, eq=False)
class ContactProbes:
    """At rest."""

    points: Floats  # (P, 3)
    normals: Floats  # (P, 3) outwards
    thickness: Floats  # (P,) of the material behind each
    spacing: float

    def contacts(
        self,
        points: Floats,
        normals: Floats,
        depth: float,
        gap: float,
        may_meet: Callable[[Ints, Ints], Bools] | None = None,
    ) -> SelfContacts:
        """Of the probes as they are now, from `gap` apart to `depth` deep. `may_meet` chooses among pairs of them."""
        reach = float(np.hypot(max(depth, gap), 0.5 * self.spacing))
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        first, second = tree.query_pairs(reach, output_type="ndarray").T
        opposed = -dot(normals.take(first, 0), normals.take(second, 0))
        kept = np.flatnonzero(opposed > _OPPOSED[0])
        if may_meet:
            kept = kept[may_meet(first[kept], second[kept])]
        kept = kept[~self._are_back_to_back(first[kept], second[kept], 2.5 * reach)]
        first, second, opposed = first[kept], second[kept], opposed[kept]

        offsets, ways = points[first] - points[second], unit(normals[second] - normals[first])
        gaps, squares = dot(offsets, ways), dot(offsets, offsets)
        weights = np.maximum(1 - (squares - gaps**2) / (_SUPPORT * self.spacing) ** 2, 0.0) ** 3
        weights *= smoothstep(*_OPPOSED, opposed) * (1 - smoothstep(0.8 * reach, reach, np.sqrt(squares)))
        weights *= 1 - smoothstep(*_THROUGH, -gaps / (self.thickness[first] + self.thickness[second] + 1e-30))
        weights *= gaps > -np.hypot(depth, 0.5 * self.spacing)

        ours, theirs = np.append(first, second), np.append(second, first)
        weights, ways, gaps = np.tile(weights, 2), np.concatenate([ways, -ways]), np.tile(gaps, 2)
        if gap > self.spacing:  # so wide a search may see several skins in a row, of which the first hides the rest
            nearest = np.full(len(points), np.inf)
            np.minimum.at(nearest, ours, np.where(weights > 0.05, np.abs(gaps), np.inf))
            weights *= 1 - smoothstep(0.5, 1.0, (np.abs(gaps) - nearest[ours]) / self.spacing)
        totals = np.bincount(ours, weights, len(points))
        is_near = (totals > 1e-3) & (np.bincount(ours, weights * gaps, len(points)) < gap * totals)
        kept, probes = np.flatnonzero(is_near[ours] & (weights > 0)), np.flatnonzero(is_near)
        rows, shares = np.searchsorted(probes, ours[kept]), weights[kept] / totals[ours[kept]]
        others = sparse.csr_array((shares, (rows, theirs[kept])), shape=(len(probes), len(points)))
        pushes = np.column_stack([np.bincount(rows, shares * each, len(probes)) for each in ways[kept].T])
        return SelfContacts(probes, others, unit(pushes), smoothstep(0.0, 0.5, totals[probes]))

    def _are_back_to_back(self, first: Ints, second: Ints, near: float) -> Bools:
        """At rest: the two sides of one thing, or things that were made to overlap."""
        offsets, ways = self.points[first] - self.points[second], self.normals[second] - self.normals[first]
        distances = np.sqrt(dot(offsets, offsets))
        is_behind: Bools = (distances < near) & (dot(offsets, ways) < -0.6 * distances)
        return is_behind
