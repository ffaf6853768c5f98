"""Reading an armature as a backend figure, standing in the world, and the clips that it plays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import bpy
import numpy as np
from bpy.types import FCurve, NlaStrip, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.linalg.sparse import group_sums
from supple.core.progress import Job
from supple.released import Figure, Motion
from supple.rig.skeleton import Skeleton

from ..blender.actions import Assignment, animated_range, assigned, curves_of, playing_strips, rig_slot
from ..blender.control_rigs import body_bone, body_parents
from ..blender.curves import read_keyframes
from ..blender.objects import ObjectRef, character_meshes, check_posed
from ..blender.sampling import Reader, Stage, pose_reader, sample
from .characters import read_character, rest_space

HUMANOID = "supple_humanoid"  # on an armature: part to bone name, from a VRM file


@dataclass(frozen=True)
class ClipFrames:
    name: str
    action: str | None  # None for whatever the rig plays
    frames: Floats  # evenly spaced
    keyed: Floats  # the frames that have keys


def read_placement(ref: ObjectRef, clip: ClipFrames | None = None) -> Job[Floats]:
    """The object's matrix now, or at the start of `clip`. A hidden object's own `matrix_world` is out of date."""
    if not clip and ref.get().visible_get():
        return np.array(ref.get().matrix_world)
    frames = clip.frames[:1] if clip else np.array([bpy.context.scene.frame_current_final])
    matrices = yield from sample(_stage(ref, clip.action if clip else None, [-1]), frames, "Reading the clip")
    return np.array(matrices[0, 0])


def read_figure(rig: Object, clip: ClipFrames | None = None) -> Job[Figure]:
    """With its skin, if it has a usable one. It stands where its object is now, or is at the start of `clip`."""
    ref = ObjectRef.to(rig)
    world = yield from read_placement(ref, clip)
    rig = ref.get()
    rest_space(rig)  # refuses a scale of zero
    check_size(repr(rig.name), bones=len(rig.data.bones))
    if not rig.data.bones:
        raise SuppleError(f"{rig.name!r} has no bones: choose another armature")
    body = body_parents(rig)
    index = {name: position for position, name in enumerate(body)}
    rest = world @ np.array([rig.data.bones[name].matrix_local for name in body]).reshape(-1, 4, 4)
    skeleton = Skeleton(tuple(body), np.array([index.get(parent, -1) for parent in body.values()], int), rest)
    figure = Figure(rig.name, skeleton, world[:3, 3], hints=dict(rig.data.get(HUMANOID, {})))
    carriers = np.array([index.get(body_bone(rig, bone.name, body), -1) for bone in rig.pose.bones] + [-1])
    if not any(obj.vertex_groups or obj.parent_bone for obj in character_meshes(rig)):
        return figure

    character = yield from read_character(rig)
    weights = character.arrays.weights @ group_sums(carriers + 1, len(body) + 1).T[:, 1:]
    # What a hand holds is not what it stands on, unless the whole body is made of such parts.
    props = character.arrays.props
    skin = np.flatnonzero(~props if props.mean() < 0.8 else np.ones_like(props))
    to_world = world @ np.linalg.inv(character.rig_to_rest)
    vertices = character.arrays.vertices[skin] @ to_world[:3, :3].T + to_world[:3, 3]
    return replace(figure, vertices=vertices, weights=weights.tocsr()[skin])


def clip_frames(rig: Object, action: str | None = None) -> ClipFrames:
    with _playing(rig, action):
        playing, ends = Assignment.of(rig), animated_range(rig) or (rig.parent and animated_range(rig.parent))
        keyed = np.unique(np.concatenate([_key_frames(playing.curves), *map(_strip_key_frames, playing_strips(rig))]))
    if not ends or not math.isfinite(sum(ends)):
        raise SuppleError(f"{rig.name!r} has no animation: give it an action, or choose another armature")
    check_posed(rig)
    name, count = playing.action.name if playing.action else rig.name, round((ends[1] - ends[0]) / _step(keyed)) + 1
    check_size(repr(name), frames=count, bones=len(rig.pose.bones))
    return ClipFrames(name, action, np.linspace(*ends, count), keyed)


def read_clip(ref: ObjectRef, figure: Figure, clip: ClipFrames, fps: float, *, in_rig: bool = False) -> Job[Motion]:
    """`fps` is that of the rig's own frames. `in_rig` leaves out where its object is."""
    rows = [ref.get().pose.bones.find(name) for name in figure.skeleton.names]
    poses = yield from sample(_stage(ref, clip.action, [*rows, -1]), clip.frames, "Reading the clip")
    poses = np.linalg.inv(poses[:, -1:]) @ poses[:, :-1] if in_rig else poses[:, :-1]
    step = clip.frames[1] - clip.frames[0] if len(clip.frames) > 1 else 1.0
    return Motion(clip.name, poses @ np.linalg.inv(figure.skeleton.rest), fps / step)


def _stage(ref: ObjectRef, action: str | None, rows: list[int]) -> Stage:
    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        rig = ref.get()
        read = pose_reader(rig)
        with _playing(rig, action):
            yield [rig], lambda depsgraph: read(depsgraph)[rows]

    return stage


@contextmanager
def _playing(rig: Object, action: str | None) -> Iterator[None]:
    """An action that is asked for by name plays alone, without the NLA strips below it."""
    if action is None:
        yield
        return
    clip = bpy.data.actions[action]
    with assigned(rig, Assignment(clip, rig_slot(clip, rig).handle)):
        data = rig.animation_data
        used_nla, data.use_nla = data.use_nla, False
        try:
            yield
        finally:
            data.use_nla = used_nla


def _step(keyed: Floats) -> float:
    """A frame, or less so as to meet every key of a clip that was imported at another rate than its own."""
    gaps = np.diff(keyed)
    if not len(gaps) or gaps.min() < 0.1 or np.abs(gaps / gaps.min() - np.rint(gaps / gaps.min())).max() > 0.01:
        return 1.0
    spacing = gaps.sum() / np.rint(gaps / gaps.min()).sum()
    return float(spacing / math.ceil(spacing - 0.01))


def _key_frames(curves: list[FCurve]) -> Floats:
    return np.unique(np.concatenate([[], *(read_keyframes(curve)[0] for curve in curves)]))


def _strip_key_frames(strip: NlaStrip) -> Floats:
    """Where a strip's keys fall in the scene."""
    length = strip.action_frame_end - strip.action_frame_start
    keys = _key_frames(curves_of(strip.action, strip.action_slot)) - strip.action_frame_start
    keys = np.append(keys[(keys > 0) & (keys < length)], [0.0, length])
    laps = length * np.arange(math.ceil(strip.repeat))[:, None]
    frames = strip.frame_start + strip.scale * (laps + (length - keys if strip.use_reverse else keys)).ravel()
    return np.minimum(frames, strip.frame_end)
