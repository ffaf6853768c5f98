"""A retargeted action: what it remembers, putting it into the scene, and taking it out again."""

import bpy
from bpy.props import CollectionProperty, EnumProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import Action, Object

from supple.rig.clip import CONTACT_PARTS, Contact

from ..blender.actions import Assignment, drop_empty_animation, keep_from_purge
from ..write.posing import read_pose, write_pose
from .bake_records import SuppleAssignment, own_assignment
from .clips import follow_rig
from .results import check_version, discard, is_made_for, stamp

FORMAT_VERSION = 1
_POSE = "pose"


class SuppleContact(bpy.types.PropertyGroup):
    part: EnumProperty(
        name="Part", description="What is planted", items=[(part, part.title(), "") for part in CONTACT_PARTS]
    )
    first: IntProperty(name="First", description="First frame on which it is planted")
    last: IntProperty(name="Last", description="Last frame on which it is planted")


class SuppleRetargeted(bpy.types.PropertyGroup):
    version: IntProperty(description="Format version; 0 on an action that Retarget did not make")
    clip: StringProperty(description="The source and its clip")
    target: StringProperty(description="The armature that it was made for")
    first_frame: IntProperty()
    earlier: PointerProperty(type=SuppleAssignment)
    stamp: StringProperty(description="Fingerprint of the curves as they were written")
    contacts: CollectionProperty(type=SuppleContact)
    active_contact: IntProperty(name="Contact", description="The selected contact")
    found_contacts: StringProperty(description="The contacts as they were found, to tell whether they were edited")


def playing_result(rig: Object) -> Action | None:
    action = Assignment.of(rig).action
    return action if action and action.supple_retargeted.version else None


def earlier_result(rig: Object, clip: str) -> Action | None:
    def is_match(action: Action) -> bool:
        record = action.supple_retargeted
        return bool(record.version and record.clip == clip and not action.library)

    playing = playing_result(rig)
    others = (
        action
        for action in bpy.data.actions
        if is_match(action) and is_made_for(rig, action, action.supple_retargeted.target)
    )
    return playing if playing and is_match(playing) else next(others, None)


def stored_contacts(action: Action) -> list[Contact]:
    record = action.supple_retargeted
    check_version(action, record.version, FORMAT_VERSION)
    return [Contact(row.part, row.first - record.first_frame, row.last - record.first_frame) for row in record.contacts]


def edited_contacts(action: Action | None) -> list[Contact] | None:
    """None unless the user has changed them."""
    if not action or _describe(stored_contacts(action)) == action.supple_retargeted.found_contacts:
        return None
    return stored_contacts(action)


def forget_contact_edits(action: Action) -> None:
    record = action.supple_retargeted
    record.contacts.clear()
    record.found_contacts = _describe([])


def put_result(
    rig: Object, result: Assignment, name: str, clip: str, first_frame: int, contacts: list[Contact]
) -> None:
    """Play a new action, in place of the earlier result for the same clip."""
    action, old = result.action, earlier_result(rig, clip)
    record, before = action.supple_retargeted, Assignment.of(rig)
    record.version, record.clip, record.target, record.first_frame = FORMAT_VERSION, clip, rig.name, first_frame
    record.stamp = stamp(action)
    record.found_contacts = (
        old.supple_retargeted.found_contacts if edited_contacts(old) is not None else _describe(contacts)
    )
    for contact in contacts:
        row = record.contacts.add()
        row.part, row.first, row.last = contact.part, contact.first + first_frame, contact.last + first_frame

    # Remove goes back to before the first of a series of results.
    under_jiggle = own_assignment(rig).action
    previous = under_jiggle.supple_retargeted if under_jiggle and under_jiggle.supple_retargeted.version else None
    record.earlier.store(previous.earlier.load() if previous else before)
    record[_POSE] = previous[_POSE].to_dict() if previous else read_pose(rig)
    action.use_fake_user = True
    result.apply(rig)
    follow_rig(rig, before.action)
    keep_from_purge(before.action)
    if old and discard(old, "supple_retargeted", replacement=action):
        action.name = name


def remove_result(rig: Object, action: Action) -> bool:
    """Give back what played before. Returns whether the action is gone; one that the user has worked on stays."""
    record = action.supple_retargeted
    check_version(action, record.version, FORMAT_VERSION)
    record.earlier.load().apply(rig)
    write_pose(rig, record[_POSE].to_dict())
    follow_rig(rig, action)
    drop_empty_animation(rig)
    return discard(action, "supple_retargeted")


def _describe(contacts: list[Contact]) -> str:
    return " ".join(f"{contact.part}:{contact.first}:{contact.last}" for contact in contacts)
