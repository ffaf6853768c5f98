"""Writing a stack into its one result action, and taking it out again. Nothing of the user's is lost on the way."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import bpy
import numpy as np
from bpy.types import ID, Action, Object

from supple.core.errors import SuppleError

from ..blender.actions import (
    Assignment,
    channelbag,
    curves_of,
    drop_empty_animation,
    keep_from_purge,
    new_action,
    playing_strips,
    read_values,
    stash,
    stashed,
)
from ..blender.curves import Curves, pack, stamp, write_curves
from ..blender.meshes import added_keys
from ..blender.runner import Report
from ..read.playback import flatten
from .key_pool import delete_abandoned_keys, release_keys
from .marks import (
    deformation_sums,
    faces_stamp,
    has_new_edits,
    is_claimed,
    is_deformation,
    label,
    object_curves,
    twin_stamp,
)
from .nla_layers import playing_layer, stack_layer, unstack_layer
from .ownership import (
    add_slot,
    animation_owners,
    drop_unused_slots,
    earlier_assignment,
    fork,
    gather,
    is_pushed_down,
    owned_meshes,
    remove_slot,
    slot_in,
    stacks_of,
)
from .playing import displace, has_lost_result, is_playing, leave, own_assignment, play, shown_stack, stack_of
from .reading import original_of, read_stack
from .records import FORMAT_VERSION, check_version, forget_record, has_stage, is_layer
from .registry import TOOLS
from .released import ACTION_RECORDS, fill_records
from .renames import follow_renames, note_names
from .stack import EDITS, ORIGINAL, Stack, Stage, new_identity
from .staleness import read_inputs

_SEVERAL, _EDITED = "polished", "edited"  # suffixes
_LONGEST_NAME = 63  # bytes, in Blender 4.5


@contextmanager
def writing(stack: Stack, notes: list[str], *, show: bool = True) -> Iterator[Action]:
    """Gives the result, so that the new stage can add its shape keys."""
    obj = stack.obj.get()
    tidy(obj)
    result = _find(obj, stack.identity)
    if result and is_claimed(result):
        result, kept = fork(obj, result), result
        _hand_over(kept)
        notes.append(f"{kept.name!r} is yours now, so it stays as it is beside the new result")
    if show:
        if obj.type == "ARMATURE" and not (result or stack.origin):
            play(obj, own_assignment(obj).action)  # the meshes may still play another clip
        leave(obj)
    result = result or _create(obj, stack)
    record, has_own_faces = result.supple_stack, result.supple_stack.faces != faces_stamp(result)
    notes += _describe(stack, result)
    _release(obj, result, {stage.identity for stage in stack.stages if stage.curves is not None}, notes)
    drop_unused_slots(obj, result)
    _write_clip(obj, result, stack)
    for keys in animation_owners(obj)[1:] if show and not has_own_faces else ():
        slot = None if is_pushed_down(result, keys) else slot_in(result, keys)
        if slot and not any(map(is_deformation, curves_of(result, slot))):
            remove_slot(result, keys)  # to be copied anew
    if show:
        play(obj, result, in_place=True)
        for keys in animation_owners(obj)[1:]:
            if (
                record.moves_object
                and (face := Assignment.of(keys).action)
                and face == earlier_assignment(result, obj).action
            ):
                join_keys(obj, result, keys)
    yield result
    record.faces = record.faces if has_own_faces else faces_stamp(result)
    _name(obj, result, stack)
    seal(obj, result)
    discard_twins(result)


def write_stack(stack: Stack, notes: list[str], *, show: bool = True) -> Action:
    with writing(stack, notes, show=show) as result:
        return result


def write_layer(rig: Object, stack: Stack, curves: Curves, stage: Stage) -> Action:
    """`curves` add the stage to the clip that plays, which is `stack`'s."""
    tidy(rig)
    play(rig, result if (result := stack_of(rig)) else own_assignment(rig).action)
    source, layer = Assignment.of(rig), new_action("Supple layer", rig, curves)
    record, empty = layer.action.supple_stack, Stage(ORIGINAL, {})
    record.identity, record.is_character, record.is_layer = new_identity(), True, True
    record.layer_values = json.dumps(read_values(rig, (path for path, _ in curves)))
    record.earlier.add().store(source, layer.slot_handle)
    write_rows(layer.action, replace(stack, stages=(empty, replace(stage, curves=curves)), origin=""))
    stack_layer(rig, source, layer)
    layer.action.use_fake_user = True
    _rename(rig, layer.action, f"{stack.name}.layer")
    seal(rig, layer.action)
    return layer.action


def join_keys(obj: Object, result: Action, keys: ID) -> None:
    """Let a mesh's shape keys play the result, which goes on with whatever they animate."""
    if not slot_in(result, keys):
        mesh = next(mesh for mesh in owned_meshes(obj) if mesh.data.shape_keys == keys)
        # An earlier bake that was pushed down into a strip gives its face, but not its own keys.
        ours = {key.path_from_id("value") for key in added_keys(keys)}
        face = {channel: curve for channel, curve in flatten(keys, mesh).items() if channel[0] not in ours}
        write_curves(channelbag(result, add_slot(result, keys, Assignment.of(keys))), face)
    if not is_pushed_down(result, keys):
        displace(keys, Assignment(result, slot_in(result, keys).handle), result)


def remove_stages(obj: Object, result: Action, is_unwanted: Callable[[Stage], bool]) -> list[str]:
    """With the last one goes the result, and what played before is given back. Returns notes."""
    notes: list[str] = []
    whole = None if is_layer(result) else read_stack(obj, result)
    has_clip = whole and not (whole.origin and is_unwanted(whole.stages[1]))  # which a source's first stage makes
    if has_clip and (stack := whole.without(is_unwanted)).has_output:
        write_stack(stack, notes, show=is_playing(obj, result) or is_pushed_down(result, obj))
        return notes
    check_version(result)
    identity = result.supple_stack.identity
    tidy(obj)
    return _remove(obj, _find(obj, identity))


def tidy(obj: Object) -> None:
    """Catch up with what the user has done since: duplicating, renaming and deleting."""
    gather(obj)
    follow_renames(obj)
    if has_lost_result(obj):
        leave(obj)
    for owner in animation_owners(obj):
        for track in list(owner.animation_data.nla_tracks) if owner.animation_data else ():
            if track.mute and [strip.action for strip in track.strips] == [None] and track.strips[0].type == "CLIP":
                owner.animation_data.nla_tracks.remove(track)
                drop_empty_animation(owner)
    delete_abandoned_keys(obj)


def name_result(obj: Object, result: Action, name: str) -> None:
    """It stays Supple's to replace, unlike one that is renamed by hand."""
    record, was_claimed = result.supple_stack, is_claimed(result)
    check_name(name, result)
    record.clip_name, record.is_named = name, True
    _rename(obj, result, name)
    record.label = record.label if was_claimed else label(result)


def check_name(name: str, result: Action | None = None) -> None:
    if not name.strip() or len(name.encode(errors="replace")) > _LONGEST_NAME:
        raise SuppleError(f"A clip cannot be called {name!r}: give a name of 1 to {_LONGEST_NAME} bytes")
    if bpy.data.actions.get(name) not in (None, result):
        raise SuppleError(f"There is an action {name!r} already: choose another name")


def write_rows(result: Action, stack: Stack) -> None:
    record, below = result.supple_stack, Curves()
    record.clip_name, record.is_named, record.origin = stack.name, stack.is_named, stack.origin
    record.stages.clear()
    for stage in stack.stages:
        row = record.stages.add()
        for name in ("tool", "identity", "inputs", "is_outdated", "frames"):
            setattr(row, name, getattr(stage, name))
        row.target, row.actor, row.held = (ref and ref.get() for ref in (stage.target, stage.actor, stage.held))
        row.action = bpy.data.actions.get(stage.action or "")
        row.report = json.dumps([stage.report.summary, stage.report.notes]) if stage.report else ""
        if stage.curves is not None:
            row.channels, row.keyframes = pack(stage.curves, below)
            row.has_output, below = True, stage.curves


def seal(obj: Object, result: Action) -> None:
    """Note how the result and its inputs are now, so that any change will show."""
    record = result.supple_stack
    record.version, record.stamp = FORMAT_VERSION, stamp(object_curves(result, obj))
    record.label, record.deformation = label(result), json.dumps(deformation_sums(result))
    for row in record.stages:
        row.inputs = row.inputs or json.dumps(read_inputs(obj, result, row))
    fill_records(obj, result, obj.supple_own.earlier.load() if record.origin else earlier_assignment(result, obj))
    for owner in animation_owners(obj):
        note_names(owner)


def add_twin(result: Action, action: Action) -> None:
    twin = result.supple_stack.twins.add()
    twin.action, twin.stamp = action, twin_stamp(action)


def _find(obj: Object, identity: str) -> Action | None:
    return next((result for result in stacks_of(obj) if result.supple_stack.identity == identity), None)


def _create(obj: Object, stack: Stack) -> Action:
    result, clip = bpy.data.actions.new("Supple result"), Assignment() if stack.origin else Assignment.of(obj)
    record = result.supple_stack
    record.identity, record.is_character = new_identity(), obj.type == "ARMATURE"
    result.use_fake_user, result.use_cyclic = record.is_character, bool(clip.action and clip.action.use_cyclic)
    for marker in clip.action.pose_markers if clip.action else ():
        result.pose_markers.new(marker.name).frame = marker.frame
    add_slot(result, obj, clip)
    return result


def _describe(stack: Stack, result: Action) -> list[str]:
    had_output = {row.identity for row in result.supple_stack.stages if row.has_output}
    emptied = (stage for stage in stack.stages if stage.curves is None and stage.identity in had_output)
    notes = [f"{TOOLS[stage.tool].label} no longer fits the clip, and was taken out: run it again" for stage in emptied]
    return notes + ["Your edits are carried onto the new result"] * any(stage.tool == EDITS for stage in stack.stages)


def _release(obj: Object, result: Action, staying: Collection[str], notes: list[str], keys_too: bool = True) -> None:
    for row in reversed(result.supple_stack.stages):
        if row.has_output and row.identity not in staying and (tool := TOOLS.get(row.tool)):
            notes += tool.release(obj, row) if tool.release else []
            if tool.key_group and keys_too:
                release_keys(obj, result, tool.key_group)


def _write_clip(obj: Object, result: Action, stack: Stack) -> None:
    record, slot, ends = result.supple_stack, slot_in(result, obj), result.frame_range[:]
    entry = next(entry for entry in record.earlier if entry.owner_slot == slot.handle)
    entry.store(original_of(result, obj), slot.handle)
    write_rows(result, stack)
    record.moves_object = record.is_character or stack.curves != stack.stages[0].curves
    channelbag(result, slot).fcurves.clear()
    write_curves(channelbag(result, slot), stack.curves)
    result.use_frame_range = bool(stack.manual_range and record.is_character)
    if result.use_frame_range:
        result.frame_range = stack.manual_range
    for strip in playing_strips(obj, muted_too=True):
        if strip.action == result and (
            strip.mute or np.allclose((strip.action_frame_start, strip.action_frame_end), ends, atol=1)
        ):
            strip.action_frame_end, strip.action_frame_start = result.frame_range[1], result.frame_range[0]
    result.update_tag()


def _name(obj: Object, result: Action, stack: Stack) -> None:
    suffixes = {TOOLS[stage.tool].suffix for stage in stack.stages if stage.is_output}
    if stack.is_named:
        name = stack.name
    elif stack.origin:
        name = stack.name if bpy.data.actions.get(stack.name) in (None, result) else f"{stack.name}.{obj.name}"
    else:
        name = f"{stack.name}.{suffixes.pop() if len(suffixes) == 1 else _SEVERAL}"
    _rename(obj, result, name)


def _rename(obj: Object, result: Action, name: str) -> None:
    """And its tracks, by whose names exporters may go."""
    if name not in (result.name, re.sub(r"\.\d{3}$", "", result.name)) or name not in bpy.data.actions:
        result.name = name
    for owner in animation_owners(obj):
        for track, strip in stashed(owner):
            if strip.action == result:
                track.name = strip.name = result.name


def _remove(obj: Object, result: Action) -> list[str]:
    record, notes, owners = result.supple_stack, list[str](), animation_owners(obj)
    clip, is_kept = earlier_assignment(result, obj), is_claimed(result)
    is_edited = has_new_edits(result, obj) or has_stage(result, EDITS) or record.faces != faces_stamp(result)
    is_edited |= bool(clip.slot_handle and not clip.action)  # it is the only copy of a deleted clip
    slots = {owner: slot for owner in owners if (slot := slot_in(result, owner))}
    was_shown = is_playing(obj, result) or Assignment.of(obj).action in [
        twin.action for twin in record.twins if twin.action
    ]
    if record.is_layer and result == playing_layer(obj):
        unstack_layer(obj, result)
    elif was_shown and record.is_character and not record.origin:
        play(obj, clip.action)
    elif was_shown or is_pushed_down(result, obj):
        play(obj, result, in_place=True)
        for owner in slots:
            _drop_tracks(owner, result)
        leave(obj)
        for owner, slot in slots.items():
            stash(owner, result, slot)
        if record.origin and (beneath := stack_of(obj)):
            play(obj, beneath)
    _release(obj, result, (), notes, keys_too=not is_kept)
    discard_twins(result)
    name = record.clip_name
    _hand_over(result)
    if is_kept and not record.is_layer:
        return [*notes, f"{result.name!r} is yours now, so it stays in the file"]
    for owner in animation_owners(obj):
        _drop_tracks(owner, result)
    forget_record(result, "supple_bake")
    forget_record(result, "supple_stack")
    if not (is_kept or is_edited or result.users > result.use_fake_user):
        bpy.data.actions.remove(result)
        return notes
    result.name, result.use_fake_user = f"{name}.{_EDITED}" if is_edited and not is_kept else result.name, True
    return [*notes, f"The result is edited or in use, so it is kept as {result.name!r}"]


def _drop_tracks(owner: ID, result: Action) -> None:
    for track in list(owner.animation_data.nla_tracks) if owner.animation_data else ():
        if [strip.action for strip in track.strips] == [result]:
            owner.animation_data.nla_tracks.remove(track)
    drop_empty_animation(owner)


def _hand_over(result: Action) -> None:
    """It becomes a clip of the user's. Its shape keys stay, and go on being shared."""
    record = result.supple_stack
    clips = [entry.action for entry in record.earlier]
    for rows in (record.stages, record.earlier, record.twins, result.supple_bake.earlier):
        rows.clear()
    for name in set(ACTION_RECORDS) - {"supple_bake"}:
        forget_record(result, name)
    for clip in clips:
        keep_from_purge(clip)


def discard_twins(result: Action) -> None:
    twins = {twin.action: twin.stamp for twin in result.supple_stack.twins if twin.action}
    result.supple_stack.twins.clear()
    for action, written in twins.items():
        if written == twin_stamp(action) and action.users <= action.use_fake_user:
            bpy.data.actions.remove(action)
        else:
            keep_from_purge(action)


def remove_tool(obj: Object, *tools: str, only_last: bool = False) -> Report:
    """From the clip that plays; or what its deleted result has left behind."""
    if not (result := shown_stack(obj)) or has_lost_result(obj):
        tidy(obj)
        return Report("Gave back what played before the deleted result")
    rows = [row for row in result.supple_stack.stages if row.tool in tools][-1 if only_last else 0 :]
    unwanted, labels = {row.identity for row in rows}, dict.fromkeys(TOOLS[row.tool].label for row in rows)
    summary = f"Removed {', '.join(labels)} from {result.supple_stack.clip_name!r}"
    return Report(summary, remove_stages(obj, result, lambda stage: stage.identity in unwanted))


def can_remove(obj: Object, *tools: str) -> bool:
    result = shown_stack(obj)
    return has_lost_result(obj) or bool(result and any(row.tool in tools for row in result.supple_stack.stages))
