"""Format version 1 into the stack. It had an action for each tool's result, which pointed to the one before.

The last of such a chain becomes the result. The others become its twins, which go when the stack next changes.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import ID, Action, ActionSlot, Object

from ..blender.actions import Assignment, Values, channelbag, curves_of, playing_strips, rig_slot, stash
from ..blender.curves import Curves, editable_values, keyframe_field, read_curves, stamp, write_curves
from ..blender.meshes import find_key, mark_as_added
from ..blender.objects import ObjectRef
from ..write.placements import CHANNELS
from ..write.tracks import AT_REST
from .contacts import store_contacts, stored_contacts
from .key_pool import JIGGLE_GROUP
from .marks import faces_stamp, is_deformation
from .ownership import add_slot, animation_owners, earlier_assignment, held_actions, slot_in, stacks_of
from .playing import protect
from .reading import plain_name
from .records import FORMAT_VERSION, forget_record, has_stack, is_result
from .registry import TOOLS
from .released import ACTION_RECORDS
from .renames import Renames
from .stack import EVERY_FRAME, ORIGINAL, Stack, Stage, new_identity
from .writing import add_twin, seal, write_rows

_KEY_GROUPS = {"supple_soft": "Soft Body", "supple_takeover": "Forecast"}


@bpy.app.handlers.persistent
def migrate(*_: object) -> None:
    if not any(map(_record_name, bpy.data.actions)) and all(
        obj.supple_soft_bake.version != 1 for obj in bpy.data.objects
    ):
        return
    objects = [obj for obj in bpy.data.objects if not obj.library]
    chains = [(obj, chain) for obj in objects for chain in _chains(obj)]
    twins = {action for _, chain in chains for action in chain[:-1]}
    raws = {action.supple_retargeted.clip: action for action in bpy.data.actions if _is_raw(action)}
    done: dict[Action, tuple[Object, dict[str, Any]]] = {}
    for obj, chain in chains:
        if (head := chain[-1]) in done:  # a duplicate shares it
            _hold(obj, head, _object_slot(obj, head))
        elif head not in twins and head not in raws.values():
            done[head] = obj, _convert(obj, chain, raws.get(f"{chain[0].supple_retargeted.clip}.raw"))
    for obj in objects:
        _convert_soft_record(obj)
    for action in (twins | set(raws.values())) - set(done):
        for name in ACTION_RECORDS:
            forget_record(action, name)
    for obj in {obj for obj, _ in chains}:
        if has_stack(beneath := obj.supple_own.earlier.action) and not beneath.supple_stack.origin:
            obj.supple_own.earlier.store(earlier_assignment(beneath, obj))
    for result, (obj, marks) in done.items():
        _seal(obj, result, marks)


def _record_name(action: Action | None) -> str:
    """Of its version 1 record, if it has one."""
    if not action or action.library or is_result(action):
        return ""
    records = ((name, getattr(action, name)) for name in ACTION_RECORDS if action.is_property_set(name))
    return next((name for name, each in records if (each.stamp if name == "supple_soft" else each.version == 1)), "")


def _is_raw(action: Action) -> bool:
    return _record_name(action) == "supple_retargeted" and action.supple_retargeted.clip.endswith(".raw")


def _chains(obj: Object) -> Iterator[list[Action]]:
    """From the first stage to the last, for each version 1 action of this object."""
    if obj.type == "ARMATURE":
        heads = [action for action in bpy.data.actions if _record_name(action) and _is_of(action, obj)]
    else:
        held = (action for owner in animation_owners(obj) for action in held_actions(owner))
        heads = [action for action in held if _record_name(action) in _KEY_GROUPS][:1]
    for head in heads:
        chain, owner = [head], next(filter(partial(slot_in, head), animation_owners(obj)), obj)
        while _goes_on(chain[0], below := _earlier(chain[0], obj, owner).action, obj) and below not in chain:
            chain.insert(0, below)
        if owner == obj and obj.type != "ARMATURE":
            chain[:0] = [action for action in _key_chain(obj) if action not in chain]
        yield chain


def _key_chain(obj: Object) -> list[Action]:
    chain = list[Action]()
    for keys in animation_owners(obj)[1:]:
        action = next((each for each in held_actions(keys) if _record_name(each) in _KEY_GROUPS), None)
        while _record_name(action) in _KEY_GROUPS and action not in chain:
            chain.insert(0, action)
            action = _earlier(action, obj, keys).action
    return chain


def _is_of(action: Action, rig: Object) -> bool:
    name = _record_name(action)
    target = getattr(getattr(action, name), "target", "")
    if action in held_actions(rig) or target == rig.name:
        return True
    is_free = not any(action in held_actions(obj) for obj in bpy.data.objects) and target not in bpy.data.objects
    return is_free and name != "supple_bake" and name not in _KEY_GROUPS and bool(rig_slot(action, rig))


def _goes_on(action: Action, below: Action | None, obj: Object) -> bool:
    """Whether the action below is a stage of the same stack, rather than its original."""
    name = _record_name(below)
    if name in {"", "supple_bake"} or _record_name(action) == "supple_retargeted":
        return False
    if action.supple_untangled.is_layer or below.supple_untangled.is_layer:
        return False
    is_copy = _record_name(action) != "supple_bake" or _is_edited(action) or _curves(obj, action) == _curves(obj, below)
    return name in _KEY_GROUPS or (is_copy and not _is_edited(below))


def _earlier(action: Action, obj: Object, owner: ID) -> Assignment:
    name = _record_name(action)
    if name == "supple_soft":
        return (obj.supple_soft_bake.earlier_object if owner == obj else obj.supple_soft_bake.earlier_keys).load()
    if name != "supple_bake":
        return getattr(action, name).earlier.load()
    slot = slot_in(action, owner)
    return next(
        (row.load() for row in action.supple_bake.earlier if slot and row.owner_slot == slot.handle), Assignment()
    )


def _object_slot(obj: Object, action: Action) -> ActionSlot | None:
    slots = (slot for slot in action.slots if slot.target_id_type == "OBJECT")
    return slot_in(action, obj) or (obj.type == "ARMATURE" and rig_slot(action, obj)) or next(slots, None)


def _curves(obj: Object, action: Action) -> Curves:
    return read_curves(curves_of(action, _object_slot(obj, action)))


def _convert(obj: Object, chain: list[Action], raw: Action | None) -> dict[str, Any]:
    """Returns what is to differ from a result that has just been written."""
    head, record, first = chain[-1], chain[-1].supple_stack, _record_name(chain[0])
    moving = [action for action in chain if _object_slot(obj, action)]
    clip = _earlier(moving[0], obj, obj) if moving else Assignment.of(obj)
    origin = chain[0].supple_retargeted.clip if first == "supple_retargeted" else ""
    is_flat = not origin and any(strip.action not in chain for strip in playing_strips(obj))
    base = _curves(obj, raw) if raw else {} if origin else read_curves(clip.curves)
    is_bake, is_edited = _record_name(head) == "supple_bake", _is_edited(head)
    marks: dict[str, Any] = {
        "renames": {},
        "is_edited": is_bake and is_edited,
        "is_claimed": _is_claimed(head, obj, clip),
    }
    marks["is_claimed"] |= is_edited and (is_flat or not is_bake)
    is_outdated = False
    if chain == [head] and is_bake:
        own = _curves(obj, head)
        if is_edited and stamp(own) == stamp(base):
            marks |= {"renames": _renames(base, own), "is_edited": False}
        if not marks["is_edited"] or is_flat or not clip.action:
            is_outdated, base = bool(clip.action) and not is_flat and stamp(own) != stamp(base), own
    stages = [Stage(ORIGINAL, base)]
    for action in chain:
        has_own = action in moving and _record_name(action) != "supple_bake"
        stages.append(_stage(action, obj, _curves(obj, action) if has_own else stages[-1].curves, is_outdated))
    faces = {keys: _face(obj, keys, chain, clip) for keys in animation_owners(obj)[1:]}
    values, shown = _values(obj, chain), Assignment.of(obj).action
    name = plain_name(origin.rpartition("/")[2]) or re.sub(r"\.\w+$", "", Path(origin).name.rstrip("|"))
    name = name if origin else plain_name(clip.action.name) if clip.action and obj.type == "ARMATURE" else obj.name
    is_named = bool(clip.slot_handle and not clip.action and not origin)
    if origin and head != chain[0]:
        store_contacts(head, stored_contacts(chain[0]), chain[0].supple_retargeted.first_frame)
        head.supple_retargeted.found_contacts = chain[0].supple_retargeted.found_contacts
    record.identity, record.is_character = new_identity(), obj.type == "ARMATURE"
    record.moves_object, record.is_layer = bool(moving), head.supple_untangled.is_layer
    record.layer_values = json.dumps(values if record.is_layer else {})
    stack = Stack(ObjectRef.to(obj), head.name if is_named else name, tuple(stages), stages[0], "", origin)
    write_rows(head, replace(stack, is_named=is_named))
    if slot := _object_slot(obj, head):
        record.earlier.add().store(Assignment() if origin else clip, slot.handle)
        _hold(obj, head, slot)
    else:
        write_curves(channelbag(head, add_slot(head, obj, clip)), base)
    for keys, face in faces.items():
        _convert_keys(keys, head, chain, face)
    if shown and shown in (*(chain if origin else [head]), raw) and not record.is_layer:
        _note_displaced(obj, head, clip if not raw else _earlier(raw, obj, obj), values)
    elif origin:
        protect(clip.action)
    marks["twins"] = [action for action in (raw, *chain[:-1]) if action and not _is_claimed(action, obj, clip)]
    return marks


def _stage(action: Action, obj: Object, curves: Curves, is_outdated: bool) -> Stage:
    name = _record_name(action)
    record, tool = getattr(action, name), next(tool.name for tool in TOOLS.values() if tool.record == name)
    source, _, clip = getattr(record, "clip", "").partition("|")
    target = getattr(record, "met", None) or bpy.data.objects.get(source)
    actor, held = getattr(record, "catcher", None), getattr(record, "held", None)
    if name == "supple_takeover":
        tool = "held" if actor else "forecast"
    elif name == "supple_retargeted":
        tool = "denoise" if target == obj else "retarget"
    target, actor, held = (ObjectRef.to(each) if each else None for each in (target, actor, held))
    frames = getattr(record, "covered", EVERY_FRAME)[:]
    return Stage(tool, curves, None, target, actor, held, clip, frames, is_outdated=is_outdated)


def _face(obj: Object, keys: ID, chain: list[Action], clip: Assignment) -> tuple[Assignment, Assignment] | None:
    """A mesh's part of the result, and what it played before."""
    if not (top := next((action for action in reversed(chain) if slot_in(action, keys)), None)):
        return None
    part = earlier = Assignment(top, slot_in(top, keys).handle)
    for action in reversed(chain):
        if earlier.action == action and _record_name(action) in {"supple_bake", *_KEY_GROUPS}:
            earlier = _earlier(action, obj, keys)
    return part, replace(earlier, action=clip.action) if earlier.action in chain else earlier


def _convert_keys(keys: ID, head: Action, chain: list[Action], face: tuple[Assignment, Assignment] | None) -> None:
    if not face:
        return
    part, earlier = face
    is_shown = Assignment.of(keys).action == part.action
    if part.action == head:
        slot = part.slot
        head.supple_stack.earlier.add().store(earlier, slot.handle)
        _hold(keys, head, slot)
    else:
        write_curves(channelbag(head, slot := add_slot(head, keys, earlier)), read_curves(part.curves))
    forecast = {row.name for action in chain for row in action.supple_takeover.keys_added}
    for key in keys.key_blocks:
        if curve := channelbag(head, slot).fcurves.find(key.path_from_id("value")):
            if key.name in forecast:
                groups, group = channelbag(head, slot).groups, _KEY_GROUPS["supple_takeover"]
                curve.group = groups.get(group) or groups.new(group)
            if is_deformation(curve):
                mark_as_added(key)
    if is_shown:
        Assignment(head, slot.handle).apply(keys)
        _note_displaced(keys, head, earlier, {})


def _convert_soft_record(obj: Object) -> None:
    """The object's own record outlives a deleted action."""
    record = obj.supple_soft_bake
    if record.version != 1:
        return
    record.version = FORMAT_VERSION
    for key in filter(None, (find_key(obj, row.name) for row in record.keys_added)):
        mark_as_added(key)
    for owner, earlier in zip(animation_owners(obj), (record.earlier_object, record.earlier_keys), strict=False):
        if earlier.blend_type and not (owner.supple_own.result or Assignment.of(owner).action):
            _note_displaced(
                owner, next(iter(stacks_of(obj)), None), earlier.load(), _soft_values(obj) if owner == obj else {}
            )


def _hold(owner: ID, result: Action, slot: ActionSlot) -> None:
    if all(strip.action != result for strip in playing_strips(owner, muted_too=True)):
        stash(owner, result, slot)


def _note_displaced(owner: ID, result: Action | None, earlier: Assignment, values: Values) -> None:
    own = owner.supple_own
    own.result, own.properties = result.supple_stack.identity if result else new_identity(), json.dumps(values)
    own.earlier.store(earlier)


def _values(obj: Object, chain: list[Action]) -> Values:
    """What the properties that the last action animates were before the first."""
    values, bones = Values(), obj.pose.bones if obj.pose else ()
    for action in reversed(chain):
        record = getattr(action, name := _record_name(action))
        values |= _soft_values(obj) if name == "supple_soft" else {}
        values |= json.loads(action.supple_takeover.values or "{}") if name == "supple_takeover" else {}
        for channel, flat in record.get("pose", {}).items():
            if len(flat) == len(AT_REST[channel]) * len(bones):  # unless bones were added since
                rows = np.reshape(flat, (len(bones), -1)).tolist()
                values |= {bone.path_from_id(channel): row for bone, row in zip(bones, rows, strict=True)}
    animated = {path for path, _ in _curves(obj, chain[-1])}
    return {path: value for path, value in values.items() if path in animated}


def _soft_values(obj: Object) -> Values:
    flat = iter(obj.supple_soft_bake.earlier_transform)
    return {name: [next(flat) for _ in getattr(obj, name)] for name in CHANNELS}


def _renames(old: Curves, new: Curves) -> Renames:
    """From two copies of a clip, the later of which has followed its bones' names."""
    pairs = zip(old.values(), new.values(), strict=True)
    return {first.group: second.group for first, second in pairs if first.group != second.group}


def _seal(obj: Object, result: Action, marks: dict[str, Any]) -> None:
    record = result.supple_stack
    seal(obj, result)
    for twin in marks["twins"]:
        add_twin(result, twin)
    record.faces = "edited" if marks["is_edited"] else faces_stamp(result)
    record.stamp, record.label = record.stamp * (not marks["is_edited"]), record.label * (not marks["is_claimed"])
    if marks["renames"]:
        former, names = {new: old for old, new in marks["renames"].items()}, json.loads(obj.supple_own.names)
        obj.supple_own.names = json.dumps({former.get(name, name): value for name, value in names.items()})


def _is_claimed(action: Action, obj: Object, clip: Assignment) -> bool:
    """Whether it has a name, markers or properties that the user must have given it."""
    endings = (obj.name, action.supple_retargeted.target, "raw", "layer", *(tool.suffix for tool in TOOLS.values()))
    is_named = not re.sub(r"\.\d{3}$", "", action.name).endswith(tuple(f".{ending}" for ending in endings))
    has_more = len(action.pose_markers) > (len(clip.action.pose_markers) if clip.action else 0)
    has_more |= any(not name.startswith("supple") for name in action.keys())  # noqa: SIM118
    return bool(action.asset_data or has_more or (is_named and not (clip.slot_handle and not clip.action)))


def _is_edited(action: Action) -> bool:
    """By version 1's fingerprint of the curves."""
    record, digest = getattr(action, name := _record_name(action)), hashlib.sha256()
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
