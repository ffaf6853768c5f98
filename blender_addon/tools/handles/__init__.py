"""Compute Handles: neural skinning on the selected objects."""

from bpy.props import PointerProperty
from bpy.types import Object

from ...blender.properties import STORED
from ...results.registry import Feature
from . import operators, panel
from .settings import SuppleHandleSettings

FEATURE = Feature(
    classes=(SuppleHandleSettings, *operators.CLASSES, *panel.CLASSES),
    properties=[(Object, "supple_handles", PointerProperty(type=SuppleHandleSettings, **STORED))],
)
