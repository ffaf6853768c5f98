"""Reading the clip that a bake is made from: the motion that the user sees, without any earlier jiggle."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import ID, Action, ActionChannelbag, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import MOST_BYTES, check_size
from supple.core.progress import Job, span
from supple.released import Motion
from supple.rig.skinning import MeasuredSkinning

from ..blender.actions import Assignment, animated_channels, animated_range, assigned, is_mixed
from ..blender.curves import new_curve, write_keyframes
from ..blender.meshes import added_keys
from ..blender.objects import ObjectRef, check_posed
from ..blender.sampling import Reader, channel_reader, pose_reader, sample, scene_fps, whole_frames
from ..read.characters import SceneCharacter
from ..read.probing import needs_probing, probes
from .bake_records import own_assignment, playing_bake, slot_in, was_edited
from .clips import bake_of_clip, companion


@dataclass(frozen=True)
class Timing:
    frames: Floats  # those that get keys
    clip_range: tuple[float, float]
    fps: float  # of `frames`
    repeats: bool  # the clip's curves have a Cycles modifier


@dataclass(frozen=True)
class Flattened:
    """An NLA stack as one curve a channel."""

    channels: list[tuple[str, int]]
    frames: Floats
    values: Floats  # (frames, channels)

    def write(self, bag: ActionChannelbag) -> None:
        for (path, index), values in zip(self.channels, self.values.T, strict=True):
            write_keyframes(new_curve(bag, path, index), self.frames, values)


def animation_owner(obj: Object) -> ID | None:
    return obj.data.shape_keys if obj.type == "MESH" else obj


def replaced_bake(rig: Object) -> Action | None:
    """The earlier bake of the clip that the rig plays."""
    return playing_bake(rig) or bake_of_clip(rig, Assignment.of(rig).action)


def edited_bake(rig: Object) -> Action | None:
    """A playing bake whose copy of the clip the user has worked on. That copy is then the clip."""
    bake = playing_bake(rig)
    return bake if bake and was_edited(bake) else None


def user_assignment(owner: ID, rig: Object) -> Assignment:
    """What Remove Jiggle will give back to the rig or to a mesh's shape keys."""
    clip = own_assignment(rig)
    return clip if owner == rig else companion(owner, rig, clip.action)


def source_assignment(owner: ID, rig: Object) -> Assignment:
    """Where the curves that go into the bake are."""
    if (bake := edited_bake(rig)) and (slot := slot_in(bake, owner)):
        return Assignment(bake, slot.handle)
    return user_assignment(owner, rig)


def clip_name(rig: Object) -> str:
    if clip := own_assignment(rig).action:
        return clip.name
    bake = edited_bake(rig)  # whose clip may have been deleted
    return bake.name.removesuffix(".jiggle") if bake else rig.name


def read_timing(rig: Object, chosen: tuple[int, int] | None, loop: bool) -> Timing:
    check_posed(rig)
    source = source_assignment(rig, rig)
    with assigned(rig, source):
        clip_range = animated_range(rig) or _range_of_others(rig)
    repeats = not chosen and source.repeats
    first, last = chosen or clip_range
    if not math.isfinite(last - first):
        raise SuppleError(f"{clip_name(rig)!r} has keys on frames that are not numbers (NaN): delete them")
    if not (loop or repeats):  # a cycle keeps its exact length, though that may end between frames
        first, last = math.ceil(first - 0.01), math.floor(last + 0.01)
    steps = round(last - first)
    if steps < 2:
        raise SuppleError(f"{clip_name(rig)!r} has fewer than 3 frames: animate the rig, or widen the frame range")
    check_size(repr(clip_name(rig)), frames=steps + 1, bones=len(rig.pose.bones))
    return Timing(np.linspace(first, last, steps + 1), clip_range, scene_fps() * steps / (last - first), repeats)


def read_motion(character: SceneCharacter, frames: Floats, fps: float) -> Job[Motion]:
    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        rig = character.rig.get()
        with assigned(rig, source_assignment(rig, rig)):
            yield [rig], pose_reader(rig)

    name = clip_name(character.rig.get())
    check_size(repr(name), frames=len(frames), bones=len(character.arrays.skeleton.names))
    poses = yield from sample(stage, frames, "Reading the clip")
    return Motion(name, poses @ np.linalg.inv(character.arrays.skeleton.rest), fps)


def measure_skinning(
    character: SceneCharacter,
    frames: Floats,
    notes: list[str],
    playing: Callable[[Object], AbstractContextManager[None]] | None = None,
) -> Job[MeasuredSkinning | None]:
    """Probe the meshes whose modifiers the backend cannot model. `playing` puts another clip on the rig meanwhile."""
    parts = [part for part in character.parts if needs_probing(part.get())]
    if not parts:
        return None
    vertices = np.concatenate([np.arange(part.vertices.start, part.vertices.stop) for part in parts])
    if 18 * len(vertices) * len(frames) > MOST_BYTES / 4:
        notes.append(
            f"The clip is too long to measure the modifiers of {parts[0].mesh.name!r}: plain skinning is assumed"
        )
        return None

    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        rig = character.rig.get()
        clip = playing(rig) if playing else assigned(rig, source_assignment(rig, rig))
        with clip, probes(parts, character.arrays.size) as (copies, read):
            yield [rig, *copies], read

    return MeasuredSkinning(vertices, (yield from sample(stage, frames, "Measuring the modifiers")))


def flatten_nla(character: SceneCharacter, timing: Timing) -> Job[dict[ObjectRef, Flattened]]:
    """For the rig and each mesh whose animation comes through NLA strips."""
    first, last = min(timing.clip_range[0], timing.frames[0]), max(timing.clip_range[1], timing.frames[-1])
    flattened, refs = {}, [character.rig, *(part.mesh for part in character.parts)]
    for index, ref in enumerate(refs):
        if channels := _nla_channels(ref.get(), character.rig.get()):
            frames = _covering_frames(ref.get(), character.rig.get(), first, last)
            values = yield from span(
                _sample_channels(ref, character.rig, channels, frames), index / len(refs), (index + 1) / len(refs)
            )
            flattened[ref] = Flattened(channels, frames, values)
    return flattened


def _nla_channels(obj: Object, rig: Object) -> list[tuple[str, int]]:
    if not (owner := animation_owner(obj)) or not owner.animation_data or edited_bake(rig):
        return []
    source = source_assignment(owner, rig)
    with assigned(owner, source):
        channels = animated_channels(owner) if is_mixed(owner) else []
    # An earlier bake that was pushed down into a strip gives its motion, but not its jiggle.
    ours = {key.path_from_id("value") for key in added_keys(owner)} if obj.type == "MESH" else set()
    return [channel for channel in channels if channel[0] not in ours]


def _covering_frames(obj: Object, rig: Object, first: float, last: float) -> Floats:
    """The clip's frames, and more where a face goes on after the body has stopped."""
    owner = animation_owner(obj)
    with assigned(owner, source_assignment(owner, rig)):
        own = animated_range(owner) or (first, last)
    first, last = min(first, own[0]), max(last, own[1])
    check_size(repr(obj.name), frames=round(last - first) + 1)
    return whole_frames(first, last)


def _sample_channels(ref: ObjectRef, rig: ObjectRef, channels: list[tuple[str, int]], frames: Floats) -> Job[Floats]:
    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        owner = animation_owner(ref.get())
        with assigned(owner, source_assignment(owner, rig.get())):
            yield [ref.get()], channel_reader(owner, channels)

    return sample(stage, frames, "Flattening the NLA")


def _range_of_others(rig: Object) -> tuple[float, float]:
    """A rig without keys may still be moved by its parents, constraints or drivers."""
    parent, ranges = rig.parent, list[float]()
    while parent:
        ranges += animated_range(parent) or ()
        parent = parent.parent
    if ranges:
        return min(ranges), max(ranges)
    if ends := constrained_range(rig):
        return ends
    raise SuppleError(f"{rig.name!r} has no animation: give it an action, or choose one of its clips")


def constrained_range(rig: Object) -> tuple[float, float] | None:
    """The scene's, if other objects may move the rig."""
    constraints = [constraint for holder in (rig, *rig.pose.bones) for constraint in holder.constraints]
    if any(getattr(constraint, "target", None) not in (None, rig) for constraint in constraints):
        return bpy.context.scene.frame_start, bpy.context.scene.frame_end
    return None
