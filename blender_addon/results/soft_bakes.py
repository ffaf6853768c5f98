"""A soft body's bake: one action for the object and its shape keys, and what it takes to put everything back."""

import base64
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import bpy
import numpy as np
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)
from bpy.types import ID, Action, Object, PropertyGroup
from mathutils import Matrix

from supple.core.arrays import Floats
from supple.core.errors import SuppleError

from ..blender.actions import Assignment, assigned, drop_empty_animation, keep_from_purge
from ..blender.curves import new_curve, write_keyframes
from ..blender.meshes import new_key, remove_keys
from ..blender.shapes import rest_points
from ..write.placements import CHANNELS
from .bake_records import SuppleAssignment
from .results import discard, stamp
from .takeovers import take_over

FORMAT_VERSION = 1
_GROUP, _LANDMARKS = "Soft Body", 10


class SuppleSoftAction(PropertyGroup):
    stamp: StringProperty(description="Fingerprint of the curves as they were baked; empty on any other action")


class SuppleSoftBake(PropertyGroup):
    version: IntProperty(description="Format version; 0 on an object without a bake")
    moves_object: BoolProperty(description="The bake keys the object's transform")
    earlier_object: PointerProperty(type=SuppleAssignment, description="What the object played before")
    earlier_keys: PointerProperty(type=SuppleAssignment, description="What its shape keys played before")
    earlier_transform: FloatVectorProperty(size=17, description="The values of all its channels")
    landmarks: FloatVectorProperty(size=3 * _LANDMARKS, description="Some vertices: they show an applied transform")
    keys_added: CollectionProperty(type=PropertyGroup, description="The shape keys of the bake, by name")
    first_frame: IntProperty(description="Where the bake starts")
    placement: FloatVectorProperty(size=16, description="Its world matrix on the first frame, by rows")
    deformation: StringProperty(description="Of splats, for their export: the simulation, in Base64")


@dataclass(frozen=True)
class SoftBake:
    frames: Floats
    placement: Floats  # (4, 4) on the first of them
    tracks: dict[str, Floats]  # of the object's transform; none if it keeps its own motion
    keys: Floats  # (K, V, 3)
    values: Floats  # (frames, K)
    deformation: bytes = b""


def has_bake(obj: Object) -> bool:
    if obj.supple_soft_bake.version > FORMAT_VERSION:
        raise SuppleError(f"{obj.name!r} was simulated by a newer Supple: update the add-on to change it")
    return bool(obj.supple_soft_bake.version)


@contextmanager
def unbaked(objects: list[Object]) -> Iterator[None]:
    """For a moment, the objects move as they did before their bakes."""
    with ExitStack() as stack:
        for obj in objects:
            if obj.supple_soft_bake.moves_object and _plays_bake(obj):
                stack.callback(_write_transform, obj, _read_transform(obj))
                stack.enter_context(assigned(obj, obj.supple_soft_bake.earlier_object.load()))
                _put_back(obj)
        yield


def write_bake(obj: Object, bake: SoftBake) -> tuple[Action, list[str]]:
    """In place of the earlier one. Also returns the names of edited actions that this leaves behind."""
    kept = remove_bake(obj)
    action, record = bpy.data.actions.new(f"{obj.name}.soft"), obj.supple_soft_bake
    record.version, record.moves_object, record.earlier_transform = (
        FORMAT_VERSION,
        bool(bake.tracks),
        _read_transform(obj),
    )
    record.first_frame, record.placement = int(bake.frames[0]), bake.placement.ravel()
    record.landmarks = _landmarks(obj).ravel()
    record.deformation = base64.b64encode(bake.deformation).decode()
    if bake.tracks:
        bag = take_over(obj, action, obj.name, record.earlier_object, CHANNELS)
        for path, track in bake.tracks.items():
            for index, values in enumerate(track.T):
                write_keyframes(new_curve(bag, path, index, _GROUP), bake.frames[: len(values)], values)
    keys = [new_key(obj, f"Soft {number:02}", offsets) for number, offsets in enumerate(bake.keys, 1)]
    if keys:
        bag = take_over(obj.data.shape_keys, action, obj.name, record.earlier_keys, ())
        for key, values in zip(keys, bake.values.T, strict=True):
            record.keys_added.add().name = key.name
            write_keyframes(new_curve(bag, key.path_from_id("value"), group=_GROUP), bake.frames, values)
    action.supple_soft.stamp = stamp(action)
    return action, kept


def remove_bake(obj: Object) -> list[str]:
    """Returns the names of its actions that stay, having been edited."""
    if not has_bake(obj):
        return []
    record, keys = obj.supple_soft_bake, obj.data.shape_keys
    names, actions = {entry.name for entry in record.keys_added}, set()
    if keys and _plays_bake(keys):
        paths = {curve.data_path for curve in Assignment.of(keys).curves if curve.group and curve.group.name == _GROUP}
        names |= {key.name for key in keys.key_blocks if key.path_from_id("value") in paths}  # renamed ones too
    for owner, earlier in ((obj, record.earlier_object), (keys, record.earlier_keys)):
        if owner and _plays_bake(owner):
            actions.add(Assignment.of(owner).action)
            (earlier.load() if earlier.blend_type else Assignment()).apply(owner)
        for track in list(owner.animation_data.nla_tracks) if owner and owner.animation_data else ():
            if len(track.strips) == 1 and (pushed := track.strips[0].action) and pushed.supple_soft.stamp:
                actions.add(pushed)  # a bake that was pushed down
                owner.animation_data.nla_tracks.remove(track)
        if owner:
            drop_empty_animation(owner)
    if record.moves_object:
        _put_back(obj)
    displaced = [record.earlier_object.action, record.earlier_keys.action]
    record.earlier_object.action = record.earlier_keys.action = None  # so that they lose this user
    obj.property_unset("supple_soft_bake")
    remove_keys(obj, names)
    for action in displaced:
        keep_from_purge(action)
    # A duplicate of the object may play the same action.
    kept = [action for action in actions if not action.users and not discard(action, "supple_soft")]
    for action in kept:
        keep_from_purge(action)
    return [action.name for action in kept]


def stored_deformation(obj: Object) -> tuple[bytes, Floats, int]:
    """With the placement and the frame at which it starts."""
    record = obj.supple_soft_bake
    if not (has_bake(obj) and record.deformation):
        raise SuppleError(f"{obj.name!r} is no simulated splat object: select one, and press Make Soft first")
    return base64.b64decode(record.deformation), np.reshape(record.placement, (4, 4)), record.first_frame


def _plays_bake(owner: ID) -> bool:
    action = Assignment.of(owner).action
    return bool(action and action.supple_soft.stamp)


def _landmarks(obj: Object) -> Floats:
    points = np.vstack([rest_points(obj), np.zeros(3)])  # its mesh may have been emptied
    return points[(np.arange(_LANDMARKS) * 0.618 % 1 * (len(points) - 1)).astype(int)]


def _put_back(obj: Object) -> None:
    """Where it stood before its bake, even if Apply Transform or Set Origin has since moved its whole mesh."""
    _write_transform(obj, obj.supple_soft_bake.earlier_transform)
    then, now = np.reshape(obj.supple_soft_bake.landmarks, (-1, 3)), _landmarks(obj)
    places, size = np.column_stack([now, np.ones(len(now))]), np.ptp(then, axis=0).max()
    back = np.linalg.lstsq(places, then - now, rcond=1e-5)[0]
    if np.abs(places @ back - (then - now)).max() < 1e-4 * size < np.abs(then - now).max():
        obj.matrix_basis = obj.matrix_basis @ Matrix((np.eye(4) + np.vstack([back.T, np.zeros(4)])).tolist())


def _read_transform(obj: Object) -> list[float]:
    return [value for name in CHANNELS for value in getattr(obj, name)]


def _write_transform(obj: Object, values: list[float]) -> None:
    remaining = iter(values)
    for name in CHANNELS:
        setattr(obj, name, [next(remaining) for _ in getattr(obj, name)])
