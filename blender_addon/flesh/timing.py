"""The frames on which flesh is solved and keyed."""

import math
from dataclasses import dataclass

import numpy as np

from supple.core.arrays import Floats, interpolate
from supple.core.limits import check_size

from ..blender.sampling import scene_fps
from ..read.playback import Playback

_FADE_SECONDS = 0.25  # about as long as flesh takes to settle


@dataclass(frozen=True)
class Timing:
    frames: Floats  # those that get keys
    clip_range: tuple[float, float]
    fps: float  # of `frames`
    repeats: bool  # the clip's curves have a Cycles modifier
    is_cycle: bool  # by those, by its ends, or by the user's word

    @classmethod
    def of(cls, playback: Playback, chosen: tuple[float, float] | None, *, loop: bool) -> "Timing":
        """Of the whole clip, unless a first and last frame are chosen."""
        ends, repeats = (playback.frames[0], playback.frames[-1]), playback.repeats and not chosen
        first, last = chosen or ends
        is_cycle = loop or repeats or (not chosen and (playback.is_loop or playback.ends_as_it_begins))
        if not is_cycle:  # a cycle keeps its exact length, which may end between frames
            first, last = math.ceil(first - 0.01), math.floor(last + 0.01)
        steps = max(0, round(last - first))
        check_size(repr(playback.name), frames=steps + 1, bones=len(playback.rig.get().pose.bones))
        fps = scene_fps() * steps / (last - first) if steps else scene_fps()
        return cls(np.linspace(first, last, steps + 1), ends, fps, repeats, is_cycle)

    def faded(self, values: Floats) -> tuple[Floats, Floats]:
        """Frames and values. Where the clip goes on beyond them, the flesh returns to the rig instead of freezing."""
        frames, (first, last) = self.frames, self.clip_range
        fade, zeros = _FADE_SECONDS * self.fps, np.zeros_like(values[:1])
        if frames[0] - first >= 1:
            frames, values = np.append(max(first, round(frames[0] - fade)), frames), np.vstack([zeros, values])
        if last - frames[-1] >= 1:
            frames, values = np.append(frames, min(last, round(frames[-1] + fade))), np.vstack([values, zeros])
        return frames, values

    def played(self, values: Floats, frames: Floats) -> Floats:
        """What the curves of (F, K) values give on any frames."""
        return interpolate(frames, *self.faded(values))
