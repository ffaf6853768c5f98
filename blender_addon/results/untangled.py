"""An untangled clip: what it was made from, putting it into the scene as an action or a layer, and taking it out."""

from dataclasses import dataclass

import bpy
from bpy.props import BoolProperty, FloatVectorProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import Action, Object

from supple.core.arrays import Floats

from ..blender.actions import Assignment, channelbag, drop_empty_animation, keep_from_purge, playing_strips
from ..write.overwriting import overwrite, write_layer
from ..write.posing import BoneKeys, read_pose
from .bake_records import SuppleAssignment
from .bake_source import Flattened, source_assignment
from .clips import follow_rig, release_pose
from .layers import is_as_stacked, layer_tracks, stack_layer
from .results import check_version, discard, is_made_for, stamp

FORMAT_VERSION = 1
_RECORD = "supple_untangled"
EVERY_FRAME = (-1e9, 1e9)
_OTHER_RECORDS = ("supple_bake", "supple_retargeted", "supple_caught", _RECORD)


class SuppleUntangled(bpy.types.PropertyGroup):
    version: IntProperty(description="Format version; 0 on an action that Untangle did not make")
    target: StringProperty(description="The armature that it was made for")
    earlier: PointerProperty(type=SuppleAssignment)
    is_layer: BoolProperty(description="It adds to the strips below it, the last of which holds the earlier action")
    covered: FloatVectorProperty(size=2, description="The first and last frame that were fixed")
    stamp: StringProperty(description="Fingerprint of the curves as they were written")


@dataclass(frozen=True)
class ClipFix:
    frames: Floats
    keys: BoneKeys
    flattened: Flattened | None  # the clip, if it comes through the NLA
    covered: tuple[float, float] = EVERY_FRAME


def playing_fix(rig: Object) -> Action | None:
    """The untangled action or layer that the rig plays, even under a jiggle bake."""
    action = source_assignment(rig, rig).action
    candidates = [action] if action else [strip.action for strip in playing_strips(rig)][::-1]
    return next((action for action in candidates if action.supple_untangled.version), None)


def replaced_fix(rig: Object, covered: tuple[float, float]) -> Action | None:
    """The playing one. But if the user has worked on it, or it reaches beyond these frames, it is fixed in turn."""
    if not (action := playing_fix(rig)):
        return None
    record = action.supple_untangled
    check_version(action, record.version, FORMAT_VERSION)
    is_untouched = record.stamp == stamp(action) and (not record.is_layer or is_as_stacked(rig, action))
    is_within = covered[0] <= record.covered[0] and record.covered[1] <= covered[1]
    return action if is_untouched and is_within and is_made_for(rig, action, record.target) else None


def play_unfixed(rig: Object, fix: Action | None) -> None:
    """Let a rig, or a copy of it, play what a new fix starts from: no jiggle, and not the fix that it replaces."""
    source_assignment(rig, rig).apply(rig)
    if not fix:
        return
    record = fix.supple_untangled
    if record.is_layer:
        for track in layer_tracks(rig, fix):
            rig.animation_data.nla_tracks.remove(track)
    record.earlier.load().apply(rig)
    release_pose(rig, fix)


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


def put_fix(rig: Object, fix: ClipFix, replaced: Action | None, *, as_layer: bool) -> Action:
    """Play a new action or layer, in place of the earlier one for the same clip."""
    shown = Assignment.of(rig).action
    play_unfixed(rig, replaced)
    follow_rig(rig, shown)
    source = Assignment.of(rig)
    name = f"{source.action.name if source.action else rig.name}.{'layer' if as_layer else 'untangled'}"
    earlier = fix_of(rig, source.action)
    old = replaced or (earlier if earlier and earlier.name.startswith(name[:50]) else None)  # unless it was renamed
    if as_layer:
        clip = fixed_action(rig, ClipFix(fix.frames, BoneKeys.none(fix.frames), fix.flattened))
        result = write_layer(rig, name, clip, fix.keys, fix.frames)
        bpy.data.actions.remove(clip.action)
    else:
        result = fixed_action(rig, fix)
    action, record = result.action, result.action.supple_untangled
    record.version, record.target, record.is_layer, record.stamp = FORMAT_VERSION, rig.name, as_layer, stamp(action)
    record.earlier.store(source)
    record.covered = fix.covered
    record["pose"], action.use_fake_user = read_pose(rig), True
    if as_layer:
        stack_layer(rig, source, result)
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
