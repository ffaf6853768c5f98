"""Putting simulated flesh into a result."""

from dataclasses import dataclass

from bpy.types import Action

from supple.core.arrays import Floats
from supple.core.errors import SuppleError

from ...flesh.keys import KeySet
from ...flesh.timing import Timing
from ...read.characters import Binding
from ...read.playback import Playback
from ...results.key_pool import set_amount
from ...results.records import FORMAT_VERSION
from .settings import BakeSettings


def jiggle_timing(playback: Playback, settings: BakeSettings) -> Timing:
    chosen = (settings.frame_start, settings.frame_end) if settings.use_range else None
    if len((timing := Timing.of(playback, chosen, loop=settings.loop)).frames) < 3:
        raise SuppleError(f"{playback.name!r} has fewer than 3 frames: give a longer clip, or a wider frame range")
    return timing


@dataclass(frozen=True)
class BakedKeys:
    """A backend result, at an Amount of 1."""

    keys: KeySet
    timing: Timing
    values: Floats  # (frames, reused + new)
    error: float
    all_opposites: bool = False  # even those that this clip does not need, so that all clips have the same keys


def write_jiggle(binding: Binding, result: Action, baked: BakedKeys, settings: BakeSettings) -> None:
    record, is_split = result.supple_bake, settings.keys == "UNIT"
    record.version, record.amount, record.error = FORMAT_VERSION, 1.0, baked.error
    record.unit_values = settings.keys != "SHARED"
    baked.keys.write(binding, result, baked.timing, baked.values, opposites=is_split, all_opposites=baked.all_opposites)
    baked.keys.note_growth(set_amount(binding.rig.get(), result, settings.amount))
