"""Whose a result is. It belongs to the objects and shape keys that play it or keep it on an NLA track."""

from dataclasses import replace

import bpy
from bpy.types import ID, Action, ActionSlot, Object

from ..blender.actions import Assignment, channelbag, curves_of, playing_strips, stash, unnumbered, unstash
from ..blender.curves import read_curves, stamp, write_curves
from ..blender.objects import all_meshes, sharing_rig
from .records import has_stack, is_result
from .stack import new_identity


def animation_owners(obj: Object) -> list[ID]:
    """The object, and the shape keys of its meshes."""
    return [obj, *dict.fromkeys(filter(None, (mesh.data.shape_keys for mesh in owned_meshes(obj))))]


def owned_meshes(obj: Object) -> list[Object]:
    """Those whose keys may be changed: not a linked mesh, nor a disabled one that another character still shows."""
    meshes = all_meshes(obj) if obj.type == "ARMATURE" else [obj] * (obj.type == "MESH")
    meshes = [mesh for mesh in meshes if not mesh.data.library]
    return [mesh for mesh in meshes if not (mesh.hide_viewport and mesh.hide_render and sharing_rig(mesh, obj))]


def held_actions(owner: ID) -> list[Action]:
    """The one that it plays, and then those of all its strips."""
    actions = [Assignment.of(owner).action, *(strip.action for strip in playing_strips(owner, muted_too=True))]
    return list(dict.fromkeys(filter(None, actions)))


def results_of(obj: Object) -> list[Action]:
    is_character = obj.type == "ARMATURE"
    return [each for each in held_actions(obj) if is_result(each) and each.supple_stack.is_character == is_character]


def stacks_of(obj: Object) -> list[Action]:
    return list(filter(has_stack, results_of(obj)))


def backups_of(obj: Object) -> dict[Action, Action]:
    """Copies of its results that the user has named and put aside, each with the result."""
    results = {result.supple_stack.identity: result for result in results_of(obj)}
    aside = (action for action in bpy.data.actions if action.users <= action.use_fake_user)
    copies = {action: results[identity] for action in aside if (identity := action.supple_stack.identity) in results}
    return {copy: result for copy, result in copies.items() if unnumbered(copy.name) != unnumbered(result.name)}


def slot_in(action: Action | None, owner: ID) -> ActionSlot | None:
    playing = Assignment.of(owner)
    slots = [strip.action_slot for strip in playing_strips(owner, muted_too=True) if strip.action == action]
    return next(filter(None, [playing.slot if playing.action == action else None, *slots]), None)


def is_pushed_down(result: Action | None, owner: ID) -> bool:
    return Assignment.of(owner).action != result and any(strip.action == result for strip in playing_strips(owner))


def earlier_assignment(result: Action, owner: ID) -> Assignment:
    """What the owner played as the stack's original."""
    slot = slot_in(result, owner)
    entries = (entry for entry in result.supple_stack.earlier if slot and entry.owner_slot == slot.handle)
    return next((entry.load() for entry in entries), Assignment())


def add_slot(result: Action, owner: ID, earlier: Assignment) -> ActionSlot:
    slot = result.slots.new(owner.id_type, owner.name if isinstance(owner, Object) else _mesh_name(owner))
    result.supple_stack.earlier.add().store(earlier, slot.handle)
    channelbag(result, slot)
    stash(owner, result, slot)
    return slot


def remove_slot(result: Action, owner: ID) -> None:
    slot = slot_in(result, owner)
    unstash(owner, result)
    _delete_slot(result, slot)


def drop_unused_slots(obj: Object, result: Action) -> None:
    """Those of shape keys that have gone."""
    used = {slot_in(result, owner) for owner in (obj, *bpy.data.shape_keys)}
    for slot in [slot for slot in result.slots if slot not in used and not curves_of(result, slot)]:
        _delete_slot(result, slot)


def _delete_slot(result: Action, slot: ActionSlot) -> None:
    entries = result.supple_stack.earlier
    for index in reversed([index for index, entry in enumerate(entries) if entry.owner_slot == slot.handle]):
        entries.remove(index)
    result.slots.remove(slot)


def is_twin(action: Action, owner: ID) -> bool:
    return any(twin.action == action for result in held_actions(owner) for twin in result.supple_stack.twins)


def stack_of_clip(obj: Object, clip: Action | None) -> Action | None:
    """The result that a clip is the original or a twin of; a clip of None is the NLA alone."""
    for result in stacks_of(obj):
        record, earlier = result.supple_stack, earlier_assignment(result, obj)
        is_original = earlier.action == clip and not earlier.is_deleted and not record.origin
        is_shown_by = clip and any(twin.action == clip for twin in record.twins)
        if (is_original or is_shown_by) and not (record.is_layer or is_pushed_down(result, obj)):
            return result
    return None


def sharing_character(rig: Object, result: Action) -> tuple[Object, Object] | None:
    """A mesh whose shape keys the result moves, and a linked duplicate of the character that shows it too."""
    meshes = (mesh for mesh in owned_meshes(rig) if mesh.data.shape_keys and slot_in(result, mesh.data.shape_keys))
    return next(((mesh, other) for mesh in meshes if (other := sharing_rig(mesh, rig))), None)


def gather(obj: Object) -> None:
    """Make each result one action that is this object's alone, with a slot and a track for each owner.

    Duplicating objects and deleting tracks undo that, without changing what plays.
    """
    owners, done = animation_owners(obj), set[Action]()
    held = list(dict.fromkeys(action for owner in owners for action in held_actions(owner)))
    others = {action for other in bpy.data.objects if other != obj for action in held_actions(other)}
    for result in results_of(obj):
        if result in done:
            continue
        copies = [action for action in held if action not in done and _are_copies(result, action)]
        is_shared = result.library or (result in others and not sharing_character(obj, result))
        done.update(copies)
        if is_shared:
            (result := result.copy()).use_fake_user = result.supple_stack.is_character
        _move(owners, copies, result)


def _are_copies(first: Action, second: Action) -> bool:
    """Duplicating an object copies its actions, some of them more than once."""
    if first == second or first.supple_stack.identity != second.supple_stack.identity:
        return first == second
    return action_stamp(first) == action_stamp(second)


def action_stamp(action: Action) -> str:
    return " ".join(sorted({stamp(read_curves(curves_of(action, slot))) for slot in action.slots}))


def _move(owners: list[ID], copies: list[Action], result: Action) -> None:
    taken = set[int]()
    for owner in owners:
        if not (source := next((copy for copy in copies if slot_in(copy, owner)), None)):
            continue
        old = slot_in(source, owner)
        slot = Assignment(result, old.handle).slot
        if not slot or slot.handle in taken:
            earlier, curves = earlier_assignment(source, owner), read_curves(curves_of(source, old))
            slot = result.slots.new(owner.id_type, old.name_display)
            result.supple_stack.earlier.add().store(earlier, slot.handle)
            write_curves(channelbag(result, slot), curves)
        taken.add(slot.handle)
        strips = [strip for strip in playing_strips(owner, muted_too=True) if strip.action in copies]
        for strip in strips:
            if (strip.action, strip.action_slot) != (result, slot):
                strip.action = result
                strip.action_slot = slot
        if not strips:
            stash(owner, result, slot)
        if (playing := Assignment.of(owner)).action in copies:
            replace(playing, action=result, slot_handle=slot.handle).apply(owner)


def fork(obj: Object, result: Action) -> Action:
    """A copy that the same owners hold, and play in its place in the NLA."""
    copy = result.copy()
    copy.asset_clear()
    copy.supple_stack.identity, copy.use_fake_user = new_identity(), copy.supple_stack.is_character
    slots = {owner: slot for owner in animation_owners(obj) if (slot := slot_in(result, owner))}
    _move(list(slots), [result], copy)
    for owner, slot in slots.items():
        stash(owner, result, slot)
        if owner.supple_own.result == result.supple_stack.identity:
            owner.supple_own.result = copy.supple_stack.identity
    return copy


def _mesh_name(keys: ID) -> str:
    return next(obj.name for obj in bpy.data.objects if obj.data == keys.user)
