"""Reading results of format version 1: a chain of actions, each of which points to the one before."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import bpy
import numpy as np
from bpy.types import ID, Action, ActionSlot, Object

from ..blender.actions import Assignment, Values, curves_of, rig_slot, unnumbered
from ..blender.curves import Curves, editable_values, keyframe_field, read_curves
from ..write.placements import CHANNELS
from ..write.tracks import AT_REST
from .key_pool import JIGGLE_GROUP
from .marks import is_deformation, twin_stamp
from .ownership import animation_owners, held_actions, slot_in
from .records import is_result
from .registry import TOOLS
from .released import ACTION_RECORDS

KEY_GROUPS = {"supple_soft": "Soft Body", "supple_takeover": "Forecast"}


def record_name(action: Action | None) -> str:
    """Of its version 1 record, if it has one."""
    if not action or action.library or is_result(action):
        return ""
    records = ((name, getattr(action, name)) for name in ACTION_RECORDS if action.is_property_set(name))
    return next((name for name, each in records if (each.stamp if name == "supple_soft" else each.version == 1)), "")


def is_raw(action: Action) -> bool:
    return record_name(action) == "supple_retargeted" and action.supple_retargeted.clip.endswith(".raw")


def merge_copies(obj: Object) -> None:
    """Duplicating a character has copied its result once for the rig, and again for its tracks and meshes."""
    first: dict[str, Action] = {}
    for action in dict.fromkeys(action for owner in animation_owners(obj) for action in held_actions(owner)):
        if record_name(action) and first.setdefault(stamp := twin_stamp(action), action) != action:
            action.user_remap(first[stamp])
            bpy.data.actions.remove(action)


def chains_of(obj: Object) -> Iterator[list[Action]]:
    """From the first stage to the last, for each version 1 action of this object."""
    if obj.type == "ARMATURE":
        heads = [action for action in bpy.data.actions if record_name(action) and _is_of(action, obj)]
    else:
        held = (action for owner in animation_owners(obj) for action in held_actions(owner))
        heads = [action for action in held if record_name(action) in KEY_GROUPS][:1]
    for head in heads:
        chain, owner = [head], next(filter(partial(slot_in, head), animation_owners(obj)), obj)
        while _goes_on(chain[0], below := earlier_of(chain[0], obj, owner).action, obj) and below not in chain:
            chain.insert(0, below)
        if owner == obj and obj.type != "ARMATURE":
            chain[:0] = [action for action in _key_chain(obj) if action not in chain]
        yield chain


def _key_chain(obj: Object) -> list[Action]:
    chain = list[Action]()
    for keys in animation_owners(obj)[1:]:
        action = next((each for each in held_actions(keys) if record_name(each) in KEY_GROUPS), None)
        while record_name(action) in KEY_GROUPS and action not in chain:
            chain.insert(0, action)
            action = earlier_of(action, obj, keys).action
    return chain


def _is_of(action: Action, rig: Object) -> bool:
    name = record_name(action)
    target = getattr(getattr(action, name), "target", "")
    if action in held_actions(rig) or target == rig.name:
        return True
    is_free = not any(action in held_actions(obj) for obj in bpy.data.objects) and target not in bpy.data.objects
    return is_free and name != "supple_bake" and name not in KEY_GROUPS and bool(rig_slot(action, rig))


def _goes_on(action: Action, below: Action | None, obj: Object) -> bool:
    """Whether the action below is a stage of the same stack, rather than its original."""
    name = record_name(below)
    if name in {"", "supple_bake"} or record_name(action) == "supple_retargeted":
        return False
    if action.supple_untangled.is_layer or below.supple_untangled.is_layer:
        return False
    is_copy = (
        record_name(action) != "supple_bake" or was_edited(action) or curves_in(obj, action) == curves_in(obj, below)
    )
    return name in KEY_GROUPS or (is_copy and not was_edited(below))


def earlier_of(action: Action, obj: Object, owner: ID) -> Assignment:
    name = record_name(action)
    if name == "supple_soft":
        return (obj.supple_soft_bake.earlier_object if owner == obj else obj.supple_soft_bake.earlier_keys).load()
    if name != "supple_bake":
        return getattr(action, name).earlier.load()
    slot = slot_in(action, owner)
    return next(
        (row.load() for row in action.supple_bake.earlier if slot and row.owner_slot == slot.handle), Assignment()
    )


def object_slot(obj: Object, action: Action) -> ActionSlot | None:
    slots = (slot for slot in action.slots if slot.target_id_type == "OBJECT")
    return slot_in(action, obj) or (obj.type == "ARMATURE" and rig_slot(action, obj)) or next(slots, None)


def curves_in(obj: Object, action: Action) -> Curves:
    return read_curves(curves_of(action, object_slot(obj, action)))


def face_of(obj: Object, keys: ID, chain: list[Action], clip: Assignment) -> tuple[Assignment, Assignment] | None:
    """A mesh's part of the result, and what it played before."""
    if not (top := next((action for action in reversed(chain) if slot_in(action, keys)), None)):
        return None
    part = earlier = Assignment(top, slot_in(top, keys).handle)
    for action in reversed(chain):
        if earlier.action == action and record_name(action) in {"supple_bake", *KEY_GROUPS}:
            earlier = earlier_of(action, obj, keys)
    return part, replace(earlier, action=clip.action) if earlier.action in chain else earlier


def earlier_values(obj: Object, chain: list[Action]) -> Values:
    """What the properties that the last action animates were before the first."""
    values, bones = Values(), obj.pose.bones if obj.pose else ()
    for action in reversed(chain):
        record = getattr(action, name := record_name(action))
        values |= soft_values(obj) if name == "supple_soft" else {}
        values |= json.loads(action.supple_takeover.values or "{}") if name == "supple_takeover" else {}
        for channel, flat in record.get("pose", {}).items():
            if len(flat) == len(AT_REST[channel]) * len(bones):  # unless bones were added since
                rows = np.reshape(flat, (len(bones), -1)).tolist()
                values |= {bone.path_from_id(channel): row for bone, row in zip(bones, rows, strict=True)}
    animated = {path for path, _ in curves_in(obj, chain[-1])}
    return {path: value for path, value in values.items() if path in animated}


def soft_values(obj: Object) -> Values:
    flat = iter(obj.supple_soft_bake.earlier_transform)
    return {name: [next(flat) for _ in getattr(obj, name)] for name in CHANNELS}


def was_claimed(action: Action, obj: Object, clip: Assignment) -> bool:
    """Whether it has a name, markers or properties that the user must have given it."""
    endings = (obj.name, action.supple_retargeted.target, "raw", "layer", *(tool.suffix for tool in TOOLS.values()))
    is_named = not unnumbered(action.name).endswith(tuple(f".{ending}" for ending in endings))
    has_more = len(action.pose_markers) > (len(clip.action.pose_markers) if clip.action else 0)
    has_more |= any(not name.startswith("supple") for name in action.keys())  # noqa: SIM118
    return bool(action.asset_data or has_more or (is_named and not clip.is_deleted))


def was_edited(action: Action) -> bool:
    """By version 1's fingerprint of the curves."""
    record, digest = getattr(action, name := record_name(action)), hashlib.sha256()
    for curve in (curve for slot in action.slots for curve in curves_of(action, slot)):
        if name == "supple_bake" and is_deformation(curve, JIGGLE_GROUP):
            continue
        is_muted = curve.mute or bool(curve.group and curve.group.mute)
        modifiers = [editable_values(modifier) for modifier in curve.modifiers]
        digest.update(repr((curve.data_path, curve.array_index, is_muted, curve.extrapolation, modifiers)).encode())
        digest.update((interpolation := keyframe_field(curve, "interpolation")).tobytes())
        for field_name in ("co", "handle_left", "handle_right") if (interpolation > 1).any() else ("co",):
            digest.update(keyframe_field(curve, field_name, np.float32, 2).tobytes())
    if name == "supple_bake":
        return bool(record.holds_edits or record.copy_stamp != digest.hexdigest())
    return bool(record.stamp != digest.hexdigest())
