"""Polish's stages, none of which changes the scene.

The flesh is simulated before the limbs are freed, so that they clear the body as it really moves. Freeing them changes
the accelerations too little to matter to the flesh.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from bpy.types import Object

from supple.baking.sharing import SharedKeys, energy, share_keys
from supple.core.arrays import Floats, interpolate
from supple.core.progress import Job, span
from supple.geometry.obstacles import Obstacle
from supple.rig.character import Character
from supple.rig.clip import Clip, ShapeKeys

from ...blender.objects import ObjectRef, check_editable, check_posed
from ...blender.properties import read_settings
from ...blender.runner import load_torch
from ...blender.sampling import scene_fps
from ...read.characters import Binding, read_character
from ...read.playback import Playback
from ...read.surroundings import read_set
from ...results import key_pool
from ...results.reading import read_stack, source_stack
from ...results.stack import ORIGINAL, Stack, Stage, shifted
from ..jiggle.jobs import JIGGLE, check_bakeable, simulate_flesh
from ..jiggle.keys import Timing
from ..jiggle.settings import BakeSettings
from ..retarget.casts import Part, solve_parts
from ..retarget.settings import ClipSettings
from ..retarget.takes import FIRST_FRAME
from ..untangle.freeing import UNTANGLE, free_limbs, planned_stage
from ..untangle.jobs import read_unfixed
from ..untangle.settings import FixSettings
from .drafts import Draft
from .settings import PolishSettings

_POOR_FIT = 0.3  # share of the jiggle that is missed, from which on that shows


@dataclass(frozen=True)
class Options:
    """Every stage's settings, as the character stores them."""

    stages: PolishSettings
    retarget: ClipSettings
    untangle: FixSettings
    jiggle: BakeSettings

    @classmethod
    def of(cls, rig: Object) -> "Options":
        jiggle = read_settings(BakeSettings, rig.supple_jiggle)
        stages, clip = (
            read_settings(PolishSettings, rig.supple_polish),
            read_settings(ClipSettings, rig.supple_retarget),
        )
        return cls(
            stages,
            replace(clip, relax_hands=clip.relax_hands or stages.relax_hands),
            read_settings(FixSettings, rig.supple_untangle),
            replace(jiggle, keys="SHARED" if jiggle.keys == "SHARED" else "UNIT"),  # clips cannot share a key a frame
        )


@dataclass(frozen=True)
class Run:
    """What all the clips of one run have in common. The character is read once for them."""

    binding: Binding
    options: Options
    device: str
    reused: list[str]  # the shape keys of its other clips
    reusable: Floats
    obstacles: list[Obstacle]  # its set
    notes: list[str]

    @property
    def rig(self) -> Object:
        return self.binding.rig.get()

    def stack(self, draft: Draft) -> Stack:
        """With the draft's stages, and with any edits that the user made to an earlier result."""
        if draft.origin:
            source, action = draft.stages[0].target, draft.stages[0].action
            stack = source_stack(self.rig, draft.name, draft.origin, source.get() if source else None, action)
            stack = stack.without(lambda stage: stage.tool in (UNTANGLE, JIGGLE))
            stack = replace(stack, original=Stage(ORIGINAL, draft.raw), contacts=shifted(draft.contacts, FIRST_FRAME))
        else:
            stack = (
                read_unfixed(self.rig, self.options.untangle)[0]
                if self.options.stages.untangle
                else read_stack(self.rig)
            )
        return reduce(Stack.with_stage, draft.stages, stack)

    def playback(self, draft: Draft) -> Playback:
        """Of the clip that Untangle and Jiggle start from."""
        stage = planned_stage(self.options.untangle) if self.options.stages.untangle else Stage(JIGGLE)
        return replace(self.stack(draft).playback(stage, remedy="choose a source"), is_loop=draft.is_loop)

    def freed(self, draft: Draft) -> Playback:
        """Of the clip after all the stages that the draft has."""
        return self.stack(draft).playback(Stage(JIGGLE))


def check_polishable(rig: Object, stages: PolishSettings | None = None) -> None:
    check_editable(rig)
    check_posed(rig)
    if (stages or rig.supple_polish).jiggle:
        check_bakeable(rig)


def start_run(ref: ObjectRef, options: Options, device: str, reused: list[str]) -> Job[Run]:
    binding = yield from read_character(ref, needs_skin=options.stages.untangle or options.stages.jiggle)
    obstacles = yield from span(read_set(ref, notes := list[str]()), 1.0, 1.0)
    yield from span(load_torch(), 1.0, 1.0)
    return Run(binding, options, device, reused, key_pool.read_keys(binding, reused), obstacles, notes)


def retarget(run: Run, parts: list[Part]) -> Job[list[Draft]]:
    """Of the parts of one take, on the set of this run."""
    solve, drafts = partial(solve_parts, obstacles=run.obstacles, fps=scene_fps(), device=run.device), []
    solved = yield from span(solve(parts), 0.0, 0.6)
    plain = yield from span(
        solve([replace(each, settings=replace(each.settings, contacts=False)) for each in parts]), 0.6, 1
    )
    for part, (held, stage), (_, raw) in zip(parts, solved, plain, strict=True):
        figures = {"footing": stage.report.figures | {"before": raw.report.figures}}
        draft = Draft(part.take.name, part.take.origin, raw.curves, (stage,), held.contacts, held.is_loop)
        drafts.append(replace(draft, figures=figures, notes=run.notes + stage.report.notes))
    return drafts


def jiggle(run: Run, draft: Draft) -> Job[Draft]:
    if not run.options.stages.jiggle:
        return draft
    playback, settings, notes = run.playback(draft), run.options.jiggle, list[str]()
    timing = Timing.of(playback, settings)
    flesh = yield from simulate_flesh(run.binding, playback, timing, settings, run.reusable, run.device, notes)
    figures = draft.figures | {"key_error": flesh.error, "peak_offset": flesh.peak * settings.amount, "jiggle": notes}
    return replace(draft, values=flesh.values, offsets=flesh.keys, figures=figures, notes=draft.notes + notes)


def share(run: Run, load: Callable[[int], Draft], count: int) -> Job[SharedKeys | None]:
    """The new keys that all the drafts will use."""
    if not run.options.stages.jiggle:
        return None
    most = run.options.stages.shared_keys // (2 if run.options.jiggle.keys == "UNIT" else 1)
    return (yield from share_keys(lambda index: load(index).own_keys, count, most))


def untangle(
    run: Run, draft: Draft, shared: SharedKeys | None, partners: list[tuple[Character, Clip]] | None = None
) -> Job[Draft]:
    """Put the jiggle onto the shared keys, and free the limbs of the flesh as those move it.

    Without `partners`, they are read as they play in the scene.
    """
    playback, notes, figures, flesh = run.playback(draft), list(draft.notes), dict(draft.figures), None
    if shared:
        values, missed = shared.fit(draft.own_keys)
        whole = energy(ShapeKeys(np.concatenate([run.reusable, draft.offsets]), draft.values))
        figures["key_error"] = float(np.hypot(figures["key_error"], np.sqrt(missed / whole) if whole else 0.0))
        if figures["key_error"] > _POOR_FIT:
            notes.append(f"The shape keys miss {figures['key_error']:.0%} of the jiggle: raise Shared Keys")
        draft = replace(draft, values=np.hstack([draft.values[:, : len(run.reused)], values]), offsets=None)
    if shared and draft.values.size:
        played = interpolate(playback.frames, *Timing.of(playback, run.options.jiggle).faded(draft.values))
        flesh = ShapeKeys(np.concatenate([run.reusable, shared.offsets]), run.options.jiggle.amount * played)
    if run.options.stages.untangle:
        freed = yield from free_limbs(run.binding, playback, run.options.untangle, run.device, flesh, partners=partners)
        stage = freed.stage(run.options.untangle)
        draft, figures["untangle"] = replace(draft, stages=(*draft.stages, stage)), stage.report.figures
        notes += stage.report.notes
    return replace(draft, figures=figures | {"frames": len(playback.frames)}, notes=notes)
