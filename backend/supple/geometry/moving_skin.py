"""Another character's skin through a clip, as something to stay out of."""

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import UP, Floats, Ints, unit
from ..rig.character import Character
from ..rig.deformer import SkinnedPoints
from .surface import even_samples

_SPACING = 0.007  # of the body's size: about a finger's thickness
_REACH = 0.06  # of that size: no deeper overlap is seen


class MovingSkin:
    def __init__(self, character: Character, transforms: Floats) -> None:
        """(F, B, 4, 4) from its rest space to the world. The last frame holds."""
        self.name, self._transforms, self._reach = character.name, transforms, _REACH * character.size
        samples = even_samples(character, _SPACING * character.size)
        self._skin = SkinnedPoints.linear(character.vertices, character.weights).mixed(samples.interpolation)
        self._normals = SkinnedPoints.linear(unit(samples.area_vectors), self._skin.weights)

    def gaps(self, frames: Ints, points: Floats) -> tuple[Floats, Floats]:
        """How far (n, 3) points are outside it on their (n,) frames, and which way is out. Infinite if they are far."""
        gaps, normals = np.full(len(points), np.inf), np.tile(UP, (len(points), 1))
        order, everything = np.argsort(frames, kind="stable"), np.ones(len(self._skin.points), bool)
        for own in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1) if len(order) else ():
            pose = self._transforms[[np.clip(frames[own[0]], 0, len(self._transforms) - 1)]]
            skin, asked = self._skin.posed(pose, everything)[0], points[own]
            near = ((skin > asked.min(0) - self._reach) & (skin < asked.max(0) + self._reach)).all(1)
            if not near.any():
                continue
            skin, outwards = skin[near], unit(self._normals.posed(pose * [1, 1, 1, 0], near)[0])
            tree = KDTree(skin, balanced_tree=False, compact_nodes=False)
            distances, nearest = tree.query(asked, distance_upper_bound=self._reach)
            found = np.isfinite(distances)
            own, nearest, distances = own[found], nearest[found], distances[found]
            heights = ((points[own] - skin[nearest]) * outwards[nearest]).sum(1)
            # A point far to the side of its nearest sample is past an edge, whatever that one's normal says.
            is_beside = distances > 2 * np.abs(heights) + _SPACING / _REACH * self._reach
            gaps[own], normals[own] = np.where(is_beside, distances, heights), outwards[nearest]
        return gaps, normals
