"""Keeping a body's skin out of its partner's. Lengths are in legs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ...core.arrays import Floats, Ints, Table, ranks, spread_directions, unit
from ...rig.deformer import SkinnedPoints
from .puppet import Puppet
from .tuning import PARTNER_CLEARANCE, PARTNER_REACH, PATCH

_SIDES = spread_directions(12)  # of a joint's skin, on each of which the deepest encounter is kept


@dataclass(frozen=True)
class Encounters(Table):
    """n points of a body's skin that are in a partner, or near it."""

    frames: Ints
    points: Ints
    gaps: Floats  # negative inside, or within the clearance
    normals: Floats  # (n, 3) of the partner's skin


def find_encounters(ours: Puppet, theirs: Puppet, joints: Ints) -> Encounters:
    """The deepest of `ours.proxy.whole_skin`, whose points go with these (N,) joints."""
    none = Encounters(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros((0, 3)))
    found = Encounters.joined([none, *_encounters(ours, theirs)])
    sides = (found.normals @ _SIDES.T).argmax(1)
    groups = (found.frames * (joints.max() + 1) + joints[found.points]) * len(_SIDES) + sides
    return found.take(ranks(groups, -found.gaps) == 0)


def patches(skin: SkinnedPoints, leg: float) -> tuple[Ints, Ints]:
    """One point of each patch of a skin, and the (N,) patch of each point."""
    _, firsts, patch = np.unique(skin.points // (PATCH * leg), axis=0, return_index=True, return_inverse=True)
    return firsts, patch.ravel()


def _encounters(ours: Puppet, theirs: Puppet) -> Iterator[Encounters]:
    skin, (other, normals), leg = ours.proxy.whole_skin, theirs.proxy.surface, ours.leg
    (our_firsts, our_patches), (their_firsts, their_patches) = patches(skin, leg), patches(other, leg)
    our_few, their_few = skin.take(our_firsts), other.take(their_firsts)
    for frame in ours.frames:
        our_pose, their_pose = ours.posed[[frame]], theirs.posed[[frame]]
        is_near = cdist(our_few.posed(our_pose)[0], their_few.posed(their_pose)[0]) < 2 * PATCH * leg
        if not is_near.any():
            continue
        which, theirs_near = is_near.any(1)[our_patches], is_near.any(0)[their_patches]
        points, places = skin.posed(our_pose, which)[0] / leg, other.posed(their_pose, theirs_near)[0] / leg
        distances, nearest = KDTree(places, balanced_tree=False).query(points, distance_upper_bound=PARTNER_REACH)
        found = np.isfinite(distances)
        outwards = unit(normals.posed(their_pose * [1, 1, 1, 0], theirs_near)[0][nearest[found]])
        heights = ((points[found] - places[nearest[found]]) * outwards).sum(1)
        # A point that is far to the side of its nearest sample is past an edge, whatever that one's normal says.
        facing = distances[found] < 2 * np.abs(heights) + 2 * PARTNER_CLEARANCE
        rows = np.flatnonzero(which)[found][facing]
        yield Encounters(np.full(len(rows), frame), rows, heights[facing] - PARTNER_CLEARANCE, outwards[facing])
