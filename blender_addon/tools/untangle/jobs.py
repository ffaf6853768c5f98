"""Untangle's jobs, which the operators and the command share."""

import time

import bpy
import numpy as np
from bpy.types import Object

from supple.core.errors import SuppleError
from supple.core.limits import check_untangle_size
from supple.core.progress import Job, Progress, span

from ...blender.actions import Assignment, animated_range, rig_slot
from ...blender.objects import ObjectRef, check_editable, check_posed
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...blender.sampling import scene_fps
from ...read.colliders import read_collider
from ...results.bake_records import is_bake, playing_bake
from ...results.clips import clips_of
from ...results.own_clips import OwnClip, played_frames
from ...results.untangled import EVERY_FRAME
from ...write.overwriting import set_pose
from ...write.posing import BoneKeys, Trial
from . import findings
from .cache import write_field
from .findings import Findings
from .freeing import describe, free_limbs
from .settings import FixSettings

_LEARNED_FRAMES = 3000  # of all clips together


def find_job(rig: Object, device: str, *, mark: bool = True) -> Job[Report]:
    """In what the rig plays, jiggle included; or in its pose, if it has no animation."""
    check_posed(rig)
    frames = played_frames(rig)
    trial = _pose_trial(rig) if frames is None else Trial(ObjectRef.to(rig), frames, lambda *_: None)
    check_untangle_size(repr(rig.name), len(trial.frames))
    return _find(trial, device, mark)


def fix_pose_job(rig: Object, device: str) -> Job[Report]:
    check_editable(rig)
    check_posed(rig)
    return _fix_pose(_pose_trial(rig), read_settings(FixSettings, rig.supple_untangle), device)


def fix_clip_job(rig: Object, device: str) -> Job[Report]:
    check_editable(rig)
    check_posed(rig)
    settings = read_settings(FixSettings, rig.supple_untangle)
    if settings.result == "LAYER" and rig.animation_data and not rig.animation_data.use_nla:
        raise SuppleError(f"The NLA of {rig.name!r} is switched off: switch it on, or choose New Action as the Result")
    ends = (settings.frame_start - 0.01, settings.frame_end + 0.01) if settings.use_range else EVERY_FRAME
    clip = OwnClip.of(rig, "press Fix Pose", (round(ends[0]), round(ends[1])))
    check_untangle_size(repr(rig.name), len(clip.frames))
    frames, chosen = clip.frames, slice(*np.searchsorted(clip.frames, ends).tolist())
    if chosen.start >= chosen.stop:
        raise SuppleError(
            f"The frame range misses the clip of {rig.name!r}: choose from {frames[0]:g} to {frames[-1]:g}"
        )
    return _fix_clip(clip, chosen, settings, device)


def learn_job(rig: Object, device: str, effort: float = 1.0) -> Job[Report]:
    check_posed(rig)
    return _learn(ObjectRef.to(rig), device, effort)


def _pose_trial(rig: Object) -> Trial:
    """The pose as it stands, with whatever has been moved since it was keyed."""

    def dress(copy: Object, keys: BoneKeys) -> None:
        if copy.animation_data:
            copy.animation_data.action, copy.animation_data.use_nla = None, False
        set_pose(copy, keys)

    return Trial(ObjectRef.to(rig), np.array([bpy.context.scene.frame_current_final]), dress)


def _find(trial: Trial, device: str, mark: bool) -> Job[Report]:
    yield Progress(0.0, "Reading the character")
    collider = read_collider(trial.rig.get(), playing_bake(trial.rig.get()), trial.frames)
    poses, _ = yield from span(trial.play(BoneKeys.none(trial.frames), "Reading the clip"), 0.05, 0.2)
    yield from span(load_torch(), 0.2, 0.2)
    from supple.tools.untangle.solve import find_collisions

    motion = collider.motion(trial.rig.name, poses, scene_fps())
    finding = find_collisions(
        collider.character, motion, excluded=collider.excluded, shape_keys=collider.shape_keys, device=device
    )
    found = Findings((yield from span(finding, 0.2, 1.0)), trial.frames)
    findings.show(trial.rig.get(), found, mark=mark)
    figures = {"frames": len(trial.frames)} | found.figures
    summary = "{colliding_frames} of {frames} frames collide, up to {deepest_collision_cm:.1f} cm deep: ".format(
        **figures
    )
    return Report(summary + found.listed(3) if found.count else "Nothing collides", figures=figures)


def _fix_pose(trial: Trial, settings: FixSettings, device: str) -> Job[Report]:
    yield Progress(0.0, "Reading the character")
    collider, notes = read_collider(trial.rig.get()), list[str]()
    freed = yield from span(free_limbs(trial, BoneKeys.none(trial.frames), collider, settings, device, notes), 0.1, 1.0)
    rig = trial.rig.get()
    check_editable(rig)
    changed = set_pose(rig, freed.keys)
    if bpy.context.scene.tool_settings.use_keyframe_insert_auto:
        for bone, channel in changed:
            bone.keyframe_insert(channel, group=bone.name)
    elif changed and animated_range(rig):
        notes.append("The pose is not keyed: key it before you change the frame, or turn on Auto Keying")
    findings.latest.pop(rig.session_uid, None)  # its dots are of the pose as it was
    summary, figures = describe(freed, trial.frames, notes)
    turned = len({bone.name for bone, _ in changed})
    return Report(f"Turned {turned} bones" if freed.before.events or turned else summary, notes, figures)


def _fix_clip(clip: OwnClip, chosen: slice, settings: FixSettings, device: str) -> Job[Report]:
    started, notes, frames = time.perf_counter(), list[str](), clip.frames
    yield Progress(0.0, "Reading the character")
    collider = read_collider(clip.rig.get())
    clip = yield from span(clip.flatten(), 0.01, 0.05)
    freeing = free_limbs(clip.trial, BoneKeys.none(frames), collider, settings, device, notes, chosen)
    freed = yield from span(freeing, 0.05, 1.0)
    rig = clip.rig.get()
    check_editable(rig)
    (summary, figures), had_jiggle = describe(freed, frames, notes), bool(playing_bake(rig))
    if action := clip.write(freed.keys, notes, as_layer=settings.result == "LAYER"):
        notes += ["The new clip has no jiggle yet: bake it again"] * had_jiggle
        summary, figures["action"] = f"{summary}, in {action.name!r}", action.name
    elif clip.replaced:
        notes.append(f"Nothing had to turn, so the earlier {clip.replaced!r} no longer plays")
    if settings.use_range and freed.after.events:
        notes.append("A correction needs a quarter of a second at each end of the range to ease in: try a wider one")
    findings.show(rig, Findings(freed.after, frames), mark=False)
    figures |= {"frames": len(frames), "seconds": time.perf_counter() - started}
    return Report(summary, list(dict.fromkeys(notes)), figures)


def _learn(ref: ObjectRef, device: str, effort: float) -> Job[Report]:
    started = time.perf_counter()
    yield Progress(0.0, "Reading the character")
    collider, motions = read_collider(ref.get()), []
    names = [clip.name for clip in clips_of(ref.get()) if not is_bake(clip)]
    for index, name in enumerate(names):
        trial = _sparse_trial(ref, name, _LEARNED_FRAMES // len(names) + 1)
        reading = trial.play(BoneKeys.none(trial.frames), "Reading the clips")
        poses, _ = yield from span(reading, 0.03 * index / len(names), 0.03 * (index + 1) / len(names))
        motions.append(collider.motion(name, poses, scene_fps()))
    yield from span(load_torch(), 0.03, 0.03)
    from supple.tools.untangle.learning import learn_field

    learning = learn_field(collider.character, motions, excluded=collider.excluded, effort=effort, device=device)
    field = yield from span(learning, 0.03, 1.0)
    write_field(collider, field.data)
    figures = {"poses": field.poses, "accuracy": field.accuracy, "gradient_norm": field.gradient_norm}
    summary = f"Learned {ref.name!r} from {field.poses:,} poses: right about {field.accuracy:.0%} of unseen ones"
    return Report(summary, figures=figures | {"seconds": time.perf_counter() - started})


def _sparse_trial(ref: ObjectRef, clip: str, most_frames: int) -> Trial:
    def dress(copy: Object, _: BoneKeys) -> None:
        action = bpy.data.actions[clip]
        Assignment(action, rig_slot(action, ref.get()).handle).apply(copy)

    first, last = bpy.data.actions[clip].frame_range[:]
    return Trial(ref, np.linspace(first, last, min(most_frames, round(last - first) + 1)), dress)
