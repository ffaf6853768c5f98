"""An object whose motion Catch or Forecast Motion has taken over, and what it takes to give that back."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import bpy
import numpy as np
from bpy.props import CollectionProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import ID, Action, ActionChannelbag, Object, PropertyGroup

from supple.core.arrays import Floats

from ..blender.actions import Assignment, assigned, channelbag, drop_empty_animation, keep_from_purge, resolves
from ..blender.curves import copy_curve, new_curve, read_keyframes, write_keyframes
from ..blender.meshes import new_key, remove_keys
from ..write.placements import CHANNELS
from .bake_records import SuppleAssignment
from .results import check_version, discard, stamp

FORMAT_VERSION = 1
_RECORD = "supple_takeover"


class SuppleTakeover(PropertyGroup):
    version: IntProperty(description="Format version; 0 on any other action")
    catcher: PointerProperty(type=Object, description="The armature that holds the object; empty for a forecast")
    met: PointerProperty(type=Object, description="What that catch meets")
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


class Maker(NamedTuple):
    """A rig's catch of an object; or, with neither, a forecast."""

    catcher: Object | None = None
    met: Object | None = None


def taken_over(obj: Object, maker: Maker) -> tuple[ID, list[Action]] | None:
    """The object or its shape keys, and the takeovers that it plays, from the top down to the maker's."""
    for owner in filter(None, (obj, getattr(obj.data, "shape_keys", None))):
        action, stack = Assignment.of(owner).action, list[Action]()
        while action and action not in stack and (record := action.supple_takeover).version:
            check_version(action, record.version, FORMAT_VERSION)
            stack.append(action)
            if (record.catcher, record.met) == maker:
                return owner, stack
            action = record.earlier.action
    return None


@contextmanager
def as_before(objects: list[Object], maker: Maker) -> Iterator[None]:
    """For a moment, the objects move as they did before the maker took them over."""
    with ExitStack() as stack:
        for owner, actions in filter(None, (taken_over(obj, maker) for obj in objects)):
            before = json.loads((record := actions[-1].supple_takeover).values)
            stack.callback(_write_values, owner, _read_values(owner, before))
            stack.enter_context(assigned(owner, record.earlier.load()))
            _write_values(owner, before)
        yield


def write_takeover(obj: Object, motion: Takeover, name: str, maker: Maker) -> Action:
    """On top of what it plays. Keys before the first frame stay."""
    action = bpy.data.actions.new(name)
    record, tracks = action.supple_takeover, motion.tracks
    owner: ID = obj
    if motion.keys is not None and motion.values is not None:
        keys = [new_key(obj, f"Forecast {number:02}", offsets) for number, offsets in enumerate(motion.keys, 1)]
        owner = obj.data.shape_keys
        tracks = {key.path_from_id("value"): each[:, None] for key, each in zip(keys, motion.values.T, strict=True)}
        for key in keys:
            record.keys_added.add().name = key.name
    record.version, (record.catcher, record.met) = FORMAT_VERSION, maker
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


def give_back(obj: Object, maker: Maker) -> list[str]:
    """An action that the user has worked on stays in the file, and a note about it is returned."""
    if not (found := taken_over(obj, maker)):
        return []
    owner, (*above, action) = found
    record, name = action.supple_takeover, action.name
    earlier, added = record.earlier.load(), {entry.name for entry in record.keys_added}
    if above:  # which has its motion in it, and so goes on as it is
        above[-1].supple_takeover.earlier.store(earlier)
        above[-1].supple_takeover.values = record.values
    else:
        earlier.apply(owner)
        _write_values(owner, json.loads(record.values))
        drop_empty_animation(owner)
    if not (is_gone := discard(action, _RECORD)):
        keep_from_purge(action)
    keep_from_purge(earlier.action)
    if added:
        remove_keys(obj, added)
    return (
        []
        if is_gone
        else [f"{name!r} is edited or in use, so it stays in the file, but {obj.name!r} no longer plays it"]
    )


def _read_values(owner: ID, paths: Collection[str]) -> dict[str, Any]:
    values = {path: owner.path_resolve(path) for path in paths if resolves(owner, path)}
    return {path: list(value) if hasattr(value, "__len__") else value for path, value in values.items()}


def _write_values(owner: ID, values: dict[str, Any]) -> None:
    for path, value in values.items():
        if resolves(owner, path):
            holder, _, name = path.rpartition(".")
            setattr(owner.path_resolve(holder) if holder else owner, name, value)
