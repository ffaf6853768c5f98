"""The contacts that a result lists. The user may edit them, and the next Retarget then holds those."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple

from bpy.types import Action

from supple.rig.clip import Contact

from .released import GROUND
from .stack import shifted


def stored_contacts(action: Action) -> list[Contact]:
    """Counted from the clip's first frame."""
    record = action.supple_retargeted
    contacts = [
        Contact(row.part, row.first, row.last, *(() if row.on == GROUND else (row.on, row.partner)))
        for row in record.contacts
    ]
    return shifted(contacts, -record.first_frame)


def edited_contacts(action: Action | None) -> list[Contact] | None:
    """None unless the user has changed them."""
    if not action or _describe(stored_contacts(action)) == action.supple_retargeted.found_contacts:
        return None
    return stored_contacts(action)


def store_contacts(action: Action, contacts: Sequence[Contact], first_frame: int, cut: str = "") -> None:
    """`cut` tells which frames of the source they are about."""
    record = action.supple_retargeted
    if edited_contacts(action) is None:
        record.found_contacts, record.found_cut = _describe(contacts), cut
    record.first_frame = first_frame
    record.contacts.clear()
    for contact in shifted(contacts, first_frame):
        row = record.contacts.add()
        row.part, row.first, row.last = contact.part, contact.first, contact.last
        row.on, row.partner = contact.on or GROUND, contact.partner


def forget_contact_edits(action: Action) -> None:
    action.supple_retargeted.contacts.clear()
    action.supple_retargeted.found_contacts = ""


def listed_frames(stretches: Sequence[tuple[int, int]], most: int = 6) -> str:
    words = [f"{first}-{last}" if last > first else str(first) for first, last in stretches]
    return ", ".join(words[:most]) + f", and {len(words) - most} more" * (len(words) > most)


def missed_note(touches: Sequence[Contact]) -> list[str]:
    """None if there is no such touch. They are on the scene's frames."""
    frames = defaultdict[str, list[tuple[int, int]]](list)
    for touch in touches:
        place = f"{touch.on} of {touch.partner!r}" if touch.partner else touch.on
        frames[f"{touch.part} on {place}"].append((touch.first, touch.last))
    listed = "; ".join(f"{what} at {listed_frames(when)}" for what, when in frames.items())
    return [f"Touches that could not be kept: {listed}"] * bool(touches)


def _describe(contacts: Sequence[Contact]) -> str:
    return " ".join(":".join(str(value) for value in astuple(contact) if value != "") for contact in contacts)
