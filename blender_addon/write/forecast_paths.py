"""The curve that shows a forecast."""

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats

_SUBJECT = "supple_forecast"  # on the curve: the object, or the name of the footage


def path_of(subject: Object | str) -> Object | None:
    return next((obj for obj in bpy.context.scene.objects if obj.get(_SUBJECT) == subject), None)


def draw_paths(subject: Object | str, name: str, paths: Floats) -> Object:
    """(T, parts, 3) in the world, in place of the earlier ones. It is not rendered."""
    remove_paths(subject)
    curve = bpy.data.curves.new(f"{name}.forecast", "CURVE")
    curve.dimensions = "3D"
    for path in paths.swapaxes(0, 1):
        points = curve.splines.new("POLY").points
        points.add(len(path) - 1)
        points.foreach_set("co", np.column_stack([path, np.ones(len(path))]).ravel().tolist())
    obj = bpy.data.objects.new(curve.name, curve)
    obj[_SUBJECT], obj.hide_render, obj.show_in_front = subject, True, True
    bpy.context.scene.collection.objects.link(obj)
    return obj


def remove_paths(subject: Object | str) -> None:
    if obj := path_of(subject):
        bpy.data.batch_remove([obj, *([obj.data] if obj.data.users == 1 else [])])
