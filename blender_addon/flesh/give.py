"""Give: which one a run uses, and what it asks of the dents.

Untangle's and Jiggle's stages each keep the Give that they were run with. The Dents stage has none: it follows theirs.
"""

import json
from dataclasses import dataclass

from bpy.types import Object

from supple.core.settings import setting

from ..read.playback import Playback
from ..results.stack import EVERY_FRAME, Stack, Stage, giving
from .timing import Timing

_LABEL = "Give"


def give_setting(default: float, more: str) -> float:
    description = f"How much of an overlap the flesh takes; 0 is a rigid body. {more}"
    return setting(default, _LABEL, description, bounds=(0.0, 1.0))


def kept_give(stack: Stack, tool: str, slider: float) -> float:
    """A stage that is run again keeps its Give, which may be Polish's, unless its own slider has moved since."""
    earlier = next((stage for stage in reversed(stack.stages) if stage.tool == tool), None)
    is_kept = earlier and earlier.give and json.loads(earlier.inputs or "{}").get(_LABEL) == slider
    return earlier.give if is_kept else slider


@dataclass(frozen=True)
class DentPlan:
    give: float
    frames: tuple[float, float]  # the first and the last

    def timing(self, playback: Playback) -> Timing:
        first, last = playback.frames[[0, -1]]
        is_whole = self.frames[0] <= first and last <= self.frames[1]
        chosen = None if is_whole else (min(max(self.frames[0], first), last), max(min(self.frames[1], last), first))
        return Timing.of(playback, chosen, loop=is_whole and playback.rig.get().supple_jiggle.loop)


def plan_dents(stack: Stack, *new: Stage) -> DentPlan | None:
    """Those that the clip needs once it has these stages too: as deep and as long as any stage asks."""
    if not (stages := giving([*stack.stages, *new])):
        return None
    firsts, lasts = zip(*(_jiggled(stack.obj.get()) if each.is_last else each.frames for each in stages), strict=True)
    return DentPlan(max(stage.give for stage in stages), (min(firsts), max(lasts)))


def _jiggled(rig: Object) -> tuple[float, float]:
    """Jiggle's stage has no frames of its own, for there is only ever one."""
    settings = rig.supple_jiggle
    return (settings.frame_start, settings.frame_end) if settings.use_range else EVERY_FRAME
