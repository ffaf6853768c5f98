"""Joint positions in the scene: animated empties, named as the joints are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import bpy
import numpy as np
from bpy.types import Depsgraph, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.progress import Job
from supple.humanoid.parts import LEG
from supple.io.tracks.names import LIMB_ROLES, find_roles
from supple.io.tracks.orientation import upright
from supple.io.tracks.track import JointTrack

from ..blender.actions import Assignment, animated_range, channelbag
from ..blender.curves import new_curve, write_keyframes
from ..blender.objects import ObjectRef, lineage
from ..blender.sampling import Reader, sample, whole_frames
from .clips import ClipFrames

_JOINT = "supple_joint"  # on an imported empty: its name in the file, which may be taken or too long here


def add_joints(track: JointTrack) -> Object:
    """Under one empty, which is returned."""
    top, action = _add_empty(track.name), bpy.data.actions.new(track.name)
    frames, size = 1.0 + np.arange(len(track.positions)), 0.025 * track.length(*LEG)
    for name, path in zip(track.joints, track.positions.swapaxes(0, 1), strict=True):
        empty = _add_empty(name)
        empty.parent, empty.location, empty[_JOINT] = top, path[0], name
        empty.empty_display_type, empty.empty_display_size = "SPHERE", size
        slot = action.slots.new("OBJECT", empty.name)
        for axis, values in enumerate(path.T):
            write_keyframes(new_curve(channelbag(action, slot), "location", axis), frames, values)
        Assignment(action, slot.handle).apply(empty)
    return top


def joint_empties(obj: Object) -> list[Object]:
    """The body that an empty is part of, or that hangs from it; nothing if there is none."""
    if obj.type != "EMPTY":
        return []
    families = [[each, *each.children_recursive] for each in lineage(obj)]
    for group in (*families, *(collection.objects for collection in obj.users_collection)):
        empties = [each for each in group if each.type == "EMPTY"]
        # The one that holds the others does not share their prefix.
        for joints in (
            (empties[1:], empties) if group in families and joint_name(empties[0]) == empties[0].name else [empties]
        ):
            if len(joints) >= len(LIMB_ROLES) and find_roles([*map(joint_name, joints)]).keys() >= LIMB_ROLES.keys():
                return joints if obj in joints or obj == empties[0] else []
    return []


def joint_name(empty: Object) -> str:
    return str(empty.get(_JOINT, empty.name))


def joint_frames(source: Object) -> ClipFrames:
    """Those of the empties' keys; the scene's, if only constraints or drivers move them."""
    if not (empties := joint_empties(source)):
        raise SuppleError(
            f"{source.name!r} is neither an armature nor one of a body's joints: "
            "name its empties as hips, knees, ankles, shoulders, elbows and wrists, left and right"
        )
    movers, scene = {each for empty in empties for each in lineage(empty)}, bpy.context.scene
    ends = [frame for each in movers for frame in animated_range(each) or ()]
    if not ends and not any(each.constraints or each.animation_data for each in movers):
        raise SuppleError(f"The joints of {source.name!r} have no animation: key their locations")
    first, last = (min(ends), max(ends)) if ends else (scene.frame_start, scene.frame_end)
    action = Assignment.of(empties[0]).action
    name = action.name if action and empties[0].get(_JOINT) else lineage(source)[-1].name
    check_size(repr(name), frames=round(min(last - first, 1e9)) + 1, bones=len(empties))
    frames = whole_frames(round(first), round(last))
    return ClipFrames(name, None, frames, frames)


def joint_reader(source: Object) -> Reader:
    """Reads (N, 3) positions. As with an armature, moving the source aside does not move the result."""
    empties = joint_empties(source)
    top = lineage(empties[0])[-1]
    is_holder = top not in empties and not top.animation_data

    def read(depsgraph: Depsgraph) -> Floats:
        places = np.array([each.evaluated_get(depsgraph).matrix_world.translation for each in (*empties, top)])
        return places[:-1] - is_holder * places[-1]

    return read


def read_joints(ref: ObjectRef, clip: ClipFrames, fps: float, up_axis: str) -> Job[JointTrack]:
    """Imported joints are upright already."""
    empties = joint_empties(ref.get())
    names, is_imported = tuple(map(joint_name, empties)), bool(empties[0].get(_JOINT))

    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        yield joint_empties(ref.get()), joint_reader(ref.get())

    track = JointTrack(clip.name, names, (yield from sample(stage, clip.frames, "Reading the joints")), fps)
    return track if is_imported else replace(track, positions=track.positions @ upright(track, up_axis).T)


def _add_empty(name: str) -> Object:
    empty = bpy.data.objects.new(name, None)
    bpy.context.collection.objects.link(empty)
    return empty
