"""What a bake remembers, on its action: where it came from, and how to put everything back.

A bake belongs to the rig and meshes that play it or keep it on a muted NLA track. Its own curves are those in the
group "Jiggle", and Supple's shape keys are the ones that those curves drive.
"""

from dataclasses import fields

import bpy
from bpy.props import BoolProperty, CollectionProperty, FloatProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import ID, Action, ActionSlot, FCurve, Object

from supple.core.errors import SuppleError

from ..blender.actions import Assignment, curves_of, playing_strips, resolves, stashed
from ..blender.curves import editable_values, fingerprint
from ..blender.objects import all_meshes, sharing_rig
from ..blender.sampling import scene_fps
from .results import check_version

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

    def store(self, assignment: Assignment) -> None:
        for field in fields(Assignment):
            setattr(self, field.name, getattr(assignment, field.name))

    def load(self) -> Assignment:
        return Assignment(**{field.name: getattr(self, field.name) for field in fields(Assignment)})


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
        check_version(bake, bake.supple_bake.version, FORMAT_VERSION)
        if bake.library:
            raise SuppleError(f"{bake.name!r} is linked from another file: change the character's jiggle in that file")


def animation_owners(rig: Object) -> list[ID]:
    """The rig, and the shape keys of its meshes."""
    return [rig, *dict.fromkeys(filter(None, (obj.data.shape_keys for obj in owned_meshes(rig))))]


def owned_meshes(rig: Object) -> list[Object]:
    """Those whose keys may be changed: not a linked mesh, nor a disabled one that another character still shows."""
    meshes = (obj for obj in all_meshes(rig) if not obj.data.library)
    return [obj for obj in meshes if not (obj.hide_viewport and obj.hide_render and sharing_rig(obj, rig))]


def are_copies(first: Action | None, second: Action | None) -> bool:
    """Whether two actions are one bake. Duplicating an object copies its actions, some of them more than once."""

    def origin(bake: Action) -> tuple[object, ...]:
        record = bake.supple_bake
        return record.source_stamp, record.copy_stamp, record.error, record.earlier[0].action

    if not (is_bake(first) and is_bake(second)):
        return False
    return first == second or (origin(first) == origin(second) and copy_stamp(first) == copy_stamp(second))


def slot_in(bake: Action, owner: ID) -> ActionSlot | None:
    for _, strip in stashed(owner):
        if strip.action == bake:
            return strip.action_slot
    playing = Assignment.of(owner)
    return playing.slot if playing.action == bake else None


def remember(bake: Action, slot: ActionSlot, earlier: Assignment) -> None:
    entry = bake.supple_bake.earlier.add()
    entry.owner_slot = slot.handle
    entry.store(earlier)


def earlier_assignment(bake: Action, owner: ID) -> Assignment:
    slot = slot_in(bake, owner)
    for entry in bake.supple_bake.earlier if slot else ():
        if entry.owner_slot == slot.handle:
            return entry.load()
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
    """Whether the user has keyed or moved anything in the bake's copy of their clip, or deleted the original."""
    record = bake.supple_bake
    is_sole_copy = any(entry.slot_handle and not entry.action for entry in record.earlier)
    return record.holds_edits or is_sole_copy or record.copy_stamp != copy_stamp(bake)


def follow_renames(rig: Object, bake: Action) -> None:
    """Blender renames the curves of a bone or key only in actions that are in use, so not in the clip under a bake."""
    record, renamed, is_same = bake.supple_bake, False, True
    if record.copy_stamp == copy_stamp(bake):
        return
    was_fresh = record.source_stamp == source_stamp(bake, rig)
    for owner in animation_owners(rig):
        earlier = earlier_assignment(bake, owner)
        copies = [curve for curve in curves_of(bake, slot_in(bake, owner)) if not is_jiggle_curve(curve)]
        renamed |= _rename_curves(owner, earlier, copies)
        is_same &= fingerprint(copies) == fingerprint(earlier.curves)
    if renamed and is_same:  # a new name is no edit
        record.copy_stamp = copy_stamp(bake)
        if was_fresh:
            record.source_stamp = source_stamp(bake, rig)


def _rename_curves(owner: ID, clip: Assignment, copies: list[FCurve]) -> bool:
    """Give a clip's dead curves the paths of their living copies. Returns whether there were any."""
    if not clip.action or clip.action.library or len(copies) != len(clip.curves):
        return False
    if any(other != owner and _plays(other, clip) for other in (*bpy.data.objects, *bpy.data.shape_keys)):
        return False  # that one still goes by the old names
    pairs = [
        (curve, copy)
        for curve, copy in zip(clip.curves, copies, strict=True)
        if _channel(curve) == _channel(copy)
        and resolves(owner, copy.data_path)
        and not resolves(owner, curve.data_path)
    ]
    for curve, copy in pairs:
        curve.data_path = copy.data_path
        if curve.group and copy.group:
            curve.group.name = copy.group.name
    return bool(pairs)


def _plays(owner: ID, assignment: Assignment) -> bool:
    own = own_assignment(owner)
    return (own.action, own.slot_handle) == (assignment.action, assignment.slot_handle)


def _channel(curve: FCurve) -> tuple[str, int]:
    return curve.data_path.rpartition('"]')[2], curve.array_index


def is_stale(bake: Action, rig: Object) -> bool:
    record = bake.supple_bake
    return record.copy_stamp != copy_stamp(bake) or record.source_stamp != source_stamp(bake, rig)
