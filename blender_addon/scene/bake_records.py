"""What a bake remembers, on its action: where it came from, and how to put everything back.

A bake belongs to the rig and meshes that play it or keep it on a muted NLA track. Its own curves are those in the
group "Jiggle", and Supple's shape keys are the ones that those curves drive.
"""

from dataclasses import fields

import bpy
from bpy.props import BoolProperty, CollectionProperty, FloatProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import ID, Action, ActionSlot, FCurve, Object

from supple.errors import SuppleError

from .actions import Assignment, curves_of, playing_strips, stashed
from .curves import editable_values, fingerprint
from .objects import all_meshes
from .sampling import scene_fps

FORMAT_VERSION = 1
JIGGLE_GROUP = "Jiggle"


class SuppleAssignment(bpy.types.PropertyGroup):
    """What the owner of one of the bake's slots played before. The other fields are those of `Assignment`."""

    owner_slot: IntProperty()
    action: PointerProperty(type=Action)  # which also keeps that action from being purged
    slot_handle: IntProperty()
    blend_type: StringProperty()
    extrapolation: StringProperty()
    influence: FloatProperty()
    solo_track: StringProperty()


class SuppleBake(bpy.types.PropertyGroup):
    version: IntProperty(description="Format version; 0 on an action that is no bake")
    earlier: CollectionProperty(type=SuppleAssignment)
    amount: FloatProperty(description="The Amount that the curves hold now")
    unit_values: BoolProperty(description="Values stay within 0 to 1")
    error: FloatProperty(description="Share of the jiggle that the shape keys leave out")
    source_stamp: StringProperty(description="Fingerprint of what was playing")
    copy_stamp: StringProperty(description="Fingerprint of the curves that were copied into the bake")
    holds_edits: BoolProperty(description="The copied curves were edited, so they are the only record of that work")


def is_bake(action: Action | None) -> bool:
    return bool(action and action.supple_bake.version)


def bakes_of(rig: Object) -> list[Action]:
    actions = [strip.action for _, strip in stashed(rig)] + [Assignment.of(rig).action]
    return [action for action in dict.fromkeys(actions) if is_bake(action)]


def playing_bake(rig: Object) -> Action | None:
    action = Assignment.of(rig).action
    return action if is_bake(action) else None


def check_readable(rig: Object) -> None:
    for bake in bakes_of(rig):
        if bake.supple_bake.version > FORMAT_VERSION:
            raise SuppleError(f"{bake.name!r} was baked by a newer Supple: update the add-on to change it")
        if bake.library:
            raise SuppleError(f"{bake.name!r} is linked from another file: change the character's jiggle in that file")


def animation_owners(rig: Object) -> list[ID]:
    """The rig, and the shape keys of its meshes."""
    keys = (obj.data.shape_keys for obj in all_meshes(rig) if not obj.data.library)
    return [rig, *dict.fromkeys(filter(None, keys))]


def slot_in(bake: Action, owner: ID) -> ActionSlot | None:
    for _, strip in stashed(owner):
        if strip.action == bake:
            return strip.action_slot
    playing = Assignment.of(owner)
    return playing.slot if playing.action == bake else None


def remember(bake: Action, slot: ActionSlot, earlier: Assignment) -> None:
    entry = bake.supple_bake.earlier.add()
    entry.owner_slot = slot.handle
    for field in fields(Assignment):
        setattr(entry, field.name, getattr(earlier, field.name))


def earlier_assignment(bake: Action, owner: ID) -> Assignment:
    slot = slot_in(bake, owner)
    for entry in bake.supple_bake.earlier if slot else ():
        if entry.owner_slot == slot.handle:
            return Assignment(**{field.name: getattr(entry, field.name) for field in fields(Assignment)})
    return Assignment()


def own_assignment(owner: ID) -> Assignment:
    """What the owner plays, or played before a bake took over."""
    playing = Assignment.of(owner)
    return earlier_assignment(playing.action, owner) if is_bake(playing.action) else playing


def is_jiggle_curve(curve: FCurve) -> bool:
    return bool(curve.group and curve.group.name == JIGGLE_GROUP and curve.data_path.startswith("key_blocks"))


def source_stamp(bake: Action, rig: Object) -> str:
    stamps = [f"{scene_fps():.3f}"]
    for owner in animation_owners(rig):
        strips = playing_strips(owner) if slot_in(bake, owner) else []
        curves = earlier_assignment(bake, owner).curves
        curves += [curve for strip in strips for curve in (*strip.fcurves, *curves_of(strip.action, strip.action_slot))]
        if curves:
            timing = [{**editable_values(strip), "influence": 0} for strip in strips]  # influence follows the frame
            stamps.append(fingerprint(curves, repr(timing)))
    return " ".join(sorted(stamps))


def copy_stamp(bake: Action) -> str:
    return fingerprint(curve for slot in bake.slots for curve in curves_of(bake, slot) if not is_jiggle_curve(curve))


def was_edited(bake: Action) -> bool:
    """Whether the user has keyed or moved anything in the bake's copy of their clip."""
    return bake.supple_bake.holds_edits or bake.supple_bake.copy_stamp != copy_stamp(bake)


def is_stale(bake: Action, rig: Object) -> bool:
    record = bake.supple_bake
    return record.copy_stamp != copy_stamp(bake) or record.source_stamp != source_stamp(bake, rig)
