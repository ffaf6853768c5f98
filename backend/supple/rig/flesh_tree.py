"""The tree that a character's flesh forms, which is often not the tree that its bones are parented in."""

import numpy as np
from scipy.sparse import csgraph

from ..core.arrays import Floats, Ints
from .character import Character
from .skeleton import Skeleton


def find_flesh_tree(character: Character) -> Skeleton:
    """The bones that carry skin, joined as their flesh is and rooted in the middle of the body. Others hang loose.

    It follows the rig's parenting where that links skin to skin, and shared weights elsewhere, which joins
    Rigify's loose deform chains, and feet that are parented to the root.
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
    # On a control rig, a bone of the body leads on to the flesh that stands for it.
    carriers = bones if skeleton.stands_for is None else skeleton.stands_for[bones]
    flesh = {int(bone): index for index, bone in enumerate(carriers)} | position
    lineages = ([flesh.get(other, index) for other in skeleton.ancestors(bone)] for bone, index in position.items())
    rig_parents = [next((each for each in above if each != index), -1) for index, above in enumerate(lineages)]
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
    return skeleton.rejoined(parents, joints)


def flesh_bones(character: Character, tree: Skeleton) -> Ints:
    """Those with skin: the root of the flesh tree first, and every parent before its children."""
    return tree.order[(character.weights.T @ character.vertex_areas > 0)[tree.order]]
