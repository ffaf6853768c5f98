"""F-curves in bulk, and as plain values that can be compared, stored and held across a pause."""

import base64
import hashlib
import io
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from bpy.types import ActionChannelbag, FCurve, FModifier, bpy_struct

from supple.core.arrays import Floats

_LINEAR = 1
# Attribute, type and width. Handle types come before the handles, which setting them would move.
_KEYFRAME_FIELDS = (
    *((name, np.int32, 1) for name in ("interpolation", "easing", "type", "handle_left_type", "handle_right_type")),
    *((name, np.float32, 1) for name in ("amplitude", "back", "period")),
    *((name, np.float32, 2) for name in ("handle_left", "handle_right")),
)
_USUAL_STYLE: dict[str, Any] = {"extrapolation": "CONSTANT", "mute": False, "is_group_muted": False, "modifiers": []}
CYCLIC, MUTED = json.dumps({"modifiers": [{"type": "CYCLES"}]}), json.dumps({"mute": True})  # styles


@dataclass(frozen=True)
class Curve:
    points: bytes  # (N, 2) float32: frame and value
    group: str = ""
    style: str = ""  # JSON of what differs from the usual
    shapes: bytes = b""  # the keyframes' other fields; empty if all are linear

    @classmethod
    def linear(cls, frames: Floats, values: Floats, group: str = "", style: str = "") -> "Curve":
        return cls(np.column_stack([frames, values]).astype(np.float32).tobytes(), group, style)

    @classmethod
    def of(cls, curve: FCurve) -> "Curve":
        group = curve.group
        style: dict[str, Any] = {
            "extrapolation": curve.extrapolation,
            "mute": curve.mute,
            "is_group_muted": bool(group and group.mute),
            "modifiers": [_modifier_values(modifier) for modifier in curve.modifiers],
        }
        style = {name: value for name, value in style.items() if value != _USUAL_STYLE[name]}
        points, shapes = keyframe_field(curve, "co", np.float32, 2), b""
        if not len(points):  # a baked curve has samples in place of keyframes
            points = np.array([sample.co for sample in curve.sampled_points], np.float32)
        elif (keyframe_field(curve, "interpolation") != _LINEAR).any() or keyframe_field(curve, "type").any():
            shapes = b"".join(keyframe_field(curve, *field).tobytes() for field in _KEYFRAME_FIELDS)
            style["auto_smoothing"] = curve.auto_smoothing
        return cls(points.tobytes(), group.name if group else "", json.dumps(style) if style else "", shapes)

    @property
    def keys(self) -> Floats:
        """(2, N) frames and values."""
        return np.frombuffer(self.points, np.float32).reshape(-1, 2).T

    @property
    def settings(self) -> dict[str, Any]:
        return _USUAL_STYLE | (json.loads(self.style) if self.style else {})

    @property
    def repeats(self) -> bool:
        return '"CYCLES"' in self.style

    @property
    def is_playing(self) -> bool:
        if not self.style:
            return bool(self.points)
        return not (self.settings["mute"] or self.settings["is_group_muted"])

    def near(self, frames: Floats) -> "Curve":
        """One that has the same values on these frames, with fewer keys if they are plain and linear."""
        if self.style or self.shapes or len((keys := self.keys)[0]) <= 2 * len(frames):
            return self
        after = keys[0].searchsorted(frames)
        is_needed = np.zeros(len(keys[0]), bool)
        is_needed.put([after - 1, after], True, "clip")
        return Curve(keys.T[is_needed].tobytes(), self.group)

    def write(self, bag: ActionChannelbag, path: str, index: int) -> FCurve:
        curve, settings = new_curve(bag, path, index, self.group), self.settings
        curve.extrapolation, curve.mute = settings["extrapolation"], settings["mute"]
        curve.auto_smoothing = settings.get("auto_smoothing", curve.auto_smoothing)
        if settings["is_group_muted"]:
            curve.group.mute = True
        for values in settings["modifiers"]:
            modifier = curve.modifiers.new(values.pop("type"))
            for frame, low, high in values.pop("control_points", ()):
                point = modifier.control_points.add(frame)
                point.min, point.max = low, high
            for name, value in values.items():
                setattr(modifier, name, value)
        write_keyframes(curve, *self.keys)
        start, count = 0, len(curve.keyframe_points)
        for name, kind, width in _KEYFRAME_FIELDS if self.shapes else ():
            curve.keyframe_points.foreach_set(name, np.frombuffer(self.shapes, kind, count * width, start).copy())
            start += 4 * count * width
        return curve


Channel: TypeAlias = tuple[str, int]  # data path and array index
Curves: TypeAlias = dict[Channel, Curve]


def read_curves(curves: Iterable[FCurve]) -> Curves:
    return {(curve.data_path, curve.array_index): Curve.of(curve) for curve in curves}


def write_curves(bag: ActionChannelbag, curves: Curves) -> list[FCurve]:
    return [curve.write(bag, *channel) for channel, curve in curves.items()]


def track_curves(path: str, frames: Floats, track: Floats, group: str = "", style: str = "") -> Curves:
    """From (frames or 1, components) values."""
    return {(path, index): Curve.linear(frames[: len(track)], each, group, style) for index, each in enumerate(track.T)}


def stamp(curves: Curves) -> str:
    """Changes when the motion does, but not when a bone or a shape key is renamed."""
    parts = (
        hashlib.sha256(repr((path.rpartition('"]')[2], index, curve.style)).encode() + curve.points + curve.shapes)
        for (path, index), curve in curves.items()
    )
    return hashlib.sha256(b"".join(sorted(part.digest() for part in parts))).hexdigest()[:20]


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
    frames, values = keyframe_field(curve, "co", np.float32, 2).reshape(-1, 2).T
    return frames, values


def scale_curve(curve: FCurve, factor: float) -> None:
    for name in ("co", "handle_left", "handle_right"):
        flat = keyframe_field(curve, name, np.float32, 2)
        flat[1::2] *= factor
        curve.keyframe_points.foreach_set(name, flat)
    curve.update()


def _modifier_values(modifier: FModifier) -> dict[str, object]:
    points = [(point.frame, point.min, point.max) for point in getattr(modifier, "control_points", ())]
    return {"type": modifier.type, "control_points": points} | editable_values(modifier)


def editable_values(struct: bpy_struct) -> dict[str, object]:
    """The plain properties of a modifier or strip, without those that only concern the interface."""
    values = {}
    for entry in struct.bl_rna.properties:
        is_plain = entry.type not in {"POINTER", "COLLECTION"} and not entry.is_readonly
        if is_plain and entry.identifier not in {"active", "select", "show_expanded", "name", "strip_time"}:
            value = getattr(struct, entry.identifier)
            values[entry.identifier] = tuple(value) if getattr(entry, "is_array", False) else value
    return values


def keyframe_field(curve: FCurve, name: str, kind: type = np.int32, width: int = 1) -> Floats:
    flat: Floats = np.empty(width * len(curve.keyframe_points), kind)
    curve.keyframe_points.foreach_get(name, flat)
    return flat


def pack(curves: Curves, below: Curves) -> tuple[str, str]:
    """What differs from the curves below, as text: a JSON row for each curve, and all their keyframes."""
    changed = {channel: curve for channel, curve in curves.items() if below.get(channel) != curve}
    rows = [[*channel, each.group, each.style, len(each.points), len(each.shapes)] for channel, each in changed.items()]
    data = zlib.compress(b"".join(curve.points + curve.shapes for curve in changed.values()), 1)
    return json.dumps([*rows, *(channel for channel in below if channel not in curves)]), base64.b64encode(
        data
    ).decode()


def unpack(packed: Sequence[str], below: Curves) -> Curves:
    channels, keyframes = packed
    curves, data = dict(below), io.BytesIO(zlib.decompress(base64.b64decode(keyframes)))
    for path, index, *stored in json.loads(channels):
        if stored:
            group, style, points, shapes = stored
            curves[path, index] = Curve(data.read(points), group, style, data.read(shapes))
        else:
            curves.pop((path, index), None)
    return curves


def keyed_range(curves: Curves) -> tuple[float, float] | None:
    frames = np.concatenate([[], *(curve.keys[0] for curve in curves.values())])
    return (frames.min(), frames.max()) if len(frames) else None
