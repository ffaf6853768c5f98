"""Dents as shape keys, and as the stage that holds those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bpy.types import Action

from supple.core.arrays import Floats
from supple.core.progress import Job, span
from supple.rig.character import Character
from supple.rig.clip import Clip, ShapeKeys

from ..blender.runner import Report
from ..blender.sampling import centimetres
from ..read.characters import Binding
from ..read.playback import Playback
from ..results.key_pool import DENT_GROUP, read_keys, reusable_keys
from ..results.stack import Stack, Stage
from .give import DentPlan
from .keys import KeySet, played_keys
from .pressing import press
from .timing import Timing

if TYPE_CHECKING:
    from supple.flesh.dent_keys import DentKeys
    from supple.flesh.dents import Dents

DENTS = "dents"
MOST_DENT_KEYS = 36  # that one run adds: of Polish's 64, this leaves the jiggle what it needs


@dataclass(frozen=True)
class Dented:
    """One clip's dents, ready to be written."""

    keys: KeySet
    timing: Timing
    values: Floats  # (frames, reused + new)
    figures: dict[str, Any]

    def onto(self, stack: Stack) -> Stack:
        """As its very last stage."""
        stack = stack.without(lambda stage: stage.tool == DENTS)
        return stack.with_stage(Stage(DENTS, stack.curves, Report(describe_dents(self.figures))))

    def write(self, binding: Binding, result: Action) -> None:
        self.keys.write(binding, result, self.timing, self.values)


def fit_dents(keys: "DentKeys", dents: "Dents", reusable: Floats, give: float) -> tuple[Floats, dict[str, Any]]:
    """The keys' (frames, reused + new) values, and the figures for a report."""
    values, error = keys.fit(dents, reusable)
    figures = {"give": round(give, 4), "deepest_dent_cm": float(dents.deepest) * centimetres()}
    return values, figures | {"dent_keys": int(values.any(0).sum()), "dent_error_mm": 10 * float(error) * centimetres()}


def describe_dents(figures: dict[str, Any]) -> str:
    if not figures["dent_keys"]:
        return "Nothing presses into the flesh"
    text = "Dents up to {deepest_dent_cm:.1f} cm deep: {dent_keys} shape keys, {dent_error_mm:.1f} mm off"
    return text.format(**figures)


def dent_clip(
    binding: Binding,
    stack: Stack,
    playback: Playback,
    plan: DentPlan,
    jiggle: ShapeKeys | None,
    notes: list[str],
    partners: Sequence[tuple[Character, Clip]] | None = None,
) -> Job[tuple[Dented, ShapeKeys | None]]:
    """One clip by itself, on the keys of the character's other clips and some new ones. Also gives how they play."""
    reused = reusable_keys(binding.rig.get(), {stack.identity}, DENT_GROUP)
    reusable, timing = read_keys(binding, reused), plan.timing(playback)
    dents = yield from span(press(binding, playback, plan, jiggle, notes, partners), 0.0, 0.8)
    from supple.flesh.dent_keys import find_dent_keys

    keys = yield from span(find_dent_keys(lambda _: dents, 1, reusable, MOST_DENT_KEYS), 0.8, 1.0)
    dented = Dented(KeySet(DENT_GROUP, reused, keys.offsets), timing, *fit_dents(keys, dents, reusable, plan.give))
    return dented, played_keys(reusable, keys.offsets, dented.values, timing, playback.frames)
