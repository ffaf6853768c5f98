"""Switching a character between clips. Blender does not switch a mesh's action with the rig's, so this does."""

from dataclasses import replace

import bpy
from bpy.types import ID, Action, Object

from supple.errors import SuppleError

from .actions import Assignment, keep_from_purge, rig_slot
from .bake_records import animation_owners, bakes_of, earlier_assignment, is_bake, own_assignment, slot_in
from .key_pool import rest_keys


def clips_of(rig: Object) -> list[Action]:
    """Every action that the rig can play, without the bakes of other rigs."""
    bakes = bakes_of(rig)
    return [action for action in bpy.data.actions if action in bakes or (not is_bake(action) and rig_slot(action, rig))]


def find_clip(rig: Object, name: str) -> Action:
    clips = clips_of(rig)
    # Importers decorate a clip's name with the rig's.
    matches = [clip for clip in clips if clip.name == name] or [clip for clip in clips if name in clip.name.split("|")]
    if not matches:
        choices = ", ".join(repr(clip.name) for clip in clips) or "it has none"
        raise SuppleError(f"{rig.name!r} has no clip {name!r}: choose one of its own ({choices})")
    return matches[0]


def bake_of_clip(rig: Object, clip: Action | None) -> Action | None:
    """The bake that was made from a clip; a clip of None is the rig's NLA alone."""
    return next((bake for bake in bakes_of(rig) if earlier_assignment(bake, rig).action == clip), None)


def companion(owner: ID, rig: Object, clip: Action | None) -> Assignment:
    """What a mesh's shape keys play beside one of the user's own clips."""
    playing, own = Assignment.of(owner), own_assignment(owner)
    if not is_bake(playing.action):
        return own
    if (bake := bake_of_clip(rig, clip)) and slot_in(bake, owner):
        return earlier_assignment(bake, owner)
    if own.slot and own.action == earlier_assignment(playing.action, rig).action:
        return _same_slot(own, clip)
    return own


def play_clip(rig: Object, clip: Action) -> None:
    """Play a bake or one of the user's own clips, on the rig and all its meshes."""
    before = Assignment.of(rig)
    slot = slot_in(clip, rig) if is_bake(clip) else rig_slot(clip, rig)
    if not is_bake(clip) and (bake := bake_of_clip(rig, clip)):
        earlier_assignment(bake, rig).apply(rig)
    else:
        Assignment(clip, slot.handle).apply(rig)
    keep_from_purge(before.action)
    follow_rig(rig, before.action)


def follow_rig(rig: Object, previous: Action | None = None) -> None:
    """Bring the meshes into step with the clip that the rig plays; `previous` is the one that it played before."""
    clip = Assignment.of(rig).action
    for keys in animation_owners(rig)[1:]:
        before = Assignment.of(keys)
        if is_bake(clip) and (slot := slot_in(clip, keys)):
            Assignment(clip, slot.handle).apply(keys)
        elif before.slot and before.action == previous and not is_bake(previous):
            _same_slot(before, clip).apply(keys)
        else:
            companion(keys, rig, clip).apply(keys)
        keep_from_purge(before.action)
    if not is_bake(clip):
        rest_keys(rig)


def is_in_step(rig: Object) -> bool:
    clip = Assignment.of(rig).action
    for keys in animation_owners(rig)[1:]:
        playing = Assignment.of(keys).action
        if playing != clip and (is_bake(playing) or (is_bake(clip) and slot_in(clip, keys))):
            return False
    return True


def _same_slot(assignment: Assignment, clip: Action | None) -> Assignment:
    """Shape keys that were animated within one clip play their part of another, if it has one."""
    slot = clip.slots.get(assignment.slot.identifier) if clip else None
    return replace(assignment, action=clip, slot_handle=slot.handle) if slot else Assignment()
