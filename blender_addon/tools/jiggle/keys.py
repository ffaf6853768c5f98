"""Putting simulated flesh into a result, as shape keys and their curves."""

import math
from dataclasses import dataclass

import numpy as np
from bpy.types import Action, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size

from ...blender.curves import CYCLIC, Curve
from ...blender.meshes import add_key, find_key, read_offsets
from ...blender.sampling import scene_fps
from ...read.characters import Binding
from ...read.playback import Playback
from ...results import key_pool
from ...results.records import FORMAT_VERSION
from ...results.writing import join_keys
from .settings import BakeSettings

_FADE_SECONDS = 0.25  # about as long as flesh takes to settle


@dataclass(frozen=True)
class Timing:
    frames: Floats  # those that get keys
    clip_range: tuple[float, float]
    fps: float  # of `frames`
    repeats: bool  # the clip's curves have a Cycles modifier

    @classmethod
    def of(cls, playback: Playback, settings: BakeSettings) -> "Timing":
        ends, repeats = (playback.frames[0], playback.frames[-1]), playback.repeats and not settings.use_range
        first, last = (settings.frame_start, settings.frame_end) if settings.use_range else ends
        closes = not settings.use_range and (playback.is_loop or playback.ends_as_it_begins)
        if not (settings.loop or repeats or closes):  # a cycle keeps its exact length, which may end between frames
            first, last = math.ceil(first - 0.01), math.floor(last + 0.01)
        if (steps := round(last - first)) < 2:
            raise SuppleError(f"{playback.name!r} has fewer than 3 frames: give a longer clip, or a wider frame range")
        check_size(repr(playback.name), frames=steps + 1, bones=len(playback.rig.get().pose.bones))
        return cls(np.linspace(first, last, steps + 1), ends, scene_fps() * steps / (last - first), repeats)

    def faded(self, values: Floats) -> tuple[Floats, Floats]:
        """Frames and values. Where the clip goes on beyond them, the flesh returns to the rig instead of freezing."""
        frames, (first, last) = self.frames, self.clip_range
        fade, zeros = _FADE_SECONDS * self.fps, np.zeros_like(values[:1])
        if frames[0] - first >= 1:
            frames, values = np.append(max(first, round(frames[0] - fade)), frames), np.vstack([zeros, values])
        if last - frames[-1] >= 1:
            frames, values = np.append(frames, min(last, round(frames[-1] + fade))), np.vstack([values, zeros])
        return frames, values


@dataclass(frozen=True)
class BakedKeys:
    """A backend result, at an Amount of 1."""

    timing: Timing
    reused: list[str]
    offsets: Floats  # (K, V, 3) of the new keys, rest space
    values: Floats  # (frames, reused + K)
    error: float
    every_opposite: bool = False  # even those that this clip does not need, so that all clips have the same keys


def write_jiggle(binding: Binding, result: Action, baked: BakedKeys, settings: BakeSettings) -> list[str]:
    """Returns the names of the new keys."""
    rig, record = binding.rig.get(), result.supple_bake
    record.version, record.amount, record.error = FORMAT_VERSION, 1.0, baked.error
    record.unit_values = settings.keys != "SHARED"
    names = key_pool.unused_names(rig, len(baked.offsets), shared=settings.keys != "PER_FRAME")
    frames, values = baked.timing.faded(baked.values)
    for part in binding.parts:
        obj = part.get()
        for name, offsets in zip(names, baked.offsets, strict=True):
            if offsets[part.vertices].any():
                add_key(obj, name, part.to_mesh(offsets))
        tracks = {
            name: track for name, track in zip(baked.reused + names, values.T, strict=True) if find_key(obj, name)
        }
        if settings.keys == "UNIT":
            tracks = _split_signs(obj, tracks, baked.every_opposite)
        if obj.data.shape_keys:
            join_keys(rig, result, obj.data.shape_keys)
        for name, track in tracks.items():
            # A per-frame key is zero nearly everywhere, and needs only the keyframes round its own.
            needed = np.convolve(track != 0, [1, 1, 1], "same") > 0
            needed[[0, -1]] = True
            curve = Curve.linear(frames[needed], track[needed], key_pool.JIGGLE_GROUP, CYCLIC * baked.timing.repeats)
            key_pool.write_key_curve(result, find_key(obj, name), curve)
    key_pool.hold_unused_keys_at_zero(rig)
    key_pool.fit_values_to_sliders(rig, result)
    key_pool.set_amount(rig, result, settings.amount)
    return names


def _split_signs(obj: Object, tracks: dict[str, Floats], always: bool) -> dict[str, Floats]:
    """Play each key's negative values on its opposite."""
    split = {}
    for name, track in tracks.items():
        split[name] = np.maximum(track, 0.0)
        if always or track.min() < 0:
            split[name + key_pool.OPPOSITE] = np.maximum(-track, 0.0)
            if not find_key(obj, name + key_pool.OPPOSITE):
                add_key(obj, name + key_pool.OPPOSITE, -read_offsets(find_key(obj, name)))
    return split
