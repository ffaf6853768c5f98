"""Reading, writing and copying F-curves in bulk."""

import hashlib
from collections.abc import Iterable

import numpy as np
from bpy.types import ActionChannelbag, FCurve, bpy_struct

from supple.core.arrays import Floats

_LINEAR = 1
# Attribute, type and width. Handle types come before the handles, which setting them would move.
_KEYFRAME_FIELDS = (
    *((name, np.int32, 1) for name in ("interpolation", "easing", "type", "handle_left_type", "handle_right_type")),
    *((name, np.float32, 1) for name in ("amplitude", "back", "period")),
    *((name, np.float32, 2) for name in ("co", "handle_left", "handle_right")),
)


def new_curve(bag: ActionChannelbag, path: str, index: int = 0, group: str = "") -> FCurve:
    curve = bag.fcurves.new(path, index=index)
    if group:
        curve.group = bag.groups.get(group) or bag.groups.new(group)
    return curve


def write_keyframes(curve: FCurve, frames: Floats, values: Floats) -> None:
    """Replace the curve's keyframes with linear ones."""
    points = curve.keyframe_points
    points.clear()
    points.add(len(frames))
    points.foreach_set("co", np.column_stack([frames, values]).astype(np.float32).ravel())
    points.foreach_set("interpolation", np.full(len(frames), _LINEAR, np.int32))
    curve.update()


def read_keyframes(curve: FCurve) -> tuple[Floats, Floats]:
    """Frames and values."""
    frames, values = _read_field(curve, "co", np.float32, 2).reshape(-1, 2).T
    return frames, values


def scale_curve(curve: FCurve, factor: float) -> None:
    for name in ("co", "handle_left", "handle_right"):
        flat = _read_field(curve, name, np.float32, 2)
        flat[1::2] *= factor
        curve.keyframe_points.foreach_set(name, flat)
    curve.update()


def copy_curve(curve: FCurve, bag: ActionChannelbag) -> None:
    copy = new_curve(bag, curve.data_path, curve.array_index, curve.group.name if curve.group else "")
    copy.extrapolation, copy.mute, copy.auto_smoothing = curve.extrapolation, curve.mute, curve.auto_smoothing
    copy.keyframe_points.add(len(curve.keyframe_points))
    for name, kind, width in _KEYFRAME_FIELDS:
        copy.keyframe_points.foreach_set(name, _read_field(curve, name, kind, width))
    for modifier in curve.modifiers:
        copied = copy.modifiers.new(modifier.type)
        for name, value in editable_values(modifier).items():
            setattr(copied, name, value)
        for point in getattr(modifier, "control_points", ()):
            added = copied.control_points.add(point.frame)
            added.min, added.max = point.min, point.max
    copy.update()


def editable_values(struct: bpy_struct) -> dict[str, object]:
    """The plain properties of a modifier or strip, without those that only concern the interface."""
    values = {}
    for entry in struct.bl_rna.properties:
        is_plain = entry.type not in {"POINTER", "COLLECTION"} and not entry.is_readonly
        if is_plain and entry.identifier not in {"active", "select", "show_expanded", "name", "strip_time"}:
            value = getattr(struct, entry.identifier)
            values[entry.identifier] = tuple(value) if getattr(entry, "is_array", False) else value
    return values


def fingerprint(curves: Iterable[FCurve], context: str = "") -> str:
    """Changes when the motion that the curves describe does."""
    digest = hashlib.sha256(context.encode())
    for curve in curves:
        is_muted = curve.mute or bool(curve.group and curve.group.mute)
        modifiers = [editable_values(modifier) for modifier in curve.modifiers]
        digest.update(repr((curve.data_path, curve.array_index, is_muted, curve.extrapolation, modifiers)).encode())
        interpolation = _read_field(curve, "interpolation", np.int32, 1)
        digest.update(interpolation.tobytes())
        for name in ("co", "handle_left", "handle_right") if (interpolation > _LINEAR).any() else ("co",):
            digest.update(_read_field(curve, name, np.float32, 2).tobytes())
    return digest.hexdigest()


def _read_field(curve: FCurve, name: str, kind: type, width: int) -> Floats:
    flat: Floats = np.empty(width * len(curve.keyframe_points), kind)
    curve.keyframe_points.foreach_get(name, flat)
    return flat
