"""The dents' work round the membrane's solve, for many frames at once on a device other than the CPU.

The skin is posed there and stays there. Only its probes come back, with the pairs of them that may meet, for the solve
goes from frame to frame. These are the kernels of playing.cpp and pressing.cpp again, with the frames last.
"""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Floats, Ints
from ..core.linalg.sparse import from_rows
from ..core.linalg.tensors import SparseMatrix, ramped, to_array, to_indices, to_tensor, unit_vectors
from ..geometry.shortlist import PairFinder, Shortlists
from ..rig.skinning import LocalFrames
from .batched_creases import BatchedCreases
from .creases import Creases, Smoothing
from .playing import PlayedSkin, PosedBones
from .pressing import Jacobians, PosedProbes, Press, PressState
from .tuning import STRAYING


class BatchedPress:
    """Stretches call it from their threads. They solve side by side, and take turns on the device."""

    def __init__(self, played: Sequence[PlayedSkin], press: Press, creases: Creases, device: torch.device) -> None:
        """The skins are the character's proxy and then its partners', on this device."""
        self._played, self._press, self._device, self._turn = played, press, device, Lock()
        body, sides, count = press.body, press.body.sides, len(press.vertices)
        to_probes = from_rows(body.membrane.to_probes, len(body.deepest))
        slack = np.pad(STRAYING * (to_probes @ body.deepest), (0, len(sides.pressed) - count))
        limits = sides.rules.reach, sides.rules.lookahead
        self._find_pairs = PairFinder(sides.probes, *limits, slack, sides.is_yielding, device)
        self._tracking = [SparseMatrix(each, device) for each in press.tracking]
        self._to_probes = SparseMatrix(to_probes, device)
        self._from_probes = SparseMatrix(from_rows(body.membrane.from_probes, count), device)
        self._vertices = to_indices(press.vertices, device)
        self._outwards = to_tensor(sides.probes.normals[:count, :, None], device)
        self._creases = BatchedCreases(creases.tables, len(body.deepest), device)

    def __call__(self, frames: Ints, kept: slice, state: PressState) -> tuple[Floats, Smoothing]:
        """The (k, N, 3) dents of the frames that are `kept`, and their creases."""
        bones = [self._played[0].bones(frames)]
        bones += [each.bones(frames, bones[0].scales) for each in self._played[1:]]
        with self._turn:
            skins = [
                each.deformer(own.transforms, own.key_values).mT for each, own in zip(self._played, bones, strict=True)
            ]
            local = self._played[0].local_frames(bones[0])
            probes, shortlists = self._probes(skins, bones, local.take(self._vertices))
        dents = self._press.solve(probes, shortlists, frames, bones[0].scales, state)[kept]
        with self._turn:
            return dents, self._creases.smoothing(skins[0][..., kept], local.take(slice(None), kept), dents)

    def _probes(
        self, skins: list[Tensor], bones: list[PosedBones], local: LocalFrames
    ) -> tuple[PosedProbes, Shortlists]:
        tracked = map(self._tracked, self._tracking, skins, bones)
        points, stretched = map(torch.cat, zip(*tracked, strict=True))
        own, theirs = stretched.tensor_split([len(self._vertices)])
        normals = torch.cat([self._contact_normals(own, local), unit_vectors(theirs)])
        parts = [each.movedim(-1, 0).contiguous() for each in (points, stretched, normals, local.jacobians)]
        points_here, stretched_here, normals_here, matrices = map(to_array, parts)
        jacobians = Jacobians(matrices, np.arange(len(self._vertices)))
        return PosedProbes(points_here, stretched_here, normals_here, jacobians), self._find_pairs(parts[0], parts[2])

    def _tracked(self, tracking: SparseMatrix, skin: Tensor, bones: PosedBones) -> tuple[Tensor, Tensor]:
        points, along, across = (tracking @ skin).tensor_split(3)
        return points, torch.linalg.cross(along, across, dim=1) * to_tensor(bones.handedness, self._device)

    def _contact_normals(self, stretched: Tensor, local: LocalFrames) -> Tensor:
        tuning, around = self._press.body.tuning, self._to_probes @ (self._from_probes @ stretched)
        normals = unit_vectors(stretched + tuning.normal_smoothing * around)
        carried = unit_vectors(local.skin(self._outwards))
        return normals * ramped(tuning.upright, (normals * carried).sum(1, keepdim=True))
