"""Format version 1 into the stack.

The last action of a chain becomes the result. The others become its twins, which go when the stack next changes.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
from bpy.types import ID, Action, ActionSlot, Object

from ..blender.actions import Assignment, Values, channelbag, playing_strips, stash
from ..blender.curves import Curves, read_curves, stamp, write_curves
from ..blender.meshes import find_key, mark_as_added
from ..blender.objects import ObjectRef
from .contacts import store_contacts, stored_contacts
from .marks import faces_stamp, is_deformation
from .ownership import add_slot, animation_owners, earlier_assignment, stacks_of
from .playing import protect
from .reading import plain_name
from .records import FORMAT_VERSION, forget_record, has_stack
from .registry import TOOLS
from .released import ACTION_RECORDS
from .renames import Renames
from .stack import EVERY_FRAME, ORIGINAL, Stack, Stage, new_identity
from .version1 import (
    KEY_GROUPS,
    chains_of,
    curves_in,
    earlier_of,
    earlier_values,
    face_of,
    is_raw,
    merge_copies,
    object_slot,
    record_name,
    soft_values,
    was_claimed,
    was_edited,
)
from .writing import add_twin, seal, write_rows


@bpy.app.handlers.persistent
def migrate(*_: object) -> None:
    _drop_shadow_properties()
    has_soft_record = any(obj.supple_soft_bake.version == 1 for obj in bpy.data.objects)
    if not (has_soft_record or any(map(record_name, bpy.data.actions))):
        return
    objects = [obj for obj in bpy.data.objects if not obj.library]
    for obj in objects:
        merge_copies(obj)
    chains = [(obj, chain) for obj in objects for chain in chains_of(obj)]
    twins = {action for _, chain in chains for action in chain[:-1]}
    raws = {action.supple_retargeted.clip: action for action in bpy.data.actions if is_raw(action)}
    done: dict[Action, tuple[Object, dict[str, Any]]] = {}
    for obj, chain in chains:
        if (head := chain[-1]) in done:  # a duplicate shares it
            _hold(obj, head, object_slot(obj, head))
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


def _drop_shadow_properties() -> None:
    """Blender 5 leaves copies of a 4.5 file's records as custom properties, and they keep old actions in use."""
    owners = (*bpy.data.actions, *bpy.data.objects, *bpy.data.shape_keys) if bpy.app.version >= (5, 0) else ()
    for owner in (owner for owner in owners if not owner.library):
        for name in set(owner.keys()) & set(owner.bl_rna.properties.keys()):
            if name.startswith("supple_"):
                del owner[name]


def _convert(obj: Object, chain: list[Action], raw: Action | None) -> dict[str, Any]:
    """Returns what is to differ from a result that has just been written."""
    head, record, first = chain[-1], chain[-1].supple_stack, record_name(chain[0])
    moving = [action for action in chain if object_slot(obj, action)]
    clip = earlier_of(moving[0], obj, obj) if moving else Assignment.of(obj)
    origin = chain[0].supple_retargeted.clip if first == "supple_retargeted" else ""
    is_flat = not origin and any(strip.action not in chain for strip in playing_strips(obj))
    base = curves_in(obj, raw) if raw else {} if origin else read_curves(clip.curves)
    is_bake, is_edited = record_name(head) == "supple_bake", was_edited(head)
    marks: dict[str, Any] = {
        "renames": {},
        "is_edited": is_bake and is_edited,
        "is_claimed": was_claimed(head, obj, clip),
    }
    marks["is_claimed"] |= is_edited and (is_flat or not is_bake)
    is_outdated = False
    if chain == [head] and is_bake:
        own = curves_in(obj, head)
        if is_edited and stamp(own) == stamp(base):
            marks |= {"renames": _renames(base, own), "is_edited": False}
        if not marks["is_edited"] or is_flat or not clip.action:
            is_outdated, base = bool(clip.action) and not is_flat and stamp(own) != stamp(base), own
    stages = [Stage(ORIGINAL, base)]
    for action in chain:
        has_own = action in moving and record_name(action) != "supple_bake"
        stages.append(_stage(action, obj, curves_in(obj, action) if has_own else stages[-1].curves, is_outdated))
    faces = {keys: face_of(obj, keys, chain, clip) for keys in animation_owners(obj)[1:]}
    values, shown = earlier_values(obj, chain), Assignment.of(obj).action
    name = plain_name(origin.rpartition("/")[2]) or re.sub(r"\.\w+$", "", Path(origin).name.rstrip("|"))
    name = name if origin else plain_name(clip.action.name) if clip.action and obj.type == "ARMATURE" else obj.name
    is_named = clip.is_deleted and not origin
    if origin and head != chain[0]:
        store_contacts(head, stored_contacts(chain[0]), chain[0].supple_retargeted.first_frame)
        head.supple_retargeted.found_contacts = chain[0].supple_retargeted.found_contacts
    record.identity, record.is_character = new_identity(), obj.type == "ARMATURE"
    record.moves_object, record.is_layer = bool(moving), head.supple_untangled.is_layer
    record.layer_values = json.dumps(values if record.is_layer else {})
    stack = Stack(ObjectRef.to(obj), head.name if is_named else name, tuple(stages), stages[0], "", origin)
    write_rows(head, replace(stack, is_named=is_named))
    if slot := object_slot(obj, head):
        record.earlier.add().store(Assignment() if origin else clip, slot.handle)
        _hold(obj, head, slot)
    else:
        write_curves(channelbag(head, add_slot(head, obj, clip)), base)
    for keys, face in faces.items():
        _convert_keys(keys, head, chain, face)
    if shown and shown in (*(chain if origin else [head]), raw) and not record.is_layer:
        _note_displaced(obj, head, clip if not raw else earlier_of(raw, obj, obj), values)
    elif origin:
        protect(clip.action)
    marks["twins"] = [action for action in (raw, *chain[:-1]) if action and not was_claimed(action, obj, clip)]
    return marks


def _stage(action: Action, obj: Object, curves: Curves, is_outdated: bool) -> Stage:
    name = record_name(action)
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
                groups, group = channelbag(head, slot).groups, KEY_GROUPS["supple_takeover"]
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
                owner, next(iter(stacks_of(obj)), None), earlier.load(), soft_values(obj) if owner == obj else {}
            )


def _hold(owner: ID, result: Action, slot: ActionSlot) -> None:
    if all(strip.action != result for strip in playing_strips(owner, muted_too=True)):
        stash(owner, result, slot)


def _note_displaced(owner: ID, result: Action | None, earlier: Assignment, values: Values) -> None:
    own = owner.supple_own
    own.result, own.properties = result.supple_stack.identity if result else new_identity(), json.dumps(values)
    own.earlier.store(earlier)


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
    record.stamp, record.label = "" if marks["is_edited"] else record.stamp, "" if marks["is_claimed"] else record.label
    if marks["renames"]:
        former, names = {new: old for old, new in marks["renames"].items()}, json.loads(obj.supple_own.names)
        obj.supple_own.names = json.dumps({former.get(name, name): value for name, value in names.items()})
