"""Switching a character between clips. Blender does not switch a mesh's action with the rig's, so this does."""

from dataclasses import replace

import bpy
import numpy as np
from bpy.types import ID, Action, Object

from supple.core.errors import SuppleError

from ..blender.actions import Assignment, channelbag, curves_of, keep_from_purge, rig_slot, stash, stashed
from ..blender.curves import copy_curve
from ..blender.objects import sharing_rig
from .bake_records import (
    animation_owners,
    are_copies,
    bakes_of,
    earlier_assignment,
    follow_renames,
    is_bake,
    own_assignment,
    owned_meshes,
    remember,
    slot_in,
)
from .key_pool import rest_keys
from .layers import is_layer, layer_tracks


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
    sources = ((bake, earlier_assignment(bake, rig)) for bake in bakes_of(rig))
    # A deleted clip leaves its slot's handle behind.
    return next((bake for bake, source in sources if source.action == clip and (clip or not source.slot_handle)), None)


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
    clip = claim_bakes(rig, clip)
    before = Assignment.of(rig)
    release_pose(rig, own_assignment(rig).action)
    _switch_layers(rig, clip)
    slot = slot_in(clip, rig) if is_bake(clip) else rig_slot(clip, rig)
    if is_layer(clip) and layer_tracks(rig, clip):
        Assignment().apply(rig)
    elif not is_bake(clip) and (bake := bake_of_clip(rig, clip)):
        follow_renames(rig, bake)
        earlier_assignment(bake, rig).apply(rig)
    else:
        Assignment(clip, slot.handle).apply(rig)
    keep_from_purge(before.action)
    follow_rig(rig, before.action)


def release_pose(rig: Object, fix: Action | None) -> None:
    """An untangled action or a catch keys bones that its clip may not, and they would keep its last values."""
    records = (fix.supple_untangled, fix.supple_caught) if fix else ()
    if not (stored := next((record["pose"].to_dict() for record in records if record.version), None)):
        return
    paths = {curve.data_path for curve in curves_of(fix, rig_slot(fix, rig))}
    if len(stored["location"]) != 3 * len(rig.pose.bones):  # bones were added since
        return
    for channel, values in stored.items():
        for bone, row in zip(rig.pose.bones, np.reshape(values, (len(rig.pose.bones), -1)).tolist(), strict=True):
            if bone.path_from_id(channel) in paths:
                setattr(bone, channel, row)


def _switch_layers(rig: Object, clip: Action) -> None:
    """Untangle's layers would show through another clip. A bake has them in it, and so leaves them as they are."""
    for layer in filter(is_layer, () if is_bake(clip) else bpy.data.actions):
        for track in layer_tracks(rig, layer):
            if track.mute != (layer != clip):
                track.mute = layer != clip
                release_pose(rig, layer)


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


def claim_bakes(rig: Object, wanted: Action | None = None) -> Action | None:
    """Before a bake is changed, make it one action that is this character's alone, with a slot for each mesh.

    Duplicating objects and deleting tracks undo that, without changing what plays. Returns what became of `wanted`.
    """
    bakes, owners = bakes_of(rig), animation_owners(rig)
    if any(bake.library for bake in bakes):
        return wanted
    bakes.sort(key=lambda bake: bake != Assignment.of(rig).action)
    others = [obj for obj in bpy.data.objects if obj.type == "ARMATURE" and obj != rig]
    is_linked_duplicate = any(obj.data.shape_keys and sharing_rig(obj, rig) for obj in owned_meshes(rig))
    held = [strip.action for owner in owners for _, strip in stashed(owner)]
    held += [Assignment.of(owner).action for owner in owners]
    claimed: dict[Action, Action] = {}
    for bake in bakes:
        if bake in claimed:
            continue
        copies = [action for action in dict.fromkeys(held) if action not in claimed and are_copies(bake, action)]
        is_shared = not is_linked_duplicate and any(bake in bakes_of(other) for other in others)
        own = bake.copy() if is_shared else bake
        claimed |= dict.fromkeys(copies, own)
        _gather(owners, copies, own)
    return claimed.get(wanted, wanted)


def _gather(owners: list[ID], copies: list[Action], bake: Action) -> None:
    """Move the owners from the copies of a bake to the bake."""
    taken = set[int]()
    for owner in owners:
        if not (source := next((copy for copy in copies if slot_in(copy, owner)), None)):
            continue
        old = slot_in(source, owner)
        slot = Assignment(bake, old.handle).slot
        if not slot or slot.handle in taken:
            slot = bake.slots.new("OBJECT" if isinstance(owner, Object) else "KEY", old.name_display)
            remember(bake, slot, earlier_assignment(source, owner))
            for curve in curves_of(source, old):
                copy_curve(curve, channelbag(bake, slot))
        taken.add(slot.handle)
        strips = [strip for _, strip in stashed(owner) if strip.action in copies]
        for strip in strips:
            if (strip.action, strip.action_slot) != (bake, slot):
                strip.action = bake
                strip.action_slot = slot
        if not strips:
            stash(owner, bake, slot)
        if (playing := Assignment.of(owner)).action in copies:
            replace(playing, action=bake, slot_handle=slot.handle).apply(owner)


def _same_slot(assignment: Assignment, clip: Action | None) -> Assignment:
    """Shape keys that were animated within one clip play their part of another, if it has one."""
    slot = clip.slots.get(assignment.slot.identifier) if clip else None
    return replace(assignment, action=clip, slot_handle=slot.handle) if slot else Assignment()
