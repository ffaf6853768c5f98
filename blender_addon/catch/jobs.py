"""Catch's job, which the operator and the command share."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import bpy
import numpy as np
from bpy.types import Object

from supple.arrays import Floats
from supple.errors import SuppleError
from supple.limits import check_size
from supple.progress import Job, span
from supple.rig.character import Motion

from ..properties import read_settings
from ..runner import Report, load_torch
from ..scene.bake_records import playing_bake
from ..scene.catches import play_uncaught, put_catch, replaced_catch
from ..scene.control_rigs import body_parents
from ..scene.figures import read_figure, read_placement
from ..scene.objects import ObjectRef, all_meshes, check_editable, check_posed
from ..scene.own_clips import OwnClip
from ..scene.posing import BoneKeys, corrected_keys
from ..scene.props import SceneProp, check_keyable, read_prop
from ..scene.sampling import scene_fps
from ..scene.studios import footage_in, read_studio
from ..scene.takeovers import Takeover, as_before, write_takeover
from ..scene.untangled import EVERY_FRAME, ClipFix
from .arms import choose_arm
from .settings import ArmSettings

if TYPE_CHECKING:
    from supple.catch.solve import CatchResult


@dataclass(frozen=True)
class _Request:
    clip: OwnClip
    settings: ArmSettings
    target: ObjectRef | None  # None for footage
    carried: ObjectRef | None
    folder: str


def met_object(context: bpy.types.Context, rig: Object) -> Object | None:
    """The one in the settings, or else the only other object that is selected. None stands for footage."""
    stored = rig.supple_catch
    if stored.views == "FOLDER":
        if not stored.folder:
            raise SuppleError("There is no folder of images: choose one, or other Views")
        return None
    own = {rig, stored.carried, *all_meshes(rig), *(obj for obj in [rig.parent] if obj)}
    others = [obj for obj in context.view_layer.objects.selected if obj not in own]
    if not (target := stored.target or (others[0] if len(others) == 1 else None)):
        raise SuppleError(f"{rig.name!r} has nothing to meet: choose the Object, or select it as well")
    if target == rig:
        raise SuppleError(f"{rig.name!r} cannot meet itself: choose another Object")
    return target


def catch_job(rig: Object, target: Object | None, device: str) -> Job[Report]:
    check_editable(rig)
    check_posed(rig)
    stored, scene = rig.supple_catch, bpy.context.scene
    settings = read_settings(ArmSettings, stored)
    carried = stored.carried if settings.is_drop else None
    if settings.is_drop and carried in (None, target, rig):
        raise SuppleError(f"{rig.name!r} has nothing to drop: choose another object as what the hand Carries")
    if held := target if settings.move == "CATCH" else carried:
        check_keyable(held)
    ranged = settings if settings.use_range else scene
    check_size(repr(rig.name), frames=ranged.frame_end - ranged.frame_start + 1, bones=len(rig.pose.bones))
    if ranged.frame_end - ranged.frame_start < 3:
        raise SuppleError("The frame range has fewer than 4 frames: widen it")
    frames, replaced = np.arange(ranged.frame_start, ranged.frame_end + 1.0), replaced_catch(rig, target)
    clip = OwnClip(ObjectRef.to(rig), replaced.name if replaced else None, frames, EVERY_FRAME, rewind=play_uncaught)
    target_ref, carried_ref = (ObjectRef.to(obj) if obj else None for obj in (target, carried))
    return _catch(_Request(clip, settings, target_ref, carried_ref, stored.folder), device)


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
        props[each] = yield from span(read_prop(each, frames, lambda found: as_before(found, ref.get())), 0.2, 0.25)
    studio = None
    if settings.mode == "REACTIVE" and settings.views == "SCENE":
        seen_through = [*all_meshes(ref.get()), *(obj for each in props for obj in each.get().children_recursive)]
        studio = yield from span(read_studio(frames, [*props, *map(ObjectRef.to, seen_through)]), 0.25, 0.3)
    yield from span(load_torch(), 0.3, 0.3)
    from supple.catch.solve import catch_object

    target = props[request.target].prop if request.target else footage_in(request.folder)
    solving = catch_object(
        chosen.figure,
        motion,
        target,
        settings,
        arm=chosen.arm,
        frame=settings.frame - int(frames[0]) if settings.use_frame and settings.mode == "KNOWN" else None,
        carried=props[request.carried].prop if request.carried else None,
        studio=studio,
        device=device,
    )
    result = yield from span(solving, 0.3, 0.85)
    hand, notes = skeleton.names[result.hand], list(result.notes)
    if not result.bones:
        raise SuppleError(
            f"{target.name!r} never seemed to come within reach ({_nearest_miss(result, frames)}): move it nearer"
        )
    changes = result.transforms @ np.linalg.pinv(motion.transforms[:, result.bones])
    joints, corrections = _carried_along(ref.get(), [skeleton.names[bone] for bone in result.bones], changes)
    keying = corrected_keys(clip.trial, joints, corrections, poses, bases, notes)
    keys = yield from span(keying, 0.85, 1.0)

    held = props.get(request.carried or request.target) if result.placements is not None else None
    action = _write(replace(request, clip=clip), keys, held, result.placements, notes)
    frame = float(frames[0] + result.frame)
    if not result.is_met:
        notes.append(
            f"{hand!r} misses {target.name!r}: {_nearest_miss(result, frames)}. Move it nearer, or raise Top Speed"
        )
    figures = {"action": action, "hand": hand, "met": result.is_met, "frame": frame, "miss_cm": 100 * result.miss}
    summary = f"{hand!r} {'meets' if result.is_met else 'reaches for'} {target.name!r} on frame {frame:.0f}"
    return Report(summary, notes, figures | {"mode": settings.mode.lower(), "seconds": time.perf_counter() - started})


def _nearest_miss(result: "CatchResult", frames: Floats) -> str:
    return f"the nearest miss is {100 * result.miss:.1f} cm, on frame {frames[0] + result.frame:.0f}"


def _carried_along(rig: Object, moved: list[str], changes: Floats) -> tuple[list[str], Floats]:
    """All the body's bones, each with the (F, 4, 4) change of the nearest moved one at or above it."""
    parents = body_parents(rig) | {name: "" for name in moved if name not in body_parents(rig)}
    changes = np.concatenate([changes, np.broadcast_to(np.eye(4), changes[:, :1].shape)], 1)

    def carrier(name: str) -> int:
        while name and name not in moved:
            name = parents[name]
        return moved.index(name) if name else -1

    return list(parents), changes[:, [carrier(name) for name in parents]]


def _write(
    request: _Request, keys: BoneKeys, held: SceneProp | None, placements: Floats | None, notes: list[str]
) -> str:
    clip, rig = request.clip, request.clip.rig.get()
    check_editable(rig)
    target, obj = request.target.get() if request.target else None, held.ref.get() if held else None
    tracks = held.tracks(placements) if held and placements is not None else {}
    if playing_bake(rig):
        notes.append("The new clip has no jiggle yet: bake it again")
    action = put_catch(rig, ClipFix(clip.frames, keys, clip.flattened), target, obj)
    if obj:
        write_takeover(obj, Takeover(clip.frames, tracks), f"{obj.name}.held", rig)
    if target and rig.supple_catch.target != target:
        rig.supple_catch.target = target
    return action.name
