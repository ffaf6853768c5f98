"""The tree that a character's flesh forms, which is often not the tree that its bones are parented in."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph

from ..core.arrays import Bools, Floats, Ints
from .character import Character


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The bones that carry skin, joined as their flesh is and rooted in the middle of the body."""

    bones: Ints  # every parent before its children
    parents: Ints  # (B,), -1 for the root and for bones without skin
    joints: Floats  # (B, 3), where each bone meets its parent, rest space

    @cached_property
    def subtrees(self) -> Bools:
        """(B, B): whether the second bone is the first or hangs from it."""
        below = np.eye(len(self.parents), dtype=bool)
        for bone in self.bones[:0:-1]:
            below[self.parents[bone]] |= below[bone]
        return below

    def are_jointed(self, first: Ints, second: Ints) -> Bools:
        """Whether pairs of bones are the same, or parent and child."""
        jointed: Bools = (first == second) | (self.parents[first] == second) | (self.parents[second] == first)
        return jointed


def name_words(name: str) -> list[str]:
    """'mixamorig:LeftUpLeg_01' gives left, up, leg."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(":")[2])]


def find_anatomy(character: Character) -> Anatomy:
    """Follow the rig's parenting where it links skin to skin, and shared weights elsewhere.

    That joins Rigify's loose deform chains, and feet that are parented to the root.
    """
    skeleton, weights, areas = character.skeleton, character.weights, character.vertex_areas
    bone_areas = weights.T @ areas
    bones = np.flatnonzero(bone_areas > 0)
    weighted = weights.multiply(areas[:, None]).T.tocsr()[bones]
    centres = weighted @ character.vertices / bone_areas[bones, None]
    shared = (weighted @ weights[:, bones]).toarray() / np.minimum.outer(bone_areas[bones], bone_areas[bones])
    apart = np.linalg.norm(centres[:, None] - centres, axis=-1) / character.size + 1e-6

    def is_near(joint: Floats, row: int) -> bool:
        skin = character.vertices[weighted[[row]].indices]
        return bool(np.linalg.norm(joint - joint.clip(skin.min(0), skin.max(0))) < 0.1 * character.size)

    costs = np.where(shared > 1e-3, 3.0 - shared, 3.0 + apart)
    position = {int(bone): index for index, bone in enumerate(bones)}
    rig_parents = [next((position[a] for a in skeleton.ancestors(bone) if a in position), -1) for bone in position]
    for child, parent in enumerate(rig_parents):
        # Some rigs parent every chain to one skinned root, far from where the chain's flesh is attached.
        if parent >= 0 and (shared[child, parent] > 1e-3 or is_near(skeleton.heads[bones[child]], parent)):
            costs[child, parent] = costs[parent, child] = 1.0
    links = csgraph.minimum_spanning_tree(np.triu(costs, 1)).toarray() > 0
    farthest = csgraph.shortest_path(np.where(links, apart, 0.0), directed=False).max(1)
    order, tree_parents = csgraph.breadth_first_order(links, int(farthest.argmin()), directed=False)

    parents, joints = np.full(len(bone_areas), -1), skeleton.heads.copy()
    for child in order[1:]:
        parent = tree_parents[child]
        parents[bones[child]] = bones[parent]
        if rig_parents[parent] == child:  # the way down the spine runs against the rig's parenting
            joints[bones[child]] = skeleton.heads[bones[parent]]
    return Anatomy(bones[order], parents, joints)
