"""Retarget's jobs, which the operators and the command share."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from bpy.types import Action, Object

from supple.baking.keyframes import needed_frames
from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.progress import Job, span
from supple.humanoid.parts import PARTS
from supple.tools.retarget.mapping import match_bones

from ...blender.actions import Assignment, animated_range, playing_strips, rig_slot
from ...blender.curves import Curves, keyed_range
from ...blender.objects import ObjectRef, check_editable
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...blender.sampling import centimetres, scene_fps
from ...files.scenes import CLIP_FPS
from ...read.characters import Binding, read_character
from ...read.clips import ClipFrames, clip_frames, read_clip, read_standing
from ...read.joints import joint_empties
from ...read.playback import Playback
from ...results.contacts import store_contacts
from ...results.playing import stack_of
from ...results.reading import original_of, read_stack, source_stack
from ...results.records import SuppleStage
from ...results.registry import TOOLS, Inputs, rig_inputs, setting_inputs
from ...results.stack import ORIGINAL, Stack, Stage, shifted
from ...results.staleness import clip_stamp
from ...results.writing import writing
from ...write.keying import key_alone, thinned
from ...write.posing import find_bases
from .settings import ClipSettings, store_links, stored_links
from .takes import (
    DENOISE,
    FIRST_FRAME,
    RETARGET,
    Take,
    check_links,
    read_performer,
    read_take,
    source_clips,
)

if TYPE_CHECKING:
    from supple.tools.retarget.footing import Footing
    from supple.tools.retarget.solve import RetargetResult


def retarget_job(source: Object, target: Object, device: str, actions: list[str] | None = None) -> Job[Report]:
    """With the settings that the target stores. `actions` overrides their choice of the source's clips."""
    check_editable(target)
    settings = read_settings(ClipSettings, target.supple_retarget)
    clips = source_clips(source, settings, actions)
    return _retarget(ObjectRef.to(source), ObjectRef.to(target), clips, settings, device)


def denoise_job(rig: Object, device: str, result: Action | None = None) -> Job[Report]:
    check_editable(rig)
    stack, action = read_stack(rig, result), original_of(result or stack_of(rig), rig).action
    playback = stack.playback(Stage(DENOISE))
    with playback.on(rig):
        clip = replace(clip_frames(rig, ends=(playback.frames[0], playback.frames[-1])), name=stack.name)
    fps = float(action.get(CLIP_FPS, 0.0) if action else 0.0) or scene_fps()
    return _denoise(stack, replace(playback, frames=clip.frames), clip, fps, device)


def match_job(source: Object, target: Object) -> Job[Report]:
    return _match(ObjectRef.to(source), ObjectRef.to(target))


def check_job(rig: Object) -> Job[Report]:
    return _check(ObjectRef.to(rig), clip_frames(rig))


def _retarget(
    source: ObjectRef, target: ObjectRef, clips: list[ClipFrames], settings: ClipSettings, device: str
) -> Job[Report]:
    started, solved = time.perf_counter(), list[tuple[Take, "RetargetResult", Stack, dict[str, Any]]]()
    performer = yield from span(read_performer(source, clips[0]), 0.0, 0.03)
    binding = yield from span(read_character(target, needs_skin=settings.untangle), 0.03, 0.06)
    yield from span(load_torch(), 0.06, 0.06)
    notes: list[str] = []
    for index, clip in enumerate(clips):
        shares = np.array([0, 1, 3, 12 if settings.untangle else 3])
        start, read, keyed, stop = 0.06 + 0.92 * (index + shares / shares[-1]) / len(clips)
        take = yield from span(read_take(source, performer, clip, target, binding.standing, settings), start, read)
        take = replace(take, links=solved[0][0].links) if solved else take
        check_links(take, source.get(), target.get(), binding.standing)
        result, stage = yield from span(solve_take(take, binding, settings, scene_fps(), device), read, keyed)
        stack = source_stack(target.get(), take.name, take.origin, source.get(), take.action)
        stack = replace(stack, original=Stage(ORIGINAL, {}), contacts=shifted(result.contacts, FIRST_FRAME))
        stack, figures = stack.with_stage(stage), stage.report.figures
        notes += stage.report.notes
        if settings.untangle:
            playback = replace(stack.playback(Stage("untangle")), is_loop=result.is_loop)
            stage = yield from span(TOOLS["untangle"].apply(binding, playback, device), keyed, stop)
            stack = stack.with_stage(replace(stage, curves=_thin(target.get(), stage.curves, take, result, settings)))
            figures["untangle"] = stage.report.figures
            notes += stage.report.notes
        solved.append((take, result, stack, figures))
    check_editable(rig := target.get())
    store_links(rig, solved[0][0].links)
    rig.supple_retarget.source = source.get()
    rows = [
        {"action": _write(stack, result, FIRST_FRAME, notes).name} | figures for _, result, stack, figures in solved
    ]
    what = f"{len(rows)} clips, the last {rows[-1]['action']!r}" if len(rows) > 1 else repr(rows[0]["action"])
    summary = f"Retargeted {what}: {rows[-1]['frames']} frames. {_describe(rows[-1])}"
    return Report(
        summary, list(dict.fromkeys(notes)), rows[-1] | {"clips": rows, "seconds": time.perf_counter() - started}
    )


def solve_take(
    take: Take, binding: Binding, settings: ClipSettings, fps: float, device: str, frames: Floats | None = None
) -> Job[tuple["RetargetResult", Stage]]:
    """With the `frames` that the take was read on, it stays on those."""
    result = yield from span(take.retarget(binding.standing, settings, fps, device), 0.0, 0.5)
    notes, driven = take.notes + result.notes, [binding.standing.skeleton.names[bone] for bone in result.bones]
    bases = yield from span(find_bases(binding.rig, driven, result.transforms, notes), 0.5, 1.0)
    first = FIRST_FRAME if frames is None else int(frames[round(float(result.source_frames[0]))].round())
    rig, count = binding.rig.get(), len(result.transforms)
    curves = _thin(rig, key_alone(rig, bases, first + np.arange(float(count))), take, result, settings)
    figures = {
        "frames": count,
        "loop": result.is_loop,
        "method": result.method.lower(),
        "contacts": len(result.contacts),
    }
    figures |= footing_figures(result.footing, first + result.footing.worst_frame)
    return result, Stage(RETARGET, curves, Report(_describe(figures), notes, figures), take.source, action=take.action)


def _denoise(stack: Stack, playback: Playback, clip: ClipFrames, fps: float, device: str) -> Job[Report]:
    ref = stack.obj
    settings = ClipSettings(solver="NEURAL", contacts=ref.get().supple_retarget.contacts)
    binding = yield from span(read_character(ref, needs_skin=False), 0.0, 0.1)
    poses, _ = yield from span(playback.play(), 0.1, 0.4)
    body, motion = binding.standing, playback.clip(binding.standing.skeleton, poses, fps / clip.step)
    yield from span(load_torch(), 0.4, 0.4)
    chosen = {link.part: link.target for link in stored_links(ref.get()) if link.part in PARTS and link.target}
    known = replace(body, hints={**body.hints, **chosen})
    take = Take(clip.name, "", body, motion, match_bones(known, known, motion))
    result, stage = yield from span(solve_take(take, binding, settings, fps, device, clip.frames), 0.4, 1.0)
    check_editable(ref.get())
    notes, first = list(stage.report.notes), round(keyed_range(stage.curves)[0])
    action = _write(stack.with_stage(replace(stage, tool=DENOISE)), result, first, notes)
    if fps != scene_fps():
        action[CLIP_FPS] = fps
    figures = {"action": action.name} | stage.report.figures
    return Report(f"Denoised {action.name!r}. {_describe(figures)}", notes, figures)


def _write(stack: Stack, result: "RetargetResult", first_frame: int, notes: list[str]) -> Action:
    with writing(stack, notes) as action:
        store_contacts(action, result.contacts, first_frame)
    return action


def _thin(rig: Object, curves: Curves, take: Take, result: "RetargetResult", settings: ClipSettings) -> Curves:
    count = len(result.transforms)
    if settings.keyframes == "REDUCED":
        return thinned(rig, curves, count, partial(needed_frames, tolerance=np.radians(settings.tolerance)))
    if settings.keyframes == "SOURCE":
        kept = np.union1d(
            np.interp(take.keyed, result.source_frames, np.arange(count)).round().astype(int), [0, count - 1]
        )
        return thinned(rig, curves, count, lambda _: kept)
    return curves


def rerun_job(rig: Object, _: Action | None, row: SuppleStage | None, device: str) -> Job[Report]:
    """From the stage's own source and clip."""
    source = row.target if row else rig.supple_retarget.source
    if not source:
        raise SuppleError("The source of this clip is not in the file: import it, and press Retarget")
    return retarget_job(source, rig, device, [row.action.name] if row and row.action else [])


def retarget_inputs(rig: Object, row: SuppleStage) -> Inputs:
    settings, source = rig.supple_retarget, row.target
    inputs = setting_inputs(ClipSettings, settings, "all_actions", "untangle") | rig_inputs(rig)
    inputs["A contact"] = [(each.part, each.first, each.last) for each in row.id_data.supple_retargeted.contacts]
    if source and source == settings.source:
        inputs["The bone list"] = [
            (link.part, *link.offset, bool(link.source and link.target)) for link in stored_links(rig)
        ]
        inputs["The bone list"] += [rig.data.bones.find(link.target) for link in stored_links(rig)]
    if source and row.action and (slot := rig_slot(row.action, source)):
        inputs["The source clip"] = clip_stamp(Assignment(row.action, slot.handle), [])
    elif source:
        movers = joint_empties(source) or [source]
        inputs["The source clip"] = [clip_stamp(Assignment.of(each), playing_strips(each)) for each in movers]
    return inputs


def _match(source: ObjectRef, target: ObjectRef) -> Job[Report]:
    performer = yield from span(read_performer(source), 0.0, 0.2)
    character = yield from span(read_standing(target), 0.2, 0.4)
    motion = None
    if source.get().type == "ARMATURE" and animated_range(source.get()):
        motion = yield from span(read_clip(source, performer, clip_frames(source.get()), scene_fps()), 0.4, 1.0)
    links = match_bones(performer, character, motion)
    store_links(target.get(), links)
    target.get().supple_retarget.source = source.get()
    return Report(f"Matched {sum(bool(link.source and link.target) for link in links)} bones")


def _check(ref: ObjectRef, clip: ClipFrames) -> Job[Report]:
    character = yield from span(read_standing(ref, clip), 0.0, 0.2)
    motion = yield from span(read_clip(ref, character, clip, scene_fps()), 0.2, 0.9)
    yield from span(load_torch(), 0.9, 0.9)
    from supple.tools.retarget.footing import check_footing

    footing = check_footing(character, motion)
    figures = {"action": clip.name, "frames": len(clip.frames)} | footing_figures(
        footing, round(clip.frames[footing.worst_frame])
    )
    return Report(f"{clip.name!r}: {_describe(figures)}", figures=figures)


def footing_figures(footing: "Footing", worst_frame: int) -> dict[str, Any]:
    return {
        "foot_slide_cm_s": footing.slide * centimetres(),
        "foot_gap_cm": footing.gap * centimetres(),
        "below_floor_cm": footing.below_floor * centimetres(),
        "planted_frames": footing.planted_frames,
        "worst_frame": worst_frame,
    }


def _describe(figures: dict[str, Any]) -> str:
    feet = (
        "Feet slide {foot_slide_cm_s:.1f} cm/s, {foot_gap_cm:.1f} cm off the floor."
        if figures["planted_frames"]
        else "No foot is planted."
    )
    return (feet + " Deepest: {below_floor_cm:.1f} cm. Worst frame: {worst_frame}").format(**figures)
