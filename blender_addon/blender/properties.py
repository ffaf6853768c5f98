"""Blender properties for the backend's settings, and the way back."""

from collections.abc import Callable
from typing import Any, TypeVar

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, StringProperty

from supple.core.settings import Setting, Settings

FRAME_BOUNDS = (-1_000_000, 1_000_000)
RANGE_SETTINGS = ("use_range", "frame_start", "frame_end")
STORED: dict[str, Any] = {"override": {"LIBRARY_OVERRIDABLE"}, "options": set()}  # saved on overrides; not animated

ToolSettings = TypeVar("ToolSettings", bound=Settings)


def declare(settings: type[Settings], **updates: Callable[..., None]) -> dict[str, Any]:
    """The annotations of a PropertyGroup that holds these settings. `updates` are callbacks, by setting."""
    return {name: _to_property(declared, updates.get(name)) for name, declared in settings.declared().items()}


def read_settings(settings: type[ToolSettings], group: bpy.types.PropertyGroup) -> ToolSettings:
    return settings(**{name: getattr(group, name) for name in settings.declared()})


def write_settings(settings: Settings, group: bpy.types.PropertyGroup) -> None:
    for name in settings.declared():
        if getattr(group, name) != getattr(settings, name):
            setattr(group, name, getattr(settings, name))


def _to_property(declared: Setting, update: Callable[..., None] | None) -> Any:
    options: dict[str, Any] = {
        "name": declared.label,
        "description": declared.description,
        "default": declared.default,
        "options": set(),  # not animatable
        "override": {"LIBRARY_OVERRIDABLE"},
    }
    if update:
        options["update"] = update
    if declared.choices:
        return EnumProperty(items=[(name, *text) for name, text in declared.choices.items()], **options)
    if declared.bounds:
        options["min"], options["max"] = declared.bounds
    kinds: dict[type, Any] = {bool: BoolProperty, int: IntProperty, float: FloatProperty, str: StringProperty}
    return kinds[type(declared.default)](**options)
