"""Polish's stages, none of which changes the scene.

The flesh is simulated before the limbs are freed, so that they clear the body as it really moves. Freeing them changes
the accelerations too little to matter to the flesh. With a Give they are freed twice: of what the flesh cannot take
before it is pressed, and afterwards of what its shape keys miss. The chains come last: nothing else depends
on them.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from supple.baking.sharing import SharedKeys, energy
from supple.core.arrays import Floats
from supple.core.progress import Job, span
from supple.rig.character import Character
from supple.rig.clip import Clip, ShapeKeys

from ...blender.runner import load_torch
from ...blender.sampling import scene_fps
from ...flesh import pressing
from ...flesh.dents import fit_dents
from ...flesh.keys import played_keys, together
from ...read.playback import Playback
from ...read.surroundings import colliding_skin
from ..jiggle.jobs import simulate_flesh
from ..jiggle.keys import jiggle_timing
from ..retarget.casts import Part, solve_versions
from ..sway.earlier import swayed_already
from ..sway.reading import read_sway, sway_playback
from ..sway.swaying import sway_stage
from ..untangle.freeing import free_limbs, make_room
from .drafts import Draft
from .helpers import measured, onto_helpers
from .runs import Run
from .sharing import Shared

Partners: TypeAlias = list[tuple[Character, Clip]] | None  # without any, they are read as they play in the scene
_POOR_FIT = 0.3  # share of the jiggle that is missed, from which on that shows


def prepare(run: Run) -> Job[None]:
    """What Untangle and the dents derive from the character."""
    yield from load_torch()
    from supple.tools.untangle.model import prepare_collisions

    if run.options.stages.untangle:
        yield from prepare_collisions(*colliding_skin(run.binding, run.options.untangle.exclude_group)[:2])
    if run.options.stages.give:
        yield from pressing.prepare(run.binding)


def retarget(run: Run, parts: list[Part]) -> Job[list[Draft]]:
    """Of the parts of one take, on the set of this run."""
    yield from span(load_torch(), 0.0, 0.0)
    holds, recall, drafts = [parts[0].settings.contacts, False], run.recalls.whole("Retarget"), []
    solved, plain = yield from solve_versions(parts, holds, run.obstacles, scene_fps(), run.device, recall=recall)
    for part, (held, stage), (_, raw) in zip(parts, solved, plain, strict=True):
        figures = {"footing": stage.report.figures | {"before": raw.report.figures}}
        draft = Draft(part.take.name, part.take.origin, raw.curves, (stage,), held.contacts, held.is_loop)
        drafts.append(replace(draft, figures=figures, notes=run.notes + stage.report.notes))
    return drafts


def jiggle(run: Run, draft: Draft) -> Job[Draft]:
    if not run.options.stages.jiggle:
        return draft
    playback, settings, notes = run.playback(draft), run.options.jiggle, list[str]()
    timing = jiggle_timing(playback, settings)
    reusable, recall = run.jiggle.offsets, run.recalls.jiggle()
    flesh = yield from simulate_flesh(run.binding, playback, timing, settings, reusable, run.device, notes, recall)
    figures = draft.figures | {"key_error": flesh.error, "peak_offset": flesh.peak * settings.amount, "jiggle": notes}
    return replace(draft, values=flesh.values, offsets=flesh.keys, figures=figures, notes=draft.notes + notes)


def yield_pose(run: Run, draft: Draft, partners: Partners = None) -> Job[Draft]:
    """Untangle's first pass."""
    if not (run.options.stages.untangle and run.options.stages.give):
        return draft
    playback = run.playback(draft)
    flesh = _jiggling(run, playback, draft.offsets, draft.values)
    recall = run.recalls.untangle(is_first=True, is_last=False)
    room = yield from make_room(run.binding, playback, run.options.untangle, run.device, flesh, partners, recall)
    return replace(draft, room=room)


def press(run: Run, draft: Draft, partners: Partners = None) -> Job[Draft]:
    if not (plan := run.dent_plan(draft)):
        return draft
    playback, notes = run.playback(draft), list(draft.notes)
    flesh = _jiggling(run, playback, draft.offsets, draft.values)
    playback = replace(playback, curves=draft.room.curves) if draft.room else playback
    recall = run.recalls.dents()
    dents = yield from pressing.press(run.binding, playback, plan, flesh, run.device, notes, partners, recall)
    return replace(draft, dents=dents, notes=notes)


def finish(run: Run, draft: Draft, shared: Shared, partners: Partners = None) -> Job[Draft]:
    """Put the jiggle and the dents onto the shared keys, free the limbs of the flesh as those move it, and sway."""
    share = 0.8 if run.sways else 1.0
    playback, jiggling, denting = run.playback(draft), None, None
    if shared.helpers:
        draft, jiggling = yield from span(onto_helpers(run, draft, shared.helpers), 0.0, 0.0)
    if shared.jiggle:
        draft = _on_shared_keys(run, draft, shared.jiggle)
        jiggling = _jiggling(run, playback, shared.jiggle.offsets, draft.values)
    if draft.dents and shared.dents:
        plan, reusable = run.dent_plan(draft), run.dents.offsets
        values, figures = fit_dents(shared.dents, draft.dents, reusable, plan.give)
        denting = played_keys(reusable, shared.dents.offsets, values, plan.timing(playback), playback.frames)
        draft = replace(draft, dents=None, dent_values=values, figures=draft.figures | {"dents": figures})
    if run.options.stages.untangle:
        settings, flesh = run.options.untangle, together(jiggling, denting)
        storage = run.options.stages.shared_keys, run.options.jiggle.keys, run.options.jiggle.flesh
        recall = run.recalls.untangle(storage, is_first=not draft.room, is_last=True)
        freeing = free_limbs(
            run.binding, playback, settings, run.device, flesh, partners=partners, room=draft.room, recall=recall
        )
        stage = (yield from span(freeing, 0.0, share)).stage(settings)
        draft = replace(draft, stages=(*draft.stages, stage), room=None, notes=draft.notes + stage.report.notes)
        draft = replace(draft, figures=draft.figures | {"untangle": stage.report.figures})
    if shared.helpers:
        draft = yield from span(measured(run, draft, shared.helpers), share, share)
    if run.sways:
        draft = yield from span(_sway(run, draft), share, 1.0)
    return replace(draft, figures=draft.figures | {"frames": len(playback.frames)})


def _sway(run: Run, draft: Draft) -> Job[Draft]:
    if refusal := swayed_already(stack := run.stack(draft)):
        return replace(draft, notes=[*draft.notes, refusal])
    playback, notes = sway_playback(stack), list[str]()
    playback = replace(playback, is_loop=playback.is_loop or draft.is_loop)
    reading = read_sway(run.binding, playback, notes, list(run.binding.chains))
    swaying = sway_stage((yield from span(reading, 0.0, 0.1)), notes, run.recalls.whole("Sway"))
    stage = yield from span(swaying, 0.1, 1.0)
    figures = draft.figures | {"sway": stage.report.figures}
    return replace(draft, stages=(*draft.stages, stage), figures=figures, notes=draft.notes + stage.report.notes)


def _on_shared_keys(run: Run, draft: Draft, shared: SharedKeys) -> Draft:
    values, missed = shared.fit(draft.own_keys)
    played = draft.own_keys  # whose Gram matrix the fit has found already
    if run.jiggle.names:
        played = ShapeKeys(np.concatenate([run.jiggle.offsets, draft.offsets]), draft.values)
    whole = energy(played)
    error = float(np.hypot(draft.figures["key_error"], np.sqrt(missed / whole) if whole else 0.0))
    notes = [f"The shape keys miss {error:.0%} of the jiggle: raise Shared Keys"] * (error > _POOR_FIT)
    values, figures = (
        np.hstack([draft.values[:, : len(run.jiggle.names)], values]),
        draft.figures | {"key_error": error},
    )
    return replace(draft, values=values, offsets=None, figures=figures, notes=draft.notes + notes)


def _jiggling(run: Run, playback: Playback, new: Floats | None, values: Floats | None) -> ShapeKeys | None:
    if values is None:
        return None
    timing = jiggle_timing(playback, run.options.jiggle)
    return played_keys(run.jiggle.offsets, new, run.options.jiggle.amount * values, timing, playback.frames)
