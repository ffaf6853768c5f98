"""An object whose motion Catch or Forecast Motion has taken over, and what it takes to give that back."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from bpy.props import CollectionProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import ID, Action, ActionChannelbag, Object, PropertyGroup

from supple.arrays import Floats

from .actions import Assignment, assigned, channelbag, drop_empty_animation, keep_from_purge, resolves
from .bake_records import SuppleAssignment
from .curves import copy_curve, new_curve, read_keyframes, write_keyframes
from .meshes import new_key, remove_keys
from .placements import CHANNELS
from .results import check_version, discard, stamp

FORMAT_VERSION = 1
_RECORD = "supple_takeover"


class SuppleTakeover(PropertyGroup):
    version: IntProperty(description="Format version; 0 on any other action")
    catcher: PointerProperty(type=Object, description="The armature that holds the object; empty for a forecast")
    earlier: PointerProperty(type=SuppleAssignment, description="What the object, or its shape keys, played before")
    values: StringProperty(description="What the keyed properties were before, as JSON by data path")
    keys_added: CollectionProperty(type=PropertyGroup, description="The shape keys that it drives, by name")
    stamp: StringProperty(description="Fingerprint of the curves as they were written")


@dataclass(frozen=True)
class Takeover:
    """Either the object's transform or new shape keys."""

    frames: Floats
    tracks: dict[str, Floats]  # a data path of the object to (frames or 1, components)
    keys: Floats | None = None  # (K, V, 3)
    values: Floats | None = None  # (frames, K)


def take_over(
    owner: ID, action: Action, name: str, earlier: SuppleAssignment, replaced: Collection[str]
) -> ActionChannelbag:
    """Play a new slot, which goes on with whatever else the owner animates."""
    before, slot = Assignment.of(owner), action.slots.new(owner.id_type, name)
    earlier.store(before)
    bag = channelbag(action, slot)
    for curve in before.curves:
        if curve.data_path not in replaced:
            copy_curve(curve, bag)
    Assignment(action, slot.handle).apply(owner)
    return bag


def taken_over(obj: Object, catcher: Object | None) -> ID | None:
    """The object or its shape keys, if they play what this rig's catch, or else a forecast, has written."""
    for owner in filter(None, (obj, getattr(obj.data, "shape_keys", None))):
        action = Assignment.of(owner).action
        if action and action.supple_takeover.version and action.supple_takeover.catcher == catcher:
            check_version(action, action.supple_takeover.version, FORMAT_VERSION)
            return owner
    return None


@contextmanager
def as_before(objects: list[Object], catcher: Object | None) -> Iterator[None]:
    """For a moment, the objects move as they did by themselves."""
    with ExitStack() as stack:
        for owner in filter(None, (taken_over(obj, catcher) for obj in objects)):
            record = Assignment.of(owner).action.supple_takeover
            before = json.loads(record.values)
            stack.callback(_write_values, owner, _read_values(owner, before))
            stack.enter_context(assigned(owner, record.earlier.load()))
            _write_values(owner, before)
        yield


def write_takeover(obj: Object, motion: Takeover, name: str, catcher: Object | None) -> Action:
    """In place of the earlier one. Keys before the first frame stay."""
    give_back(obj, catcher)
    action = bpy.data.actions.new(name)
    record, tracks = action.supple_takeover, motion.tracks
    owner: ID = obj
    if motion.keys is not None and motion.values is not None:
        keys = [new_key(obj, f"Forecast {number:02}", offsets) for number, offsets in enumerate(motion.keys, 1)]
        owner = obj.data.shape_keys
        tracks = {key.path_from_id("value"): each[:, None] for key, each in zip(keys, motion.values.T, strict=True)}
        for key in keys:
            record.keys_added.add().name = key.name
    record.version, record.catcher = FORMAT_VERSION, catcher
    record.values = json.dumps(_read_values(owner, tracks))
    earlier = {(curve.data_path, curve.array_index): read_keyframes(curve) for curve in Assignment.of(owner).curves}
    bag = take_over(owner, action, obj.name, record.earlier, tracks)
    for path, track in tracks.items():
        for index, values in enumerate(track.T):
            times, others = earlier.get((path, index), (np.zeros(0), np.zeros(0)))
            is_early = (times < motion.frames[0] - 0.01) & (path in CHANNELS)
            frames = np.r_[times[is_early], motion.frames[: len(values)]]
            write_keyframes(new_curve(bag, path, index, obj.name), frames, np.r_[others[is_early], values])
    record.stamp = stamp(action)
    return action


def give_back(obj: Object, catcher: Object | None) -> None:
    """An action that the user has worked on stays in the file."""
    if not (owner := taken_over(obj, catcher)):
        return
    action = Assignment.of(owner).action
    record = action.supple_takeover
    earlier, added = record.earlier.load(), {entry.name for entry in record.keys_added}
    earlier.apply(owner)
    _write_values(owner, json.loads(record.values))
    drop_empty_animation(owner)
    if not discard(action, _RECORD):
        keep_from_purge(action)
    keep_from_purge(earlier.action)
    if added:
        remove_keys(obj, added)


def _read_values(owner: ID, paths: Collection[str]) -> dict[str, Any]:
    values = {path: owner.path_resolve(path) for path in paths if resolves(owner, path)}
    return {path: list(value) if hasattr(value, "__len__") else value for path, value in values.items()}


def _write_values(owner: ID, values: dict[str, Any]) -> None:
    for path, value in values.items():
        if resolves(owner, path):
            holder, _, name = path.rpartition(".")
            setattr(owner.path_resolve(holder) if holder else owner, name, value)
