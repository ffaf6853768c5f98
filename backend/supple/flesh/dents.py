"""Pressing a character's flesh through a clip, whose pose stays as it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import linalg, sparse

from ..core.arrays import Bools, Floats, Ints, unit
from ..core.limits import check_size
from ..core.linalg.sparse import table_to_matrix
from ..core.linalg.tensors import to_array, to_tensor
from ..core.progress import Job, Progress, span
from ..geometry.obstacles import Obstacle
from ..rig.character import Character
from ..rig.clip import Clip, ShapeKeys, find_period
from ..rig.deformer import Deformer, SkinnedPoints
from ..rig.rotations import nearest_rotations, uniform_scales
from ..rig.skinning import MeasuredSkinning, Skinning, rotate
from .membrane import Membrane, Skin, prepare_membrane, prepare_skin
from .pressing import PosedSkin, Press
from .tuning import DAMPING_RATIO

_BATCH = 32  # frames that are skinned at once
_WARM_UP = 0.4  # seconds in which a dent forgets how it began
_CPU = torch.device("cpu")  # each frame's solve is small, and waits for the one before


@dataclass(frozen=True)
class Dents:
    """Vertex v is offset, before skinning, by `shares[v] @ field[frame, nodes[v]] * size + tuck[v]`."""

    field: Floats  # (F, N, 3), half precision
    nodes: Ints  # (V, k)
    shares: Floats  # (V, k)
    checks: Ints  # (n,) vertices that are spread evenly over the soft skin
    tuck: Floats  # (V, 3) takes covered skin in, on every frame
    size: Floats  # () of the body

    @property
    def to_vertices(self) -> sparse.csr_array:
        """(V, N), to rest-space units."""
        return table_to_matrix(self.nodes, self.shares * self.size, self.field.shape[1]).astype(np.float32)

    def offsets(self, vertices: Ints, frames: Ints | slice = slice(None)) -> Floats:
        """(f, n, 3) without the tuck."""
        field = self.field[frames].astype(np.float32).swapaxes(0, 1)
        offsets: Floats = self.to_vertices[vertices] @ field.reshape(len(field), 3 * field.shape[1])
        return offsets.reshape(len(vertices), field.shape[1], 3).swapaxes(0, 1)

    @property
    def deepest(self) -> float:
        batches = (slice(first, first + 1000) for first in range(0, len(self.field), 1000))
        return max(float(np.linalg.norm(self.offsets(self.checks, each), axis=-1).max(initial=0.0)) for each in batches)


def press_flesh(
    character: Character,
    clip: Clip,
    give: float,
    *,
    softness: Floats | None = None,
    shape_keys: ShapeKeys | None = None,
    excluded: Bools | None = None,
    obstacles: Sequence[Obstacle] = (),
    partners: Sequence[tuple[Character, Clip]] = (),
    measured: MeasuredSkinning | None = None,
    frequency: float = 4.4,
) -> Job[Dents]:
    """Dent the skin where it meets itself, the obstacles or the partners, by the share `give` of what it could take.

    `softness` is (V,), and automatic where it is NaN. The (V,) `excluded` vertices touch nothing. The skin has first
    been moved by `shape_keys`. A dent that is let go swings back at `frequency`, in Hz.
    """
    clip.check_moves(character.name, character.skeleton)
    membrane = yield from span(prepare_membrane(character, softness, excluded), 0.0, 0.15)
    count, skins = len(clip.transforms), []
    check_size(repr(clip.name), frames=count, bytes_per_frame=6 * len(membrane.nodes))
    for number, (partner, _) in enumerate(partners):
        skins.append((yield from span(prepare_skin(partner, kept_as=f"skin of partner {number}"), 0.15, 0.15)))
    field = np.zeros((count, len(membrane.nodes), 3), np.float16)
    if len(membrane.nodes) and give > 0:
        posers = [_Poser(character, membrane.skin, clip, shape_keys, measured)]
        posers += [_Poser(partner, skin, theirs) for (partner, theirs), skin in zip(partners, skins, strict=True)]
        press = Press(membrane, character.size, give, skins, obstacles)
        period = (
            find_period(nearest_rotations(clip.transforms[..., :3, :3]), character.joints(clip), is_loop=True)
            if clip.is_loop
            else 0
        )
        yield from span(_run(press, posers, field, period, clip.fps, frequency, character.size), 0.15, 1.0)
    return _as_dents(character, membrane, field)


def _as_dents(character: Character, membrane: Membrane, field: Floats) -> Dents:
    matrix, count = membrane.to_vertices, len(character.vertices)
    nodes, shares = (each.reshape(count, len(each) // count) for each in (matrix.indices, matrix.data))
    checks = np.unique(membrane.skin.vertices[membrane.nodes])
    tuck = np.zeros((count, 3), np.float32)
    return Dents(field, nodes.astype(np.int16), shares.astype(np.float32), checks, tuck, np.array(character.size))


def _run(
    press: Press, posers: "list[_Poser]", field: Floats, period: int, fps: float, frequency: float, size: float
) -> Job[None]:
    """Fill the field. Between contacts each node is a damped oscillator, which is stepped exactly."""
    omega, count, warm_up = 2 * math.pi * frequency, len(field), math.ceil(_WARM_UP * fps)
    step = linalg.expm(np.array([[0, 1], [-(omega**2), -2 * DAMPING_RATIO * omega]]) / fps)
    frames = np.arange(-warm_up, count)
    frames = np.where(frames < 0, frames % period, frames) if period else frames.clip(0)
    dent, velocities = np.zeros((2, *field.shape[1:]))
    for number, skin in enumerate(_posed(posers, frames)):
        yield Progress(number / len(frames), "Pressing the flesh")
        free, velocities = (a * dent + b * velocities for a, b in step)
        dent, bulge = press.press(skin, free, dent)
        velocities += (dent - free) * fps
        if number >= warm_up:
            field[number - warm_up] = (dent + bulge) / size
    if period and period < count:
        field[-1] = field[0]


def _posed(posers: "list[_Poser]", frames: Ints) -> Iterator[PosedSkin]:
    for some in np.array_split(frames, -(-len(frames) // _BATCH)):
        points, normals = (np.concatenate(each, 1) for each in zip(*(poser(some) for poser in posers), strict=True))
        jacobians, scales = posers[0].jacobians(some)
        for row, (frame, scale) in enumerate(zip(some.tolist(), scales.tolist(), strict=True)):
            yield PosedSkin(points[row] / scale, normals[row], jacobians[row] / scale, frame, scale)


class _Poser:
    """A skin's probes through a clip. A partner whose clip is shorter holds its last pose."""

    def __init__(
        self,
        character: Character,
        skin: Skin,
        clip: Clip,
        keys: ShapeKeys | None = None,
        measured: MeasuredSkinning | None = None,
    ) -> None:
        self._character, self._skin, self._clip, self._measured = character, skin, clip, measured
        count, used = len(character.vertices), np.unique(skin.sampling.indices)
        dual = np.zeros(count, bool) if character.dual_quaternion is None else character.dual_quaternion
        keys = keys or ShapeKeys(np.zeros((0, count, 3)), np.zeros((len(clip.transforms), 0)))
        points = SkinnedPoints(character.vertices, character.weights, dual, keys.offsets).take(used)
        self._deformer, self._values = Deformer(points, character.skeleton.heads, _CPU), keys.values
        self._sampling = skin.sampling[:, used]

    def __call__(self, frames: Ints) -> tuple[Floats, Floats]:
        """(f, P, 3) points and normals."""
        frames = np.minimum(frames, len(self._values) - 1)
        vertices = to_array(self._deformer(self._clip.transforms[frames], self._values[frames]))
        points = (self._sampling @ vertices.reshape(len(vertices), -1)).reshape(-1, len(frames), 3)
        clip = replace(self._clip, transforms=self._clip.transforms[frames])
        measured = self._measured and replace(self._measured, jacobians=self._measured.jacobians[frames])
        self._local = Skinning(self._character, clip, _CPU, measured).local_frames(self._skin.vertices, slice(None))
        normals = to_tensor(self._skin.probes.normals[..., None], _CPU).expand(-1, -1, len(frames))
        return points.swapaxes(0, 1), unit(to_array(rotate(self._local.rotations, normals)).transpose(2, 0, 1))

    def jacobians(self, frames: Ints) -> tuple[Floats, Floats]:
        scales = np.median(uniform_scales(self._clip.transforms[frames, :, :3, :3]), axis=1)
        return np.ascontiguousarray(to_array(self._local.jacobians).transpose(3, 0, 1, 2)), np.maximum(scales, 1e-12)
