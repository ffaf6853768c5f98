"""A catch: the clip that it was made from, putting it into the scene, and taking it out."""

import bpy
from bpy.props import IntProperty, PointerProperty, StringProperty
from bpy.types import Action, Object

from ..blender.actions import Assignment, drop_empty_animation, keep_from_purge
from ..write.posing import read_pose
from .bake_records import SuppleAssignment
from .bake_source import source_assignment
from .clips import follow_rig, release_pose
from .results import check_version, discard, stamp
from .takeovers import Maker, give_back
from .untangled import ClipFix, fixed_action
from .versions import unfixed

FORMAT_VERSION = 1
_RECORD = "supple_caught"


class SuppleCaught(bpy.types.PropertyGroup):
    version: IntProperty(description="Format version; 0 on an action that Catch did not make")
    met: PointerProperty(type=Object, description="What the hand meets; empty if that is in footage")
    held: PointerProperty(type=Object, description="What it catches or drops")
    earlier: PointerProperty(type=SuppleAssignment, description="What the armature played before")
    stamp: StringProperty(description="Fingerprint of the curves as they were written")


def playing_catch(rig: Object) -> Action | None:
    """Even if it has since been untangled or given jiggle."""
    action = unfixed(source_assignment(rig, rig).action)
    return action if action and action.supple_caught.version else None


def replaced_catch(rig: Object, met: Object | None) -> Action | None:
    """The playing one, if it meets the same object. A catch of another object goes on top of it."""
    if action := playing_catch(rig):
        check_version(action, action.supple_caught.version, FORMAT_VERSION)
    return action if action and action.supple_caught.met == met else None


def play_uncaught(rig: Object, catch: Action | None) -> None:
    """Let a rig, or a copy of it, play what a new catch starts from."""
    source_assignment(rig, rig).apply(rig)
    if catch:
        release_pose(rig, Assignment.of(rig).action)
        catch.supple_caught.earlier.load().apply(rig)
        release_pose(rig, catch)


def put_catch(rig: Object, fix: ClipFix, met: Object | None, held: Object | None, notes: list[str]) -> Action:
    """Play a new action, in place of the earlier one for the same object."""
    shown, replaced = Assignment.of(rig).action, replaced_catch(rig, met)
    play_uncaught(rig, replaced)
    follow_rig(rig, shown)
    source, result = Assignment.of(rig), fixed_action(rig, fix)
    action, record = result.action, result.action.supple_caught
    record.version, record.met, record.held, record.stamp = FORMAT_VERSION, met, held, stamp(action)
    record.earlier.store(source)
    record["pose"], action.use_fake_user = read_pose(rig), True
    result.apply(rig)
    follow_rig(rig, source.action)
    keep_from_purge(shown)
    if replaced:
        notes += _let_go(rig, replaced)
        discard(replaced, _RECORD, action)
    action.name = f"{source.action.name if source.action else rig.name}.catch"
    return action


def remove_catch(rig: Object, action: Action) -> bool:
    """Give back what played before. Returns whether the action is gone; one that the user has worked on stays."""
    check_version(action, action.supple_caught.version, FORMAT_VERSION)
    shown = Assignment.of(rig).action
    play_uncaught(rig, action)
    follow_rig(rig, shown)
    drop_empty_animation(rig)
    _let_go(rig, action)
    return discard(action, _RECORD)


def _let_go(rig: Object, action: Action) -> list[str]:
    record = action.supple_caught
    return give_back(record.held, Maker(rig, record.met)) if record.held else []


def held_object(rig: Object) -> Object | None:
    """What is keyed to the hand of the catch that the rig plays."""
    return action.supple_caught.held if (action := playing_catch(rig)) else None
