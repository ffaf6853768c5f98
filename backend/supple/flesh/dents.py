"""Pressing a character's flesh through a clip, whose pose stays as it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from ..core.arrays import Bools, Floats, Ints
from ..core.limits import check_size
from ..core.linalg.tensors import to_array, to_tensor
from ..core.progress import Job, Progress, span
from ..geometry.obstacles import Obstacle
from ..rig.character import Character
from ..rig.clip import Clip, ShapeKeys, find_period
from ..rig.rotations import nearest_rotations
from ..rig.skinning import MeasuredSkinning
from .creases import Creases
from .demands import Surroundings
from .dent_keys import find_dent_keys
from .field import Dents
from .give import find_tissue
from .layers import find_layers, tuck
from .membrane import Membrane, prepare_membrane
from .playing import CPU, PlayedSkin
from .pressing import PosedSkin, Press
from .probes import prepare_skin
from .tuning import CHATTER, CREASE_GIVE, DAMPING_RATIO

_POINTS_AT_ONCE = 300_000  # over all the frames of a batch
_TRACKS_AT_ONCE = 200
_WARM_UP = 0.4  # seconds in which a dent forgets how it began
_KEYS_FOR_TUCK = 24  # enough to show where cloth and skin go
_STAGE = "Pressing the flesh"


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
    skins, partners = [membrane.skin], [pair for pair in partners if pair[0].has_skin]
    check_size(repr(clip.name), frames=len(clip.transforms), bytes_per_frame=12 * len(membrane.nodes))
    for number, (partner, _) in enumerate(partners):
        skins.append((yield from span(prepare_skin(partner, kept_as=f"skin of partner {number}"), 0.15, 0.15)))
    dents = _no_dents(character, membrane, len(clip.transforms))
    if len(membrane.nodes) and give > 0:
        played = [PlayedSkin(character, clip, membrane.skin.tracking, shape_keys, measured)]
        played += [PlayedSkin(*pair, skin.tracking) for pair, skin in zip(partners, skins[1:], strict=True)]
        frames = _with_warm_up(character, clip)
        posed = _posed(played, membrane.skin.vertices, frames)
        press = Press(membrane, Surroundings(skins[0], character.size, give, skins[1:], obstacles), character.size)
        yield from span(_simulate(press, posed, len(frames), dents, clip.fps, frequency), 0.15, 0.85)
        _calm(dents.field)
        smoothing = _smooth_creases(character, clip, dents, give, softness, excluded, shape_keys, measured)
        dents = yield from span(smoothing, 0.85, 0.95)
    return (yield from span(_tuck(character, clip, dents, shape_keys), 0.95, 1.0)) if give > 0 else dents


def _no_dents(character: Character, membrane: Membrane, frames: int) -> Dents:
    matrix, count = membrane.to_vertices, len(character.vertices)
    nodes, shares = (each.reshape(count, len(each) // count) for each in (matrix.indices, matrix.data))
    return Dents(
        field=np.zeros((frames, len(membrane.nodes), 3), np.float16),
        nodes=nodes.astype(np.int16),
        shares=shares.astype(np.float32),
        creases=np.zeros(0, int),
        smoothing=np.zeros((frames, 0, 3), np.float16),
        checks=np.unique(membrane.skin.vertices[membrane.nodes]),
        tuck=np.zeros((count, 3), np.float32),
        size=np.array(character.size),
    )


def _with_warm_up(character: Character, clip: Clip) -> Ints:
    """The frames to simulate. A loop comes from its own end, and anything else from standing in its first pose."""
    frames, period = np.arange(-math.ceil(_WARM_UP * clip.fps), len(clip.transforms)), 0
    if clip.is_loop:
        period = find_period(nearest_rotations(clip.transforms[..., :3, :3]), character.joints(clip), is_loop=True)
    return frames % period if period else frames.clip(0)


def _batches(frames: Ints, points: int) -> list[Ints]:
    return np.array_split(frames, min(len(frames), -(-len(frames) * max(points, 1) // _POINTS_AT_ONCE)))


def _posed(played: list[PlayedSkin], vertices: Ints, frames: Ints) -> Iterator[PosedSkin]:
    """The first skin is the character's own, whose probes lie at these vertices."""
    for some in _batches(frames, 3 * len(vertices)):
        scales = played[0].scales(some)
        parts = [each.points(some, scales).reshape(3, -1, len(some), 3) for each in played]
        for part, each in zip(parts, played, strict=True):
            part[1] *= each.handedness(some)[:, None]
        tracked = np.concatenate(parts, 1)
        points, vectors = tracked[0].swapaxes(0, 1), np.cross(tracked[1], tracked[2]).swapaxes(0, 1)
        jacobians = to_array(played[0].local_frames(vertices, some, scales).jacobians).transpose(3, 0, 1, 2)
        for row, frame in enumerate(some.tolist()):
            yield PosedSkin(points[row].copy(), vectors[row].copy(), jacobians[row].copy(), frame, float(scales[row]))


def _simulate(
    press: Press, skins: Iterator[PosedSkin], count: int, dents: Dents, fps: float, frequency: float
) -> Job[None]:
    """Fill the field from the last of `count` skins. Out of contact, a node is a damped oscillator."""
    omega, field, first = 2 * math.pi * frequency, dents.field, count - len(dents.field)
    step = linalg.expm(np.array([[0, 1], [-(omega**2), -2 * DAMPING_RATIO * omega]]) / fps)
    dent, velocities = np.zeros((2, *field.shape[1:]))
    for number, skin in enumerate(skins):
        yield Progress(number / count, _STAGE)
        free, velocities = (a * dent + b * velocities for a, b in step)
        dent, bulge = press.press(skin, free, dent)
        velocities += (dent - free) * fps
        if number >= first:
            field[number - first] = (dent + bulge) / dents.size
    if skin.frame == 0:  # a loop that ends on its first pose
        field[0] = field[-1]


def _calm(track: Floats) -> None:
    """Take out of (F, n, 3) offsets what alternates from frame to frame, as far as that is too small to be a blow."""
    for first in range(0, track.shape[1], _TRACKS_AT_ONCE) if len(track) > 4 else ():
        some = track[:, first : first + _TRACKS_AT_ONCE]
        some[2:-2] -= (np.diff(some.astype(np.float32), 4, axis=0) / 16).clip(-CHATTER, CHATTER)


def _smooth_creases(
    character: Character,
    clip: Clip,
    dents: Dents,
    give: float,
    softness: Floats | None,
    excluded: Bools | None,
    keys: ShapeKeys | None,
    measured: MeasuredSkinning | None,
) -> Job[Dents]:
    tissue = yield from span(find_tissue(character, softness), 0.0, 0.0)
    may_crease = tissue.may_fold & (np.diff(character.weights.indptr) > 1)
    creases = Creases(tissue.shells, may_crease if excluded is None else may_crease & ~excluded, character.size)
    vertices, count = tissue.shells.vertices[creases.places], len(dents.field)
    if not len(vertices):
        return dents
    played = PlayedSkin(character, clip, sparse.eye_array(len(may_crease), format="csr")[vertices], keys, measured)
    parts, most = [], give * CREASE_GIVE * tissue.radii[vertices] / character.size
    for frames in _batches(np.arange(count), len(vertices)):
        yield Progress(frames[0] / count, _STAGE)
        scales = played.scales(frames)
        jacobians = to_array(played.local_frames(vertices, frames, scales).jacobians)
        points = played.points(frames, scales) + np.einsum("nijf,fnj->nfi", jacobians, dents.offsets(vertices, frames))
        moved, moves = creases.smoothing(points / np.float32(character.size), jacobians, most)
        if len(moved):
            offsets = played.local_frames(vertices[moved], frames, scales).unskin(to_tensor(moves.swapaxes(1, 2), CPU))
            parts.append((frames, creases.places[moved], to_array(offsets).transpose(2, 0, 1).astype(np.float16)))
    places = np.unique(np.concatenate([np.zeros(0, int), *(some for _, some, _ in parts)]))
    smoothing = np.zeros((count, len(places), 3), np.float16)
    for frames, some, values in parts:
        smoothing[np.ix_(frames, np.searchsorted(places, some))] = values
    _calm(smoothing)
    members = np.flatnonzero(np.isin(tissue.shells.places, places))  # both sides of a seam
    columns = np.searchsorted(places, tissue.shells.places[members])
    return replace(dents, creases=members, smoothing=smoothing[:, columns])


def _tuck(character: Character, clip: Clip, dents: Dents, keys: ShapeKeys | None) -> Job[Dents]:
    layers = yield from span(find_layers(character), 0.0, 0.0)
    if not layers.covered.any():
        return dents
    none = np.zeros((0, *dents.tuck.shape), np.float32)
    found = yield from span(find_dent_keys(lambda _: dents, 1, none, _KEYS_FOR_TUCK), 0.0, 0.4)
    keys = keys or ShapeKeys(none, np.zeros((len(dents.field), 0)))
    keys = ShapeKeys(np.concatenate([keys.offsets, found.offsets]), np.hstack([keys.values, found.fit(dents, none)[0]]))
    return replace(dents, tuck=(yield from span(tuck(character, layers, clip, keys), 0.4, 1.0)).astype(np.float32))
