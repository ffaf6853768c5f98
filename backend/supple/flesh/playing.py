"""A skin through a clip, some frames at a time: in the world, but at the scale of rest space."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ..core.arrays import Floats, Ints, Table
from ..core.kernels import Kernel
from ..core.linalg.sparse import SparseRows
from ..core.linalg.tensors import HOST
from ..rig.character import Character
from ..rig.clip import Clip, ShapeKeys
from ..rig.deformer import Deformer, SkinnedPoints
from ..rig.rotations import uniform_scales
from ..rig.skinning import Blend, LocalFrames, MeasuredSkinning, Skinning

_GONE = 1e-6  # a character that is scaled to this, to hide it, counts as being at rest
_play_skin, _track_probes = Kernel(__file__, "play_skin"), Kernel(__file__, "track_probes")


@dataclass(frozen=True)
class PosedSkin(Table):
    """n vertices on f frames."""

    points: Floats  # (f, n, 3)
    jacobians: Floats  # (f, n, 3, 3): offset per rest-space offset
    scales: Floats  # (f,) of the world
    bone_scales: Floats  # (f, B) beyond that
    handedness: Floats  # (f,) -1 where the world is mirrored, and 1 elsewhere

    def track(self, tracking: SparseRows) -> tuple[Floats, Floats]:
        """(f, P, 3) each, by a `Skin`'s matrix: its probes, and normals as long as the skin is stretched in area."""
        points, normals = np.empty((2, len(self.points), len(tracking.starts) // 3, 3), np.float32)
        _track_probes(tracking, self.points, self.handedness, points, normals)
        return points, normals


@dataclass(frozen=True)
class PosedBones:
    """On f frames, at the scale of rest space."""

    frames: Ints  # (f,) within the clip
    transforms: Floats  # (f, B, 4, 4)
    key_values: Floats  # (f, K)
    scales: Floats  # this and the next two as in `PosedSkin`
    bone_scales: Floats
    handedness: Floats


class PlayedSkin:
    """Some of a character's vertices. A short clip holds its last pose."""

    def __init__(
        self,
        character: Character,
        clip: Clip,
        vertices: Ints,
        keys: ShapeKeys | None = None,
        measured: MeasuredSkinning | None = None,
        device: torch.device = HOST,
    ) -> None:
        """The `device` is that of the `deformer` and the `local_frames`; `pose` is the CPU's way."""
        count = len(character.vertices)
        dual = np.zeros(count, bool) if character.dual_quaternion is None else character.dual_quaternion
        keys = keys or ShapeKeys(np.zeros((0, count, 3)), np.zeros((len(clip.transforms), 0)))
        skin = SkinnedPoints(character.vertices, character.weights, dual, keys.offsets)
        skin = skin if np.array_equal(vertices, np.arange(count)) else skin.take(vertices)
        self.deformer, self._tables = Deformer(skin, character.skeleton.heads, device), skin.tables
        self._character, self._vertices, self._device = character, vertices, device
        self._clip, self._values, self._measured = clip, keys.values, measured
        if measured:
            self._shared = np.intersect1d(vertices, measured.vertices, assume_unique=True, return_indices=True)[1:]

    def bones(self, frames: Ints, scales: Floats | None = None, *, is_centred: bool = False) -> PosedBones:
        """The world's (f,) `scales` are the character's own, unless they are given."""
        frames = np.minimum(frames, len(self._values) - 1)
        transforms = self._clip.transforms[frames]
        bone_scales = uniform_scales(transforms[..., :3, :3])
        scales = np.maximum(np.median(bone_scales, axis=1), _GONE) if scales is None else scales
        handedness = np.where(np.median(np.linalg.det(transforms[..., :3, :3]), axis=1) < 0, -1, 1)
        if is_centred:  # for single precision, far from the origin
            transforms[..., :3, 3] -= transforms[..., :3, 3].mean(1, keepdims=True)
        transforms[..., :3, :] /= scales[:, None, None, None]
        transforms[scales <= _GONE], bone_scales[scales <= _GONE] = np.eye(4), _GONE
        return PosedBones(frames, transforms, self._values[frames], scales, bone_scales / scales[:, None], handedness)

    def pose(self, frames: Ints, scales: Floats | None = None, *, is_centred: bool = False) -> PosedSkin:
        bones, shape = self.bones(frames, scales, is_centred=is_centred), (len(frames), len(self._vertices), 3)
        points, jacobians = np.empty(shape, np.float32), np.empty((*shape, 3), np.float32)
        _play_skin(self._tables, self.deformer.poses(bones.transforms, bones.key_values), points, jacobians)
        if self._measured:
            ours, theirs = self._shared
            measured = self._measured.jacobians[np.ix_(bones.frames, theirs)]
            jacobians[:, ours] = measured / bones.scales[:, None, None, None]
        return PosedSkin(points, jacobians, bones.scales, bones.bone_scales, bones.handedness)

    def local_frames(self, bones: PosedBones) -> LocalFrames:
        if measured := self._measured:
            measured = replace(measured, jacobians=measured.jacobians[bones.frames] / bones.scales[:, None, None, None])
        skinning = Skinning(self._character, replace(self._clip, transforms=bones.transforms), self._device, measured)
        return skinning.blended(self._blend, self._vertices, slice(None))

    @cached_property
    def _blend(self) -> Blend:
        return Blend(self.deformer.skin.weights, self._device)
