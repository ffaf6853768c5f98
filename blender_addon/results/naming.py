"""What a result is called."""

import bpy
from bpy.types import Action, Object

from supple.core.errors import SuppleError

from ..blender.actions import (
    stashed,
    unnumbered,
)
from .marks import (
    is_claimed,
    label,
)
from .ownership import (
    animation_owners,
)
from .registry import TOOLS
from .stack import Stack

_SEVERAL = "polished"  # the suffix for more than one tool
_LONGEST_NAME = 63  # bytes, in Blender 4.5


def name_result(obj: Object, result: Action, name: str) -> None:
    """It stays Supple's to replace, unlike one that is renamed by hand."""
    record, was_claimed = result.supple_stack, is_claimed(result)
    check_name(name, result)
    record.clip_name, record.is_named = name, True
    rename(obj, result, name)
    record.label = record.label if was_claimed else label(result)


def check_name(name: str, result: Action | None = None) -> None:
    if not name.strip() or len(name.encode(errors="replace")) > _LONGEST_NAME:
        raise SuppleError(f"A clip cannot be called {name!r}: give a name of 1 to {_LONGEST_NAME} bytes")
    if bpy.data.actions.get(name) not in (None, result):
        raise SuppleError(f"There is an action {name!r} already: choose another name")


def name_after_stages(obj: Object, result: Action, stack: Stack) -> None:
    suffixes = {TOOLS[stage.tool].suffix for stage in stack.stages if stage.is_output} - {""}
    if stack.is_named:
        name = stack.name
    elif stack.origin:
        name = stack.name if bpy.data.actions.get(stack.name) in (None, result) else f"{stack.name}.{obj.name}"
    else:
        name = f"{stack.name}.{suffixes.pop() if len(suffixes) == 1 else _SEVERAL}"
    rename(obj, result, name)


def rename(obj: Object, result: Action, name: str) -> None:
    """And its tracks, by whose names exporters may go."""
    if name not in (result.name, unnumbered(result.name)) or name not in bpy.data.actions:
        result.name = name
    for owner in animation_owners(obj):
        for track, strip in stashed(owner):
            if strip.action == result:
                track.name = strip.name = result.name
