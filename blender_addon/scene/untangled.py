"""An untangled clip: what it was made from, putting it into the scene as an action or a layer, and taking it out."""

from dataclasses import dataclass

import bpy
from bpy.props import BoolProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import Action, NlaStrip, NlaTrack, Object

from supple.arrays import Floats

from .actions import Assignment, channelbag, drop_empty_animation, keep_from_purge, playing_strips
from .bake_records import SuppleAssignment
from .bake_source import Flattened, source_assignment
from .clips import follow_rig
from .overwriting import overwrite, write_layer
from .posing import BoneKeys, read_pose, write_pose
from .results import check_version, discard, is_made_for, stamp

FORMAT_VERSION = 1
_RECORD, _POSE = "supple_untangled", "pose"
_OTHER_RECORDS = ("supple_bake", "supple_retargeted", _RECORD)


class SuppleUntangled(bpy.types.PropertyGroup):
    version: IntProperty(description="Format version; 0 on an action that Untangle did not make")
    target: StringProperty(description="The armature that it was made for")
    earlier: PointerProperty(type=SuppleAssignment)
    is_layer: BoolProperty(description="It adds to the strips below it, the last of which holds the earlier action")
    stamp: StringProperty(description="Fingerprint of the curves as they were written")


@dataclass(frozen=True)
class ClipFix:
    frames: Floats
    keys: BoneKeys
    flattened: Flattened | None  # the clip, if it comes through the NLA


def playing_fix(rig: Object) -> Action | None:
    """The untangled action or layer that the rig plays, even under a jiggle bake."""
    action = source_assignment(rig, rig).action
    candidates = [action] if action else [strip.action for strip in playing_strips(rig)][::-1]
    return next((action for action in candidates if action.supple_untangled.version), None)


def replaced_fix(rig: Object) -> Action | None:
    """The playing one, unless the user has worked on it: then it is their clip, and is fixed in turn."""
    if action := playing_fix(rig):
        check_version(action, action.supple_untangled.version, FORMAT_VERSION)
    return action if action and not action.library and action.supple_untangled.stamp == stamp(action) else None


def play_unfixed(rig: Object, fix: Action | None) -> None:
    """Let a rig, or a copy of it, play what a new fix starts from: no jiggle, and not the fix that it replaces."""
    source_assignment(rig, rig).apply(rig)
    if not fix:
        return
    record = fix.supple_untangled
    if record.is_layer:
        for track in _layer_tracks(rig, fix):
            rig.animation_data.nla_tracks.remove(track)
    record.earlier.load().apply(rig)
    write_pose(rig, record[_POSE].to_dict())


def fixed_action(rig: Object, fix: ClipFix) -> Assignment:
    """A new action: what the rig plays, with the fix's keys over it."""
    playing = Assignment.of(rig)
    action = playing.action.copy() if playing.slot else bpy.data.actions.new("Supple clip")
    for record in _OTHER_RECORDS:
        action.property_unset(record)
    clip = Assignment(action, playing.slot_handle if playing.slot else action.slots.new("OBJECT", rig.name).handle)
    if fix.flattened:
        bag = channelbag(action, clip.slot)
        bag.fcurves.clear()
        fix.flattened.write(bag)
        action.use_frame_range = False
    overwrite(rig, clip, fix.keys, fix.frames)
    return clip


def put_fix(rig: Object, fix: ClipFix, *, as_layer: bool) -> Action:
    """Play a new action or layer, in place of the earlier one for the same clip."""
    shown, old = Assignment.of(rig).action, replaced_fix(rig)
    play_unfixed(rig, old)
    follow_rig(rig, shown)
    source = Assignment.of(rig)
    old = old or fix_of(rig, source.action)
    name = f"{source.action.name if source.action else rig.name}.{'layer' if as_layer else 'untangled'}"
    if as_layer:
        clip = fixed_action(rig, ClipFix(fix.frames, BoneKeys.none(fix.frames), fix.flattened))
        result = write_layer(rig, name, clip, fix.keys, fix.frames)
        bpy.data.actions.remove(clip.action)
    else:
        result = fixed_action(rig, fix)
    action, record = result.action, result.action.supple_untangled
    record.version, record.target, record.is_layer, record.stamp = FORMAT_VERSION, rig.name, as_layer, stamp(action)
    record.earlier.store(source)
    record[_POSE], action.use_fake_user = read_pose(rig), True
    if as_layer:
        _stack(rig, source, result)
    else:
        result.apply(rig)
        follow_rig(rig, source.action)
    keep_from_purge(shown)
    if old:
        discard(old, _RECORD, action if not (as_layer or old.supple_untangled.is_layer) else None)
    action.name = name
    return action


def remove_fix(rig: Object, action: Action) -> bool:
    """Give back what played before. Returns whether the action is gone; one that the user has worked on stays."""
    check_version(action, action.supple_untangled.version, FORMAT_VERSION)
    shown = Assignment.of(rig).action
    play_unfixed(rig, action)
    follow_rig(rig, shown)
    drop_empty_animation(rig)
    return discard(action, _RECORD)


def fix_of(rig: Object, clip: Action | None) -> Action | None:
    """The untangled action that was made from a clip; a clip of None is the rig's NLA alone."""
    for action in bpy.data.actions:
        record = action.supple_untangled
        is_ours = record.version == FORMAT_VERSION and is_made_for(rig, action, record.target)
        if is_ours and record.earlier.action == clip and not record.is_layer:
            return action
    return None


def _stack(rig: Object, source: Assignment, layer: Assignment) -> None:
    """Push the clip down, for strips cannot lie over an active action."""
    Assignment().apply(rig)
    if source.slot:
        strip = _add_strip(rig, source)
        strip.blend_type, strip.extrapolation = source.blend_type, source.extrapolation
        if source.influence < 1:
            strip.use_animated_influence, strip.influence = True, source.influence
            for point in strip.fcurves.find("influence").keyframe_points:
                point.co.y = source.influence
    _add_strip(rig, layer).blend_type = "COMBINE"


def _add_strip(rig: Object, assignment: Assignment) -> NlaStrip:
    tracks, action = rig.animation_data_create().nla_tracks, assignment.action
    track = tracks.new(prev=tracks[-1] if tracks else None)
    track.name = action.name
    strip = track.strips.new(action.name, int(action.frame_range[0]), action)
    strip.action_slot, strip.frame_start_ui = assignment.slot, action.frame_range[0]
    return strip


def _layer_tracks(rig: Object, layer: Action) -> list[NlaTrack]:
    """The layer's track, and below it the one that its clip was pushed down to."""
    tracks = list(rig.animation_data.nla_tracks)
    held = [[strip.action for strip in track.strips] for track in tracks]
    if [layer] not in held:
        return []
    top = held.index([layer])
    return tracks[top - (top > 0 and held[top - 1] == [layer.supple_untangled.earlier.action]) : top + 1]
