"""Polish's stages, none of which changes the scene.

The flesh is simulated before the limbs are freed, so that they clear the body as it really moves. Freeing them changes
the accelerations too little to matter to the flesh.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from bpy.types import Action, Object

from supple.baking.sharing import SharedKeys, energy, share_keys
from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.progress import Job, span
from supple.released import Figure, Motion
from supple.rig.clip import ShapeKeys
from supple.rig.rotations import nearest_rotations
from supple.tools.jiggle.settings import JiggleSettings
from supple.tools.untangle.settings import UntangleSettings

from ...blender.copies import check_takes_keys
from ...blender.objects import ObjectRef, character_meshes, check_editable, check_posed
from ...blender.properties import read_settings
from ...blender.runner import load_torch
from ...blender.sampling import scene_fps
from ...read.characters import SceneCharacter, read_character
from ...read.colliders import Collider, read_collider
from ...read.figures import read_figure
from ...read.obstacles import jiggle_obstacles
from ...results import key_pool
from ...results.bake_records import bakes_of, check_readable
from ...results.bake_source import measure_skinning
from ...write.posing import Trial, keys_alone, playing_keys
from ..retarget.jobs import footing_figures, take_keys
from ..retarget.settings import ClipSettings
from ..retarget.takes import FIRST_FRAME, Take
from ..untangle.freeing import describe, free_limbs
from .drafts import Draft
from .settings import PolishSettings

_POOR_FIT = 0.3


@dataclass(frozen=True)
class Subject:
    """The character, read once for all clips."""

    rig: ObjectRef
    device: str
    figure: Figure
    collider: Collider | None  # unless Untangle is off
    character: SceneCharacter | None  # unless Jiggle is off
    reused: list[str]  # the shape keys of its other clips
    reusable: Floats | None

    def trial(self, draft: Draft) -> Trial:
        """Of a retargeted clip."""
        frames = FIRST_FRAME + np.arange(len(draft.keys.bases), dtype=float)
        return Trial(self.rig, frames, keys_alone(frames))

    @property
    def jiggle(self) -> JiggleSettings:
        settings = read_settings(JiggleSettings, self.rig.get().supple_jiggle)
        return replace(settings, pre_roll=0, keys="SHARED" if settings.keys == "SHARED" else "UNIT")


def check_polishable(rig: Object) -> None:
    check_editable(rig)
    check_posed(rig)
    if rig.supple_polish.jiggle:
        check_readable(rig)
        for obj in character_meshes(rig):
            check_takes_keys(obj)


def read_subject(rig: Object, device: str, is_replaced: Callable[[Action], bool] = lambda _: False) -> Job[Subject]:
    """`is_replaced` says which bakes this run will replace, so that their keys are not counted on."""
    ref, stages = ObjectRef.to(rig), read_settings(PolishSettings, rig.supple_polish)
    reused = key_pool.shared_key_names(rig, [bake for bake in bakes_of(rig) if not is_replaced(bake)])
    collider, character = read_collider(rig) if stages.untangle else None, None
    if stages.jiggle:
        character = yield from span(read_character(rig, rig.supple_jiggle.softness_group), 0.3, 0.6)
    figure = yield from span(read_figure(ref.get()), 0.6, 1.0)
    yield from span(load_torch(), 1.0, 1.0)
    return Subject(
        ref, device, figure, collider, character, reused, key_pool.read_keys(character, reused) if character else None
    )


def retarget(subject: Subject, take: Take, *, keep_raw: bool = False) -> Job[Draft]:
    settings, notes = read_settings(ClipSettings, subject.rig.get().supple_retarget), list[str]()
    solve = partial(take_keys, take, subject.rig, subject.figure, fps=scene_fps(), device=subject.device)
    held, keys = yield from span(solve(settings, notes=notes), 0.0, 0.6)
    if keep_raw:
        plain, raw = yield from span(solve(replace(settings, contacts=False), notes=[]), 0.6, 1.0)
    else:
        unheld = take.retarget(subject.figure, replace(settings, contacts=False), scene_fps(), subject.device)
        plain, raw = (yield from span(unheld, 0.6, 1.0)), None
    before, after = (footing_figures(each.footing, FIRST_FRAME + each.footing.worst_frame) for each in (plain, held))
    figures = {"footing": after | {"before": before}}
    return Draft(take.name, take.origin, keys, held.contacts, held.is_loop, figures=figures, notes=notes, raw=raw)


def jiggle(subject: Subject, draft: Draft, trial: Trial) -> Job[Draft]:
    from supple.tools.jiggle.bake import bake_jiggle

    if not (character := subject.character):
        return draft
    if len(trial.frames) < 3:
        raise SuppleError(f"{draft.name!r} has fewer than 3 frames: give a longer clip, or turn off Jiggle")
    poses, bases = yield from span(trial.play(draft.keys, "Reading the clip"), 0.0, 0.1)
    playing: Callable[[Object], AbstractContextManager[None]] | None = None
    if draft.origin:
        playing = partial(playing_keys, keys=draft.keys, frames=trial.frames)
    notes = list(draft.notes)
    measured = yield from span(measure_skinning(character, trial.frames, notes, playing), 0.1, 0.15)
    obstacles = yield from span(jiggle_obstacles(subject.rig.get(), trial.frames), 0.15, 0.15)
    first, last = nearest_rotations(bases[[0, -1], :, :3, :3])
    is_loop = draft.is_loop or subject.jiggle.loop or bool(np.abs(last - first).max() < 1e-3)
    solving = bake_jiggle(
        character.arrays,
        Motion(draft.name, poses @ np.linalg.inv(character.arrays.skeleton.rest), scene_fps()),
        replace(subject.jiggle, amount=1.0, loop=is_loop),
        softness=character.painted,
        reusable_keys=subject.reusable,
        measured=measured,
        obstacles=obstacles,
        device=subject.device,
    )
    result = yield from span(solving, 0.15, 1.0)
    figures = draft.figures | {"key_error": result.error, "peak_offset": result.peak * subject.jiggle.amount}
    return replace(draft, values=result.values, offsets=result.keys, figures=figures, notes=notes + result.notes)


def share(subject: Subject, load: Callable[[int], Draft], count: int) -> Job[SharedKeys | None]:
    """The new keys that all the drafts will use."""
    if not subject.character:
        return None
    most = subject.rig.get().supple_polish.shared_keys // (2 if subject.jiggle.keys == "UNIT" else 1)
    return (yield from share_keys(lambda index: load(index).own_keys, count, most))


def untangle(subject: Subject, draft: Draft, trial: Trial, shared: SharedKeys | None) -> Job[Draft]:
    """Put the jiggle onto the shared keys, and free the limbs of the flesh as those move it."""
    collider, notes, figures = subject.collider, list(draft.notes), dict(draft.figures)
    if shared:
        values, missed = shared.fit(draft.own_keys)
        whole = energy(ShapeKeys(np.concatenate([subject.reusable, draft.offsets]), draft.values))
        figures["key_error"] = float(np.hypot(figures["key_error"], np.sqrt(missed / whole) if whole else 0.0))
        if figures["key_error"] > _POOR_FIT:
            notes.append(f"The shape keys miss {figures['key_error']:.0%} of the jiggle: raise Shared Keys")
        draft = replace(draft, values=np.hstack([draft.values[:, : len(subject.reused)], values]), offsets=None)
        flesh = ShapeKeys(np.concatenate([subject.reusable, shared.offsets]), subject.jiggle.amount * draft.values)
        collider = collider and collider.with_flesh(subject.character, flesh)
    if collider:
        settings = read_settings(UntangleSettings, subject.rig.get().supple_untangle)
        freed = yield from free_limbs(trial, draft.keys, collider, settings, subject.device, notes)
        draft, figures["untangle"] = replace(draft, keys=freed.keys), describe(freed, trial.frames, notes)[1]
    return replace(draft, figures=figures | {"frames": len(trial.frames)}, notes=notes)
