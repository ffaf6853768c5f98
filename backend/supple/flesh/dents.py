"""Pressing a character's flesh through a clip, whose pose stays as it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints
from ..core.kernels import in_parallel
from ..core.limits import check_size
from ..core.linalg.tensors import is_host
from ..core.progress import Job, Progress, span
from ..devices import on_device
from ..geometry.obstacles import Obstacle
from ..rig.character import Character
from ..rig.clip import Clip, ShapeKeys
from ..rig.skinning import MeasuredSkinning
from .batched import BatchedPress
from .creases import Creases, Smoothing
from .field import Dents
from .give import Tissue
from .layers import find_layers
from .membrane import Membrane, prepare_membrane
from .playing import PlayedSkin
from .pressing import Press, PressState
from .probes import prepare_skin
from .stretches import Stretch, find_stretches
from .tucking import tuck
from .tuning import CHATTER, FIRM

_Batch: TypeAlias = tuple[Ints, Floats, Smoothing]  # rows of the clip, and what a stretch adds to them
_Pressing: TypeAlias = Callable[[Ints, slice, PressState], tuple[Floats, Smoothing]]  # as `BatchedPress`
_FRAMES_AT_ONCE, _FRAMES_ON_A_DEVICE, _STRETCHES_AT_ONCE = 16, 64, 8
_BATCHES_AT_ONCE = 6  # of all stretches together, between reports of progress, for which threads wait for each other
_TRACKS_AT_ONCE = 200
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
    device: str = "auto",
) -> Job[Dents]:
    """Dent the skin where it meets itself, the obstacles or the partners, by the share `give` of what it could take.

    `softness` is (V,), and automatic where it is NaN. The (V,) `excluded` vertices touch nothing. The skin has first
    been moved by `shape_keys`. A dent that is let go swings back at `frequency`, in Hz.
    """
    clip.check_moves(character.name, character.skeleton)
    membrane = yield from span(prepare_membrane(character, softness, excluded), 0.0, 0.3)
    tissue, partners, skins = membrane.skin.tissue, [pair for pair in partners if pair[0].has_skin], []
    check_size(repr(clip.name), frames=len(clip.transforms), bytes_per_frame=18 * len(membrane.nodes))
    for number, (partner, _) in enumerate(partners):
        preparing = partner.derived(f"skin of partner {number}", partial(prepare_skin, partner), on_disk=True)
        skins.append((yield from span(preparing, 0.3, 0.3)))
    dents = _no_dents(character, membrane, len(clip.transforms))
    if give <= 0:
        return dents
    if len(membrane.nodes):
        press = Press(membrane, give, skins, obstacles, clip.fps, frequency)
        creases = Creases(membrane, give, None if excluded is None else excluded[tissue.proxy.vertices])
        stretches = find_stretches(character, clip)

        def press_stretches(on: torch.device) -> Job[tuple[Floats, Smoothing]]:
            played = [PlayedSkin(character, clip, tissue.proxy.vertices, shape_keys, measured, on)]
            for pair, skin in zip(partners, skins, strict=True):
                played.append(PlayedSkin(*pair, skin.tissue.proxy.vertices, device=on))
            if is_host(on):
                start = partial(_press, partial(_by_kernels, played, press, creases), _FRAMES_AT_ONCE)
            else:
                start = partial(_press, BatchedPress(played, press, creases, on), _FRAMES_ON_A_DEVICE)
            return _side_by_side(stretches, lambda each: start(each, press.at_rest()), dents.field.shape)

        field, moved = yield from span(on_device(device, press_stretches, []), 0.3, 0.9)
        is_closed = stretches[-1].frames[-1] == 0
        dents = _finished(dents, field, moved, tissue, _are_fixed(character, softness, excluded), is_closed=is_closed)
    if not tissue.shells.labels.any():
        return dents
    layers = yield from span(find_layers(character), 0.9, 0.9)
    tucked = yield from span(tuck(character, layers, clip, shape_keys, dents), 0.9, 1.0)
    return replace(dents, tuck=tucked.astype(np.float32))


def _no_dents(character: Character, membrane: Membrane, frames: int) -> Dents:
    return Dents(
        field=np.zeros((frames, len(membrane.nodes), 3), np.float16),
        nodes=membrane.followed,
        shares=membrane.shares,
        creases=np.zeros(0, int),
        smoothing=np.zeros((frames, 0, 3), np.float16),
        checks=membrane.skin.tissue.proxy.vertices[np.unique(membrane.skin.vertices[membrane.nodes])],
        tuck=np.zeros((len(character.vertices), 3), np.float32),
        size=np.array(character.size),
    )


def _are_fixed(character: Character, softness: Floats | None, excluded: Bools | None) -> Bools:
    is_firm = np.zeros(len(character.vertices), bool) if softness is None else softness <= FIRM[0]
    return is_firm if excluded is None else is_firm | excluded


def _by_kernels(
    played: Sequence[PlayedSkin], press: Press, creases: Creases, frames: Ints, kept: slice, state: PressState
) -> tuple[Floats, Smoothing]:
    skin = played[0].pose(frames)
    dents = press.press([skin, *(each.pose(frames, skin.scales) for each in played[1:])], frames, state)[kept]
    return dents, creases.smoothing(skin.take(kept), dents)


def _press(press: _Pressing, at_once: int, stretch: Stretch, state: PressState) -> Iterator[_Batch]:
    for first in range(0, len(stretch.rows), at_once):
        rows, frames, weights = (each[first : first + at_once] for each in vars(stretch).values())
        kept = slice(np.count_nonzero(weights == 0), None)
        dents, moved = press(frames, kept, state)
        rows, weights = rows[kept], weights[kept].astype(np.float32)
        smoothing = Smoothing(rows[moved.frames], moved.vertices, moved.offsets * weights[moved.frames, None])
        yield rows, dents * weights[:, None, None], smoothing


def _side_by_side(
    stretches: list[Stretch], press: Callable[[Stretch], Iterator[_Batch]], shape: tuple[int, ...]
) -> Job[tuple[Floats, Smoothing]]:
    """The (F, N, 3) dents and their creases, by a few batches of each of several stretches at a time."""
    field, parts = np.zeros(shape, np.float32), []
    done, total = 0, sum(np.count_nonzero(each.weights) for each in stretches)
    for first in range(0, len(stretches), _STRETCHES_AT_ONCE):
        running = [press(each) for each in stretches[first : first + _STRETCHES_AT_ONCE]]
        while batches := _next_of_each(running):
            for rows, dents, smoothing in batches:
                field[rows] += dents
                parts.append(smoothing)
                done += len(rows)
            yield Progress(done / total, _STAGE)
    return field, Smoothing.joined(parts)


def _next_of_each(running: list[Iterator[_Batch]]) -> list[_Batch]:
    count = max(1, _BATCHES_AT_ONCE // len(running))
    parts = in_parallel(lambda some: [batch for each in running[some] for batch in islice(each, count)], len(running))
    return list(chain.from_iterable(parts))


def _finished(
    dents: Dents, field: Floats, moved: Smoothing, tissue: Tissue, is_fixed: Bools, *, is_closed: bool
) -> Dents:
    """A loop `is_closed` if it ends on its first pose. No crease moves a vertex that `is_fixed`."""
    is_moved = np.bincount(moved.vertices) > 0
    vertices, columns = np.flatnonzero(is_moved), (is_moved.cumsum() - 1)[moved.vertices]
    smoothing = np.zeros((len(field), len(vertices), 3), np.float32)
    places = torch.from_numpy(moved.frames.astype(np.int64) * len(vertices) + columns)
    torch.from_numpy(smoothing).flatten(0, 1).index_add_(0, places, torch.from_numpy(moved.offsets))
    for track in (field, smoothing):
        track /= tissue.size
        if is_closed:
            track[0] = track[-1]
        _calm(track)
    vertices, smoothing = _on_mesh(vertices, smoothing, tissue, is_fixed)
    return replace(dents, field=_halved(field), creases=vertices, smoothing=smoothing)


def _on_mesh(vertices: Ints, tracks: Floats, tissue: Tissue, is_fixed: Bools) -> tuple[Ints, Floats]:
    """The (F, m, 3) offsets of some of the proxy's vertices as those of the whole mesh's, on both sides of a seam."""
    shells = tissue.shells
    welding = sparse.eye_array(len(shells.places), format="csr")[shells.vertices[shells.places]]
    spread = tissue.proxy.interpolation @ welding[:, vertices]
    members = np.flatnonzero((spread.sum(axis=1) > 0) & ~is_fixed)
    smoothing, spread = np.empty((len(tracks), len(members), 3), np.float16), spread[members].astype(np.float32)
    for first in range(0, len(tracks), _FRAMES_AT_ONCE):
        some = tracks[first : first + _FRAMES_AT_ONCE]
        offsets = spread @ some.swapaxes(0, 1).reshape(len(vertices), 3 * len(some))
        smoothing[first : first + len(some)] = _halved(offsets).reshape(len(members), len(some), 3).swapaxes(0, 1)
    return members, smoothing


def _halved(values: Floats) -> Floats:
    """In half precision. numpy takes twenty times as long, for it reports each number that underflows."""
    return torch.from_numpy(values).half().numpy()


def _calm(track: Floats) -> None:
    """Take out of (F, n, 3) offsets what alternates from frame to frame, as far as that is too small to be a blow."""
    for first in range(0, track.shape[1], _TRACKS_AT_ONCE) if len(track) > 4 else ():
        some = track[:, first : first + _TRACKS_AT_ONCE]
        some[2:-2] -= (np.diff(some, 4, axis=0) / 16).clip(-CHATTER, CHATTER)
