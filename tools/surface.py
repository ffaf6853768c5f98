"""The public surface, a fact to a line. `python -m tools.surface` adds the new ones to the list; none may ever go."""

import inspect
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import bpy

import supple
import supple_addon
from supple_addon.blender.preferences import CLASSES as PREFERENCE_CLASSES

from .reference import command_parsers

LIST = Path(__file__).parents[1] / "tests" / "blender" / "stored" / "surface.txt"


def _signature(name: str, function: Any) -> Iterator[str]:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    yield f"{name} needs ({', '.join(each.name for each in parameters if each.default is each.empty)})"
    for position, each in enumerate(parameters):
        if each.default is not each.empty:
            yield f"{name} takes {each.name}" + f" at {position}" * (each.kind != each.KEYWORD_ONLY)


def _python() -> Iterator[str]:
    for name in supple.__all__:
        thing = getattr(supple, name)
        yield from [f"supple.{name}"] if thing is supple.SuppleError else _signature(f"supple.{name}", thing)
        if is_dataclass(thing):
            yield from (f"supple.{name}.{each.name}" for each in fields(thing))


def _properties(name: str, entries: Any, *, are_stored: bool) -> Iterator[str]:
    for entry in entries:
        if entry.identifier not in {"rna_type", "name", "bl_idname"} and not entry.is_hidden:
            yield f"{(path := f'{name}.{entry.identifier}')} is {entry.type}"
            for item in getattr(entry, "enum_items", ()):
                yield f"{path} can be {item.identifier}" + f", stored as {item.value}" * are_stored
            if (inner := getattr(entry, "fixed_type", None)) and inner.identifier.startswith("Supple"):
                yield from _properties(path, inner.properties, are_stored=True)


def _blender() -> Iterator[str]:
    for name in dir(bpy.ops.supple):
        yield f"bpy.ops.supple.{name}"
        entries = getattr(bpy.ops.supple, name).get_rna_type().properties
        yield from _properties(f"bpy.ops.supple.{name}", entries, are_stored=False)
    for owner in ("Action", "Object", "PoseBone", "Scene", "WindowManager"):
        ours = (entry for entry in getattr(bpy.types, owner).bl_rna.properties if entry.identifier.startswith("supple"))
        yield from _properties(owner, ours, are_stored=True)
    for cls in (cls for cls in PREFERENCE_CLASSES if issubclass(cls, bpy.types.AddonPreferences)):
        yield from _properties("Preferences", cls.bl_rna.properties, are_stored=True)


def _commands() -> Iterator[str]:
    for name, parser in command_parsers().items():
        for action in parser._actions:
            yield from (f"supple {name} {word}" for word in action.option_strings or [str(action.metavar)])


def surface() -> set[str]:
    return {*_python(), *_blender(), *_commands()}


def listed() -> set[str]:
    return set(LIST.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    supple_addon.register()
    LIST.write_text("".join(f"{line}\n" for line in sorted(listed() | surface())), encoding="utf-8")
    os._exit(0)  # the bpy module can hang while it shuts down
