"""A skin through a clip, some frames at a time."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from ..core.arrays import Floats, Ints
from ..core.linalg.tensors import to_array
from ..rig.character import Character
from ..rig.clip import Clip, ShapeKeys
from ..rig.deformer import Deformer, SkinnedPoints
from ..rig.rotations import uniform_scales
from ..rig.skinning import LocalFrames, MeasuredSkinning, Skinning

CPU = torch.device("cpu")  # each frame's solve is small, and waits for the one before
_GONE = 1e-6  # a character that is scaled to this, to hide it, counts as being at rest


class PlayedSkin:
    """Sums of a character's vertices, in the world but at the scale of rest space. A short clip holds its last pose."""

    def __init__(
        self,
        character: Character,
        clip: Clip,
        sums: sparse.csr_array,
        keys: ShapeKeys | None = None,
        measured: MeasuredSkinning | None = None,
    ) -> None:
        """`sums` is (n, V)."""
        self._character, self._clip, self._measured = character, clip, measured
        count, used = len(character.vertices), np.unique(sums.indices)
        dual = np.zeros(count, bool) if character.dual_quaternion is None else character.dual_quaternion
        keys = keys or ShapeKeys(np.zeros((0, count, 3)), np.zeros((len(clip.transforms), 0)))
        points = SkinnedPoints(character.vertices, character.weights, dual, keys.offsets).take(used)
        self._deformer, self._values = Deformer(points, character.skeleton.heads, CPU), keys.values
        self._sums = sums[:, used].astype(np.float32)

    def scales(self, frames: Ints) -> Floats:
        """(f,) of the world."""
        scales: Floats = np.median(uniform_scales(self._clip.transforms[frames, :, :3, :3]), axis=1)
        return np.maximum(scales, _GONE)

    def handedness(self, frames: Ints) -> Floats:
        """(f,) -1 where the world is mirrored, and 1 elsewhere."""
        linear = self._clip.transforms[np.minimum(frames, len(self._values) - 1), :, :3, :3]
        return np.where(np.median(np.linalg.det(linear), axis=1) < 0, -1, 1)

    def points(self, frames: Ints, scales: Floats) -> Floats:
        """(n, f, 3)"""
        frames = np.minimum(frames, len(self._values) - 1)
        vertices = to_array(self._deformer(self._transforms(frames, scales), self._values[frames]))
        points: Floats = self._sums @ vertices.reshape(len(vertices), 3 * len(frames))
        return points.reshape(-1, len(frames), 3)

    def local_frames(self, vertices: Ints, frames: Ints, scales: Floats) -> LocalFrames:
        clip, measured = replace(self._clip, transforms=self._transforms(frames, scales)), self._measured
        measured = measured and replace(measured, jacobians=measured.jacobians[frames] / scales[:, None, None, None])
        return Skinning(self._character, clip, CPU, measured).local_frames(vertices, slice(None))

    def _transforms(self, frames: Ints, scales: Floats) -> Floats:
        transforms: Floats = self._clip.transforms[frames]
        transforms[..., :3, :] /= scales[:, None, None, None]
        transforms[scales <= _GONE] = np.eye(4)
        return transforms
