"""The target cut down to what retargeting moves: its driven bones, and the points of its skin that can touch."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...core.arrays import Bools, Floats, Ints, unit
from ...core.linalg.sparse import group_sums, row_argmax
from ...core.linalg.tensors import to_tensor
from ...humanoid.parts import SIDES, joined_parents
from ...humanoid.stance import Stance
from ...rig.kinematics import ForwardKinematics, Pose

_DIRECTIONS, _SOLE_DIRECTIONS = 60, 500


class Puppet:
    """n bones, of which the first is the hips. Limbs hang together here even where the rig parents them otherwise."""

    def __init__(self, stance: Stance, driven: set[int], device: torch.device) -> None:
        self.stance, self.device = stance, device
        figure, parts = stance.figure, stance.parts
        hips, parents = parts["hips"], joined_parents(figure, parts)

        def driven_lineage(bone: int) -> list[int]:
            lineage = []
            while bone >= 0 and hips not in lineage:
                lineage += [bone] if bone in driven else []
                bone = parents[bone]
            return lineage if hips in lineage else []

        lineages = [driven_lineage(bone) for bone in range(len(parents))]
        self.bones = sorted((bone for bone in driven if lineages[bone]), key=lambda bone: (len(lineages[bone]), bone))
        self.index = {bone: position for position, bone in enumerate(self.bones)}
        self._carriers = np.array([self.index[lineage[0]] if lineage else -1 for lineage in lineages])
        self.heads = stance.joints[self.bones]
        tree = np.array([-1] + [self.index[lineages[bone][1]] for bone in self.bones[1:]])
        self.kinematics = ForwardKinematics(tree, self.heads, device)

    def part(self, name: str) -> int:
        return self.index[self.stance.parts[name]]

    def below(self, name: str) -> Bools:
        """(n,) the part's bone and all that hang from it."""
        return self.kinematics.lineage[:, self.part(name)]

    @property
    def owners(self) -> Ints:
        """(N,) the bone that each skin point follows most."""
        return self._skin[0]

    @property
    def rest_points(self) -> Floats:
        """(N, 3) the skin points at rest."""
        return self._skin[2]

    def skin_points(self, pose: Pose, which: Bools) -> Tensor:
        """(F, points, 3) by linear skinning."""
        return self._skinned(pose, which, slice(0, 3))

    def lowest(self, pose: Pose, which: Bools) -> Tensor:
        """(F,) height of the lowest of some skin points."""
        if not which.any():
            return torch.full_like(pose.joints[:, 0, 0], torch.inf)
        return self._skinned(pose, which, slice(2, 3))[..., 0].amin(1)

    def _skinned(self, pose: Pose, which: Bools, axes: slice) -> Tensor:
        transforms = torch.cat([pose.rotations[:, :, axes], pose.joints[:, :, axes, None]], -1)
        return (transforms.transpose(1, 2).flatten(2) @ to_tensor(self._skin[1][which].T, self.device)).mT

    @cached_property
    def _skin(self) -> tuple[Ints, Floats, Floats]:
        """Each bone's outermost vertices: their owners, the (N, 4n) matrix that skins them, and their places."""
        figure, count = self.stance.figure, len(self.bones)
        if figure.vertices is None or figure.weights is None:
            points, weights = self._stand_in_skin()
        else:
            weights = figure.weights @ group_sums(self._carriers + 1, count + 1).T[:, 1:]
            carried = np.flatnonzero(weights.sum(axis=1) > 0.99)
            points, weights = figure.vertices[carried], sparse.csr_array(weights)[carried]
        owners = row_argmax(weights)
        directions = unit(np.random.default_rng(0).normal(size=(_SOLE_DIRECTIONS, 3)))
        around = np.vstack([directions[:_DIRECTIONS], np.eye(3), -np.eye(3)])
        below = np.vstack([around, directions * [0.3, 0.9, 0.3] - [0, 0, 0.5]])  # soles need many more
        is_foot = self.below("shin.L") | self.below("shin.R")
        extremes = []
        for bone in np.unique(owners):
            own, outwards = np.flatnonzero(owners == bone), (below if is_foot[bone] else around) @ self.stance.body.T
            extremes.append(own[(points[own] @ outwards.T).argmax(0)])
        chosen = np.unique(np.concatenate(extremes))
        arms = np.concatenate([points[chosen, None] - self.heads, np.ones((len(chosen), count, 1))], -1)
        return owners[chosen], (weights[chosen].toarray()[..., None] * arms).reshape(len(chosen), -1), points[chosen]

    def _stand_in_skin(self) -> tuple[Floats, sparse.csr_array]:
        """For a bare skeleton: its joints, and a heel and a ball under each foot."""
        stance = self.stance
        _, back, up = stance.body.T
        points, owners = list(self.heads), list(range(len(self.bones)))
        for foot in (self.part(f"foot.{side}") for side in SIDES):
            heel = self.heads[foot] - stance.ankle_height * up
            points += [heel, heel - 0.15 * stance.leg_length * back]
            owners += [foot, foot]
        return np.array(points), sparse.csr_array(np.eye(len(self.bones))[owners])
