"""Handle weights as point attributes, and a colour attribute that shows one of them."""

import re

import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats

from ..blender.shapes import read_attribute, remove_attributes, write_attribute

VIEW = "supple_handle_view"
_EARLIER_COLOURS = "supple_earlier_colours"
_NEGATIVE, _ZERO, _POSITIVE = (0.02, 0.12, 0.8, 1.0), (0.8, 0.8, 0.8, 1.0), (0.85, 0.05, 0.02, 1.0)


def handle_names(obj: Object) -> list[str]:
    return sorted(name for name in obj.data.attributes.keys() if re.fullmatch(r"supple_handle_\d\d", name))  # noqa: SIM118


def write_handles(obj: Object, weights: Floats) -> None:
    remove_attributes(obj, handle_names(obj))
    for index, column in enumerate(weights.T):
        write_attribute(obj, f"supple_handle_{index:02}", column)


def remove_handles(obj: Object) -> None:
    hide_handle(obj)
    remove_attributes(obj, handle_names(obj))


def show_handle(obj: Object, index: int) -> None:
    """Red where its weight is positive, and blue where it is negative."""
    names, colours = handle_names(obj), obj.data.color_attributes
    weights = read_attribute(obj, names[min(index, len(names) - 1)])
    levels = weights / max(float(np.quantile(np.abs(weights), 0.99)), 1e-9)
    ramp = np.column_stack(
        [np.interp(levels, (-1, 0, 1), ends) for ends in zip(_NEGATIVE, _ZERO, _POSITIVE, strict=True)]
    )
    if VIEW not in colours:
        obj.data[_EARLIER_COLOURS] = obj.data.attributes.active_color_name or ""
    write_attribute(obj, VIEW, ramp)
    obj.data.attributes.active_color_name = VIEW


def hide_handle(obj: Object) -> None:
    remove_attributes(obj, [VIEW])
    if earlier := obj.data.pop(_EARLIER_COLOURS, ""):
        obj.data.attributes.active_color_name = earlier
