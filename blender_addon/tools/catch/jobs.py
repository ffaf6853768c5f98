"""Catch's job, which the operator and the command share."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.progress import Job, finish, span
from supple.released import Motion

from ...blender.objects import ObjectRef, all_meshes, check_editable, check_posed, lineage, rig_of
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...blender.sampling import centimetres, scene_fps
from ...read.figures import read_figure, read_placement
from ...read.props import SceneProp, check_keyable, read_prop
from ...read.studios import footage_in, read_studio
from ...results.bake_records import playing_bake
from ...results.catches import play_uncaught, put_catch, replaced_catch
from ...results.own_clips import OwnClip
from ...results.takeovers import Maker, Takeover, as_before, give_back, write_takeover
from ...results.untangled import EVERY_FRAME, ClipFix
from ...write.posing import BoneKeys, corrected_keys
from .arms import choose_arm
from .keying import as_played, carried_along
from .settings import ArmSettings

if TYPE_CHECKING:
    from supple.tools.catch.solve import CatchResult


@dataclass(frozen=True)
class _Request:
    clip: OwnClip
    settings: ArmSettings
    target: ObjectRef | None  # None for footage
    carried: ObjectRef | None
    folder: str
    window: slice  # of the clip's frames, within which to meet

    @property
    def maker(self) -> Maker:
        return Maker(self.clip.rig.get(), self.target.get() if self.target else None)


def met_object(context: bpy.types.Context, rig: Object) -> Object | None:
    """The only other object that is selected, or else the one in the settings. None stands for footage."""
    stored = rig.supple_catch
    if stored.views == "FOLDER":
        if not stored.folder:
            raise SuppleError("There is no folder of images: choose one, or other Views")
        return None
    own = {rig, stored.carried, *all_meshes(rig), *(obj for obj in [rig.parent] if obj)}
    others = [obj for obj in context.view_layer.objects.selected if obj not in own]
    if not (target := others[0] if len(others) == 1 else stored.target):
        raise SuppleError(f"{rig.name!r} has nothing to meet: choose the Object, or select it as well")
    return target


def catch_job(rig: Object, target: Object | None, device: str) -> Job[Report]:
    check_editable(rig)
    check_posed(rig)
    stored, scene = rig.supple_catch, bpy.context.scene
    settings = read_settings(ArmSettings, stored)
    if target and rig in (*lineage(target), rig_of(target)):
        raise SuppleError(f"{target.name!r} is part of {rig.name!r}: choose another Object")
    carried = stored.carried if settings.is_drop else None
    if settings.is_drop and carried in (None, target, rig):
        raise SuppleError(f"{rig.name!r} has nothing to drop: choose another object as what the hand Carries")
    if held := target if settings.move == "CATCH" else carried:
        check_keyable(held)
    ranged = settings if settings.use_range else scene
    first, last = min(ranged.frame_start, scene.frame_start), max(ranged.frame_end, scene.frame_end)
    check_size(repr(rig.name), frames=last - first + 1, bones=len(rig.pose.bones))
    if ranged.frame_end - ranged.frame_start < 3:
        raise SuppleError("The frame range has fewer than 4 frames: widen it")
    frames, replaced = np.arange(first, last + 1.0), replaced_catch(rig, target)
    clip = OwnClip(ObjectRef.to(rig), replaced.name if replaced else None, frames, EVERY_FRAME, rewind=play_uncaught)
    window = slice(ranged.frame_start - first, ranged.frame_end + 1 - first)
    target_ref, carried_ref = (ObjectRef.to(obj) if obj else None for obj in (target, carried))
    return _catch(_Request(clip, settings, target_ref, carried_ref, stored.folder, window), device)


def _catch(request: _Request, device: str) -> Job[Report]:
    started, settings, ref, frames = time.perf_counter(), request.settings, request.clip.rig, request.clip.frames
    figure = yield from span(read_figure(ref.get()), 0.0, 0.05)
    world = yield from span(read_placement(ref), 0.05, 0.05)
    chosen = choose_arm(ref.get(), figure, world, settings.hand)
    clip = yield from span(request.clip.flatten(), 0.05, 0.1)
    poses, bases = yield from span(clip.trial.play(BoneKeys.none(frames), "Reading the clip"), 0.1, 0.2)
    skeleton = chosen.figure.skeleton
    rows = [ref.get().pose.bones.find(name) for name in skeleton.names]
    motion = Motion(ref.name, poses[:, rows] @ np.linalg.inv(skeleton.rest), scene_fps())

    props = {}
    for each in filter(None, (request.target, request.carried)):
        props[each] = yield from span(read_prop(each, frames, lambda found: as_before(found, request.maker)), 0.2, 0.25)
    studio = None
    if settings.mode == "REACTIVE" and settings.views == "SCENE":
        studio = yield from span(read_studio(frames, [ref, *props]), 0.25, 0.3)
    yield from span(load_torch(), 0.3, 0.3)
    from supple.tools.catch.solve import catch_object

    target = props[request.target].prop if request.target else footage_in(request.folder)
    solving = catch_object(
        chosen.figure,
        motion,
        target,
        settings,
        arm=chosen.arm,
        frame=settings.frame - int(frames[0]) if settings.use_frame and settings.mode == "KNOWN" else None,
        frames=request.window,
        carried=props[request.carried].prop if request.carried else None,
        studio=studio,
        device=device,
    )
    result = yield from span(solving, 0.3, 0.85)
    hand, notes = skeleton.names[result.hand], list(result.notes)
    advice = "move it nearer, or raise Top Speed"
    if settings.mode == "REACTIVE":
        advice += ". The cameras must see it for half a second before it arrives" + "; try automatic ones" * bool(
            studio
        )
    if not result.bones:
        raise SuppleError(
            f"{target.name!r} never seemed to come within reach ({_nearest_miss(result, frames)}): {advice}"
        )
    changes = result.transforms @ np.linalg.pinv(motion.transforms[:, result.bones])
    joints, corrections = carried_along(ref.get(), [skeleton.names[bone] for bone in result.bones], changes)
    keys = yield from span(corrected_keys(clip.trial, joints, corrections, poses, bases, []), 0.85, 0.95)
    result = yield from span(as_played(clip.trial, keys, skeleton, result, settings.is_drop), 0.95, 1.0)

    held = props.get(request.carried or request.target) if result.placements is not None else None
    action = _write(replace(request, clip=clip), keys, held, result.placements, notes)
    frame = float(frames[0] + result.frame)
    if not result.is_met:
        notes.append(f"{hand!r} misses {target.name!r} ({_nearest_miss(result, frames)}): {advice}")
    figures = {
        "action": action,
        "hand": hand,
        "met": result.is_met,
        "frame": frame,
        "miss_cm": centimetres() * result.miss,
    }
    # Of the two frames round a touch, the first still shows a gap.
    shown = math.ceil(round(frame, 2)) if result.is_met else round(frame)
    summary = f"{hand!r} {'meets' if result.is_met else 'reaches for'} {target.name!r} on frame {shown}"
    return Report(summary, notes, figures | {"mode": settings.mode.lower(), "seconds": time.perf_counter() - started})


def _nearest_miss(result: "CatchResult", frames: Floats) -> str:
    return f"the nearest miss is {centimetres() * result.miss:.1f} cm, on frame {frames[0] + result.frame:.0f}"


def _write(
    request: _Request, keys: BoneKeys, held: SceneProp | None, placements: Floats | None, notes: list[str]
) -> str:
    clip, (rig, target) = request.clip, request.maker
    check_editable(rig)
    obj = held.ref.get() if held else None
    if playing_bake(rig):
        notes.append("The new clip has no jiggle yet: bake it again")
    action = put_catch(rig, ClipFix(clip.frames, keys, clip.flattened), target, obj, notes)
    if held and placements is not None:
        notes += give_back(obj, request.maker)
        if rig in lineage(obj):  # its parent moves otherwise now
            held = finish(read_prop(held.ref, clip.frames, nullcontext))
        write_takeover(obj, Takeover(clip.frames, held.tracks(placements)), f"{obj.name}.held", request.maker)
    if target and rig.supple_catch.target != target:
        rig.supple_catch.target = target
    return action.name
