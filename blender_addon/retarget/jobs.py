"""Retarget's jobs, which the operators and the command share."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import bpy
import numpy as np
from bpy.types import Object

from supple.arrays import Floats, Ints
from supple.baking.keyframes import needed_frames
from supple.errors import SuppleError
from supple.progress import Job, span
from supple.retarget.mapping import BoneLink, match_bones, resolve, updated_links
from supple.rig.character import Motion
from supple.rig.figure import Figure

from ..properties import read_settings
from ..runner import Report, load_torch
from ..scene import retargets
from ..scene.actions import Assignment, animated_range, playing_strips
from ..scene.bake_records import is_bake
from ..scene.clips import clips_of
from ..scene.colliders import read_collider
from ..scene.figures import ClipFrames, clip_frames, read_clip, read_figure
from ..scene.files import CLIP_FPS
from ..scene.objects import ObjectRef, check_editable
from ..scene.posing import BoneKeys, find_keys, write_keys
from ..scene.sampling import scene_fps
from ..untangle.freeing import Freed, describe, free_keys
from .settings import ClipSettings, store_links, stored_links

if TYPE_CHECKING:
    from supple.retarget.footing import Footing
    from supple.retarget.solve import RetargetResult

_FIRST_FRAME = 1


@dataclass(frozen=True)
class _Solved:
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


def source_clips(source: Object, settings: ClipSettings, actions: list[str] | None = None) -> list[ClipFrames]:
    if source.mode == "EDIT":
        raise SuppleError(f"{source.name!r} is in Edit Mode: switch to Object Mode")
    if actions is None and settings.all_actions:
        actions = [clip.name for clip in clips_of(source) if not (is_bake(clip) or clip.supple_retargeted.version)]
    return [clip_frames(source, name) for name in actions or ()] or [clip_frames(source)]


def match_job(source: Object, target: Object) -> Job[Report]:
    return _match(ObjectRef.to(source), ObjectRef.to(target))


def check_job(rig: Object) -> Job[Report]:
    return _check(ObjectRef.to(rig), clip_frames(rig))


def _retarget(
    source: ObjectRef, target: ObjectRef, clips: list[ClipFrames], settings: ClipSettings, device: str
) -> Job[Report]:
    started, notes = time.perf_counter(), list[str]()
    performer = yield from span(read_figure(source.get(), clips[0]), 0.0, 0.03)
    character = yield from span(read_figure(target.get()), 0.03, 0.06)
    yield from span(load_torch(), 0.06, 0.06)
    from supple.retarget.solve import retarget_motion

    links, solved, collider = None, [], read_collider(target.get()) if settings.untangle else None
    for index, clip in enumerate(clips):
        shares = np.array([0, 1, 2, 3, 12 if collider else 3])
        start, read, copied, keyed, stop = 0.06 + 0.92 * (index + shares / shares[-1]) / len(clips)
        motion = yield from span(
            read_clip(source, performer, clip, source_fps(source.get(), clip, settings)), start, read
        )
        links = links or choose_links(target.get(), source.get(), performer, character, motion)
        contacts = retargets.edited_contacts(retargets.earlier_result(target.get(), f"{source.name}|{clip.name}"))
        solving = retarget_motion(
            performer, motion, character, settings, fps=scene_fps(), links=links, contacts=contacts, device=device
        )
        result = yield from span(solving, read, copied)
        driven = [character.skeleton.names[bone] for bone in result.bones]
        keys = yield from span(find_keys(target, driven, result.transforms, notes), copied, keyed)
        freed = None
        if collider:
            freed = yield from span(free_keys(target, keys, collider, device, notes), keyed, stop)
        solved.append(_Solved(clip, result, freed.keys if freed else keys, freed))
        notes += result.notes

    rig = target.get()
    check_editable(rig)
    figures = [_write(rig, source.name, entry, settings, notes) for entry in solved]
    store_links(rig, links or [])
    rig.supple_retarget.source = source.get()
    if doubtful := [link.part for link in links or [] if link.doubtful and link.source and link.target]:
        notes.append(f"Check these rows of the bone list: {', '.join(doubtful)}")
    what = (
        f"{len(figures)} clips, the last {figures[-1]['action']!r}" if len(figures) > 1 else repr(figures[0]["action"])
    )
    summary = f"Retargeted {what}: {figures[-1]['frames']} frames. {_describe(figures[-1])}"
    return Report(
        summary, list(dict.fromkeys(notes)), figures[-1] | {"clips": figures, "seconds": time.perf_counter() - started}
    )


def source_fps(source: Object, clip: ClipFrames, settings: ClipSettings) -> float:
    playing = [Assignment.of(source).action, *(strip.action for strip in playing_strips(source))]
    actions = [bpy.data.actions[clip.action]] if clip.action else filter(None, playing)
    rates = (rate for action in actions if (rate := action.get(CLIP_FPS)))
    return float(settings.source_fps or next(rates, 0.0) or scene_fps())


def choose_links(rig: Object, source: Object, performer: Figure, character: Figure, motion: Motion) -> list[BoneLink]:
    """The stored list, if it is about these two skeletons. One that will not do is put before the user."""
    links = updated_links(stored_links(rig), performer, character, motion)
    try:
        resolve(links, performer, character)
    except SuppleError:
        store_links(rig, links)
        rig.supple_retarget.source, rig.supple_retarget.show_links = source, True  # the rows offer its bones
        raise
    return links


def _write(rig: Object, source: str, solved: _Solved, settings: ClipSettings, notes: list[str]) -> dict[str, Any]:
    result, name = solved.result, f"{solved.clip.name}.{rig.name}"
    frames = _FIRST_FRAME + np.arange(len(result.transforms), dtype=float)
    assignment = write_keys(rig, name, solved.keys, frames, _thinning(solved, settings))
    retargets.put_result(rig, assignment, name, f"{source}|{solved.clip.name}", _FIRST_FRAME, result.contacts)
    about = {
        "action": assignment.action.name,
        "frames": len(frames),
        "loop": result.is_loop,
        "contacts": len(result.contacts),
    }
    if solved.freed:
        about["untangle"] = describe(solved.freed, frames, notes)[1]
    return about | footing_figures(result.footing, _FIRST_FRAME + result.footing.worst_frame)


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
    performer = yield from span(read_figure(source.get()), 0.0, 0.2)
    character = yield from span(read_figure(target.get()), 0.2, 0.4)
    motion = None
    if animated_range(source.get()):
        motion = yield from span(read_clip(source, performer, clip_frames(source.get()), scene_fps()), 0.4, 1.0)
    links = match_bones(performer, character, motion)
    store_links(target.get(), links)
    target.get().supple_retarget.source = source.get()
    return Report(f"Matched {sum(bool(link.source and link.target) for link in links)} bones")


def _check(ref: ObjectRef, clip: ClipFrames) -> Job[Report]:
    figure = yield from span(read_figure(ref.get(), clip), 0.0, 0.2)
    motion = yield from span(read_clip(ref, figure, clip, scene_fps()), 0.2, 0.9)
    yield from span(load_torch(), 0.9, 0.9)
    from supple.retarget.footing import check_footing

    footing = check_footing(figure, motion)
    figures = {"action": clip.name, "frames": len(clip.frames)} | footing_figures(
        footing, round(clip.frames[footing.worst_frame])
    )
    return Report(f"{clip.name!r}: {_describe(figures)}", figures=figures)


def footing_figures(footing: "Footing", worst_frame: int) -> dict[str, Any]:
    centimetres = 100 * bpy.context.scene.unit_settings.scale_length
    return {
        "foot_slide_cm_s": footing.slide * centimetres,
        "foot_gap_cm": footing.gap * centimetres,
        "below_floor_cm": footing.below_floor * centimetres,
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
