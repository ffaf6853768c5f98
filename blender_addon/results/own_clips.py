"""The clip that a character plays, as something to try new keys on and then to fix."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import bpy
import numpy as np
from bpy.types import Action, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.progress import Job

from ..blender.actions import animated_channels, animated_range, is_mixed
from ..blender.objects import ObjectRef
from ..blender.sampling import Reader, channel_reader, sample, whole_frames
from ..write.posing import BoneKeys, Trial
from . import untangled
from .bake_source import Flattened, constrained_range
from .catches import held_object


def played_frames(rig: Object) -> Floats | None:
    """None if nothing moves the rig's bones."""
    if not (ends := animated_range(rig) or constrained_range(rig)):
        return None
    first, last = ends
    if not np.isfinite(last - first):
        raise SuppleError(f"{rig.name!r} has keys on frames that are not numbers (NaN): delete them")
    check_size(repr(rig.name), frames=round(last - first) + 1, bones=len(rig.pose.bones))
    return whole_frames(first, last)


@dataclass(frozen=True)
class OwnClip:
    """Without its jiggle, and without the result that a new one will replace."""

    rig: ObjectRef
    replaced: str | None  # that result's action
    frames: Floats
    covered: tuple[float, float]  # the frames to fix
    flattened: Flattened | None = None
    rewind: Callable[[Object, Action | None], None] = untangled.play_unfixed  # to before the replaced result

    @classmethod
    def of(cls, rig: Object, remedy: str, covered: tuple[float, float] = untangled.EVERY_FRAME) -> "OwnClip":
        fix = untangled.replaced_fix(rig, covered)
        clip = cls(ObjectRef.to(rig), fix.name if fix else None, np.zeros(0), covered)
        with clip._copy() as copy:
            if (frames := played_frames(copy)) is None:
                raise SuppleError(f"{rig.name!r} has no animation: give it an action, or {remedy}")
            return replace(clip, frames=frames)

    def flatten(self) -> "Job[OwnClip]":
        """With one curve for each channel, if it comes through the NLA."""
        with self._copy() as copy:
            channels = animated_channels(copy) if is_mixed(copy) else []
        if not channels:
            return self

        @contextmanager
        def stage() -> Iterator[tuple[list[Object], Reader]]:
            with self._copy() as copy:
                yield [copy], channel_reader(copy, channels)

        values = yield from sample(stage, self.frames, "Flattening the NLA")
        return replace(self, flattened=Flattened(channels, self.frames, values))

    @property
    def trial(self) -> Trial:
        return Trial(self.rig, self.frames, self._dress)

    def write(self, keys: BoneKeys, notes: list[str], *, as_layer: bool) -> Action | None:
        """Play the clip with these keys over it; without any, the clip itself."""
        replaced = bpy.data.actions[self.replaced] if self.replaced else None
        if keys.names:
            if held := held_object(self.rig.get()):
                notes.append(
                    f"{held.name!r} is keyed to where the hand was: if that has moved, lock the arm and run again"
                )
            fix = untangled.ClipFix(self.frames, keys, self.flattened, self.covered)
            return untangled.put_fix(self.rig.get(), fix, replaced, as_layer=as_layer)
        if replaced:
            untangled.remove_fix(self.rig.get(), replaced)
        return None

    def _dress(self, copy: Object, keys: BoneKeys) -> Action | None:
        self.rewind(copy, bpy.data.actions[self.replaced] if self.replaced else None)
        if not keys.names:
            return None
        fixed = untangled.fixed_action(copy, untangled.ClipFix(self.frames, keys, self.flattened))
        fixed.apply(copy)
        return fixed.action

    @contextmanager
    def _copy(self) -> Iterator[Object]:
        copy = self.rig.get().copy()
        try:
            self._dress(copy, BoneKeys.none(self.frames))
            yield copy
        finally:
            bpy.data.objects.remove(copy)
