"""Retarget's jobs, which the operators and the command share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import bpy
import numpy as np
from bpy.types import Object

from supple.baking.keyframes import needed_frames
from supple.core.arrays import Floats, Ints
from supple.core.progress import Job, span
from supple.humanoid.parts import PARTS
from supple.released import Figure
from supple.tools.retarget.mapping import match_bones

from ...blender.actions import animated_range
from ...blender.objects import ObjectRef, check_editable
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...blender.sampling import centimetres, scene_fps
from ...files.scenes import CLIP_FPS
from ...read.colliders import read_collider
from ...read.figures import ClipFrames, clip_frames, read_clip, read_figure
from ...results import retargets
from ...write.posing import BoneKeys, find_keys, write_keys
from ..untangle.freeing import Freed, describe, free_keys
from .settings import ClipSettings, store_links, stored_links
from .takes import FIRST_FRAME, Take, check_links, origin_of, read_performer, read_take, source_clips, source_fps

if TYPE_CHECKING:
    from supple.tools.retarget.footing import Footing
    from supple.tools.retarget.solve import RetargetResult


@dataclass(frozen=True)
class _Solved:
    take: Take
    clip: ClipFrames
    result: "RetargetResult"
    keys: BoneKeys
    freed: Freed | None = None


def retarget_job(source: Object, target: Object, device: str, actions: list[str] | None = None) -> Job[Report]:
    """With the settings that the target stores. `actions` overrides their choice of the source's clips."""
    check_editable(target)
    settings = read_settings(ClipSettings, target.supple_retarget)
    clips = source_clips(source, settings, actions)
    return _retarget(ObjectRef.to(source), ObjectRef.to(target), clips, settings, device)


def denoise_job(rig: Object, device: str) -> Job[Report]:
    """Of the clip that plays, or of the one that this was denoised from."""
    check_editable(rig)
    playing = retargets.playing_result(rig)
    earlier = playing.supple_retargeted.clip.removeprefix(f"{rig.name}|") if playing else ""
    return _denoise(ObjectRef.to(rig), clip_frames(rig, earlier if earlier in bpy.data.actions else None), device)


def match_job(source: Object, target: Object) -> Job[Report]:
    return _match(ObjectRef.to(source), ObjectRef.to(target))


def check_job(rig: Object) -> Job[Report]:
    return _check(ObjectRef.to(rig), clip_frames(rig))


def _retarget(
    source: ObjectRef, target: ObjectRef, clips: list[ClipFrames], settings: ClipSettings, device: str
) -> Job[Report]:
    started, notes = time.perf_counter(), list[str]()
    performer = yield from span(read_performer(source, clips[0]), 0.0, 0.03)
    character = yield from span(read_figure(target.get()), 0.03, 0.06)
    yield from span(load_torch(), 0.06, 0.06)

    solved, collider = list[_Solved](), read_collider(target.get()) if settings.untangle else None
    for index, clip in enumerate(clips):
        shares = np.array([0, 1, 3, 12 if collider else 3])
        start, read, keyed, stop = 0.06 + 0.92 * (index + shares / shares[-1]) / len(clips)
        take = yield from span(read_take(source, performer, clip, target, character, settings), start, read)
        take = replace(take, links=solved[0].take.links) if solved else take
        check_links(take, source.get(), target.get(), character)
        result, keys = yield from span(
            take_keys(take, target, character, settings, scene_fps(), device, notes), read, keyed
        )
        freed = None
        if collider:
            freed = yield from span(free_keys(target, keys, collider, device, notes), keyed, stop)
        solved.append(_Solved(take, clip, result, freed.keys if freed else keys, freed))

    rig = target.get()
    check_editable(rig)
    figures = [_write(rig, f"{each.clip.name}.{rig.name}", each, FIRST_FRAME, settings, notes) for each in solved]
    store_links(rig, solved[0].take.links)
    rig.supple_retarget.source = source.get()
    what = (
        f"{len(figures)} clips, the last {figures[-1]['action']!r}" if len(figures) > 1 else repr(figures[0]["action"])
    )
    summary = f"Retargeted {what}: {figures[-1]['frames']} frames. {_describe(figures[-1])}"
    return Report(
        summary, list(dict.fromkeys(notes)), figures[-1] | {"clips": figures, "seconds": time.perf_counter() - started}
    )


def take_keys(
    take: Take, rig: ObjectRef, character: Figure, settings: ClipSettings, fps: float, device: str, notes: list[str]
) -> Job[tuple["RetargetResult", BoneKeys]]:
    result = yield from span(take.retarget(character, settings, fps, device), 0.0, 0.5)
    notes += take.notes + result.notes
    driven = [character.skeleton.names[bone] for bone in result.bones]
    return result, (yield from span(find_keys(rig, driven, result.transforms, notes), 0.5, 1.0))


def _denoise(ref: ObjectRef, clip: ClipFrames, device: str) -> Job[Report]:
    stored, notes = read_settings(ClipSettings, ref.get().supple_retarget), list[str]()
    settings, fps = ClipSettings(solver="NEURAL", contacts=stored.contacts), source_fps(ref.get(), clip, ClipSettings())
    figure = yield from span(read_figure(ref.get()), 0.0, 0.1)
    motion = yield from span(read_clip(ref, figure, clip, fps), 0.1, 0.4)
    yield from span(load_torch(), 0.4, 0.4)
    chosen = {link.part: link.target for link in stored_links(ref.get()) if link.part in PARTS and link.target}
    known = replace(figure, hints={**figure.hints, **chosen})
    take = Take(clip.name, origin_of(ref.name, clip), figure, motion, match_bones(known, known, motion))
    result, keys = yield from span(take_keys(take, ref, figure, settings, fps, device, notes), 0.4, 1.0)
    check_editable(ref.get())
    first = round(float(np.interp(result.source_frames[0], np.arange(len(clip.frames)), clip.frames)))
    figures = _write(ref.get(), f"{clip.name}.denoised", _Solved(take, clip, result, keys), first, settings, notes)
    if fps != scene_fps():
        bpy.data.actions[figures["action"]][CLIP_FPS] = fps
    return Report(f"Denoised {figures['action']!r}. {_describe(figures)}", notes, figures)


def _write(
    rig: Object, name: str, solved: _Solved, first_frame: int, settings: ClipSettings, notes: list[str]
) -> dict[str, Any]:
    result = solved.result
    frames = first_frame + np.arange(len(result.transforms), dtype=float)
    assignment = write_keys(rig, name, solved.keys, frames, _thinning(solved, settings))
    retargets.put_result(rig, assignment, name, solved.take.origin, first_frame, result.contacts)
    about = {
        "action": assignment.action.name,
        "frames": len(frames),
        "loop": result.is_loop,
        "method": result.method.lower(),
        "contacts": len(result.contacts),
    }
    if solved.freed:
        about["untangle"] = describe(solved.freed, frames, notes)[1]
    return about | footing_figures(result.footing, first_frame + result.footing.worst_frame)


def _thinning(solved: _Solved, settings: ClipSettings) -> Callable[[Floats], Ints] | None:
    if settings.keyframes == "REDUCED":
        return partial(needed_frames, tolerance=np.radians(settings.tolerance))
    if settings.keyframes == "SOURCE":
        clip, count = solved.clip, len(solved.result.transforms)
        played = np.interp(solved.result.source_frames, np.arange(len(clip.frames)), clip.frames)
        kept = np.union1d(np.interp(clip.keyed, played, np.arange(count)).round().astype(int), [0, count - 1])
        return lambda _: kept
    return None


def _match(source: ObjectRef, target: ObjectRef) -> Job[Report]:
    performer = yield from span(read_performer(source), 0.0, 0.2)
    character = yield from span(read_figure(target.get()), 0.2, 0.4)
    motion = None
    if source.get().type == "ARMATURE" and animated_range(source.get()):
        motion = yield from span(read_clip(source, performer, clip_frames(source.get()), scene_fps()), 0.4, 1.0)
    links = match_bones(performer, character, motion)
    store_links(target.get(), links)
    target.get().supple_retarget.source = source.get()
    return Report(f"Matched {sum(bool(link.source and link.target) for link in links)} bones")


def _check(ref: ObjectRef, clip: ClipFrames) -> Job[Report]:
    figure = yield from span(read_figure(ref.get(), clip), 0.0, 0.2)
    motion = yield from span(read_clip(ref, figure, clip, scene_fps()), 0.2, 0.9)
    yield from span(load_torch(), 0.9, 0.9)
    from supple.tools.retarget.footing import check_footing

    footing = check_footing(figure, motion)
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
