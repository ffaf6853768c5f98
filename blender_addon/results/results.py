"""What the actions that Supple makes have in common: a format version, and a stamp that shows a user's edits."""

import bpy
from bpy.types import Action, Object

from supple.core.errors import SuppleError

from ..blender.actions import curves_of, rig_slot
from ..blender.curves import fingerprint


def check_version(action: Action, version: int, newest: int) -> None:
    if version > newest:
        raise SuppleError(f"{action.name!r} was made by a newer Supple: update the add-on to change it")


def is_made_for(rig: Object, action: Action, target: str) -> bool:
    """`target` is the name that the rig had then. If nothing has that name now, any rig that it fits will do."""
    return not action.library and (
        target == rig.name or (target not in bpy.data.objects and bool(rig_slot(action, rig)))
    )


def stamp(action: Action) -> str:
    return fingerprint(curve for slot in action.slots for curve in curves_of(action, slot))


def discard(action: Action, record: str, replacement: Action | None = None) -> bool:
    """Delete a result, whose property `record` holds its stamp. One that is edited or in use becomes the user's own."""
    is_untouched = getattr(action, record).stamp == stamp(action)
    if is_untouched and replacement:
        action.user_remap(replacement)  # strips and bakes that were made from it go on with the new one
        action.use_fake_user, replacement.use_fake_user = False, True
    if is_untouched and action.users <= action.use_fake_user:
        bpy.data.actions.remove(action)
        return True
    action.property_unset(record)
    return False
