"""The contacts that a result lists. The user may edit them, and the next Retarget then holds those."""

from collections.abc import Sequence

from bpy.types import Action

from supple.rig.clip import Contact

from .stack import shifted


def stored_contacts(action: Action) -> list[Contact]:
    """Counted from the clip's first frame."""
    record = action.supple_retargeted
    return shifted([Contact(row.part, row.first, row.last) for row in record.contacts], -record.first_frame)


def edited_contacts(action: Action | None) -> list[Contact] | None:
    """None unless the user has changed them."""
    if not action or _describe(stored_contacts(action)) == action.supple_retargeted.found_contacts:
        return None
    return stored_contacts(action)


def store_contacts(action: Action, contacts: Sequence[Contact], first_frame: int) -> None:
    record = action.supple_retargeted
    if edited_contacts(action) is None:
        record.found_contacts = _describe(contacts)
    record.first_frame = first_frame
    record.contacts.clear()
    for contact in shifted(contacts, first_frame):
        row = record.contacts.add()
        row.part, row.first, row.last = contact.part, contact.first, contact.last


def forget_contact_edits(action: Action) -> None:
    action.supple_retargeted.contacts.clear()
    action.supple_retargeted.found_contacts = ""


def _describe(contacts: Sequence[Contact]) -> str:
    return " ".join(f"{contact.part}:{contact.first}:{contact.last}" for contact in contacts)
