"""How the bones of a body branch: how far each reaches, and which chains mirror each other."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from ..core.arrays import Floats
from ..rig.character import Character
from .bone_names import is_control


@dataclass(frozen=True)
class Branches:
    """Two chains that mirror each other, from their first bones to their farthest."""

    base: int  # the bone that both hang from
    chains: tuple[list[int], list[int]]
    length: float


class Branching:
    """Without controls and props. Lengths do not depend on the rest pose, which need not look like a body."""

    def __init__(self, figure: Character, poses: Floats) -> None:
        """`poses` is (P, B, 3) joints: the rest pose, then any others."""
        self.figure, self.poses = figure, poses
        skeleton, lineage = figure.skeleton, figure.skeleton.lineage
        self.names, self.heads = skeleton.names, skeleton.heads
        if figure.has_skin:
            is_flesh = figure.weights.sum(axis=0) > 0
        else:
            is_flesh = np.array([not is_control(name) for name in self.names])
        is_flesh &= np.array([bool(name) for name in self.names], bool)
        self.bones = np.flatnonzero(lineage[is_flesh].any(0)).tolist()
        self.depths = lineage.sum(1)
        self.counts = lineage[self.bones].sum(0)  # of each bone's subtree
        self.children: dict[int, list[int]] = {bone: [] for bone in self.bones}
        self.reach = np.zeros(len(self.names))  # the longest way down from each joint
        for bone in sorted(self.bones, key=lambda bone: -self.depths[bone]):
            if (parent := int(skeleton.parents[bone])) >= 0:
                self.children[parent].append(bone)
                self.reach[parent] = max(self.reach[parent], self.span(parent, bone))

    def distance(self, first: int, second: int) -> float:
        return float(np.linalg.norm(self.heads[first] - self.heads[second]))

    def span(self, parent: int, child: int) -> float:
        return self.distance(parent, child) + float(self.reach[child])

    def chain(self, bone: int) -> list[int]:
        """From a bone down its longest way."""
        chain = [bone]
        while children := self.children[chain[-1]]:
            chain.append(max(children, key=lambda child: (self.span(chain[-1], child), self.counts[child])))
        return chain

    def common_ancestor(self, *bones: int) -> int | None:
        shared = np.flatnonzero(self.figure.skeleton.lineage[list(bones)].all(0))
        return int(shared[self.depths[shared].argmax()]) if len(shared) else None

    @cached_property
    def mirrored_branches(self) -> list[Branches]:
        """All but those that lie within others, as fingers do."""
        found: list[Branches] = []
        for base in sorted(self.bones, key=lambda bone: self.depths[bone]):
            if any(self.figure.skeleton.lineage[base, chain[0]] for branches in found for chain in branches.chains):
                continue
            children = [child for child in self.children[base] if self.reach[child] > 0]
            taken: set[int] = set()
            for difference, *two in sorted((self._difference(base, a, b), a, b) for a, b in combinations(children, 2)):
                first, second = map(int, two)
                if difference < 0.45 and taken.isdisjoint(two) and not all(map(self._ends_in_limbs, (first, second))):
                    taken |= {first, second}
                    length = (self.reach[first] + self.reach[second]) / 2
                    found.append(Branches(base, (self.chain(first), self.chain(second)), float(length)))
        return found

    def _ends_in_limbs(self, top: int) -> bool:
        """The upper and the lower body can be as alike as two limbs, but each forks into a long pair of its own."""
        return any(
            self.reach[other] > 0.4 * self.reach[top]
            and self._difference(base, onward, other) < 0.45
            and self.distance(self.chain(onward)[-1], self.chain(other)[-1]) > 0.05 * self.reach[top]  # no IK twin
            for base, onward in pairwise(self.chain(top))
            for other in self.children[base]
        )

    def _difference(self, base: int, first: int, second: int) -> float:
        reaches, counts = self.reach[[first, second]], self.counts[[first, second]]
        offsets = abs(self.distance(base, first) - self.distance(base, second))
        return float(2 * (np.ptp(reaches) + offsets) / reaches.max() + 0.8 * np.ptp(counts) / counts.max())
