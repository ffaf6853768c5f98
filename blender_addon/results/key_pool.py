"""The shape keys that a character's bakes share.

Keys belong to the character and values to the clip. A shared key, "Jiggle.007", has the same name on every mesh that it
moves; clips whose values must not be negative also use its opposite, "Jiggle.007.neg". Every bake has a curve for every
key, if only at zero, so that no clip leaves a value behind for the next.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
from bpy.types import ID, Action, ActionSlot, FCurve, Object, ShapeKey

from supple.core.arrays import Floats

from ..blender.actions import animated_channels, channelbag, curves_of, driven_paths, resolves, stash
from ..blender.curves import new_curve, read_keyframes, scale_curve, write_keyframes
from ..blender.meshes import added_keys, find_key, read_offsets, remove_keys, write_offsets
from ..read.characters import SceneCharacter
from .bake_records import (
    JIGGLE_GROUP,
    animation_owners,
    bakes_of,
    is_jiggle_curve,
    own_assignment,
    owned_meshes,
    remember,
    slot_in,
)

OPPOSITE = ".neg"
_SHARED = re.compile(r"Jiggle\.\d+")
_ANY = re.compile(r"Jiggle(\.frame)?\.\d+(\.neg)?")


@dataclass(frozen=True)
class KeyCurve:
    bake: Action
    slot: ActionSlot
    curve: FCurve
    key: ShapeKey

    @property
    def family(self) -> str:
        """The name that a key shares with its opposite."""
        return self.key.name.removesuffix(OPPOSITE)

    @property
    def peak(self) -> float:
        return float(np.abs(read_keyframes(self.curve)[1]).max(initial=0.0))


def key_curves(rig: Object, bakes: list[Action] | None = None) -> Iterator[KeyCurve]:
    """The jiggle curves of some of the rig's bakes, or of all."""
    for keys in animation_owners(rig)[1:]:
        for bake in bakes_of(rig) if bakes is None else bakes:
            slot = slot_in(bake, keys)
            for curve in filter(is_jiggle_curve, curves_of(bake, slot)):
                if resolves(keys, curve.data_path):
                    yield KeyCurve(bake, slot, curve, keys.path_resolve(curve.data_path, False).data)


def shared_key_names(rig: Object, bakes: list[Action]) -> list[str]:
    """The keys that these bakes use, and that another could use too."""
    return sorted({entry.family for entry in key_curves(rig, bakes) if _SHARED.fullmatch(entry.family) and entry.peak})


def read_keys(character: SceneCharacter, names: list[str]) -> Floats:
    """(K, V, 3) in rest space."""
    offsets = np.zeros((len(names), len(character.arrays.vertices), 3), np.float32)
    for part in character.parts:
        obj = part.get()
        for index, name in enumerate(names):
            if key := find_key(obj, name):
                offsets[index, part.vertices] = read_offsets(key) @ part.to_rest[:3, :3].T
    return offsets


def unused_names(rig: Object, how_many: int, *, shared: bool) -> list[str]:
    taken = {key.name.removesuffix(OPPOSITE) for keys in animation_owners(rig)[1:] for key in keys.key_blocks}
    names = (f"Jiggle.{number:03}" if shared else f"Jiggle.frame.{number:04}" for number in count(1))
    return list(islice((name for name in names if name not in taken), how_many))


def ensure_slot(bake: Action, keys: ID, mesh_name: str) -> ActionSlot:
    if slot := slot_in(bake, keys):
        return slot
    slot = bake.slots.new("KEY", mesh_name)
    remember(bake, slot, own_assignment(keys))
    channelbag(bake, slot)
    stash(keys, bake, slot)
    return slot


def write_values(bake: Action, slot: ActionSlot, key: ShapeKey, frames: Floats, values: Floats) -> FCurve:
    curve = new_curve(channelbag(bake, slot), key.path_from_id("value"), group=JIGGLE_GROUP)
    write_keyframes(curve, frames, values)
    return curve


def hold_unused_keys_at_zero(rig: Object) -> None:
    entries = list(key_curves(rig))
    covered = {(entry.bake, entry.key) for entry in entries}
    for bake in bakes_of(rig):
        start = np.array([bake.curve_frame_range[0]])
        for key in dict.fromkeys(entry.key for entry in entries):
            if (bake, key) not in covered:
                write_values(bake, ensure_slot(bake, key.id_data, key.id_data.user.name), key, start, np.zeros(1))


def release_keys(rig: Object, bake: Action) -> set[str]:
    """Take out the bake's curves, and those that are only zero in other bakes. Returns the keys left undriven."""
    entries = list(key_curves(rig))
    used = {name for entry in entries if entry.bake != bake and entry.peak for name in (entry.key.name, entry.family)}
    for entry in entries:
        if entry.bake == bake or entry.key.name not in used:
            channelbag(entry.bake, entry.slot).fcurves.remove(entry.curve)
    return {entry.key.name for entry in entries} - used


def delete_keys(rig: Object, names: set[str]) -> None:
    for obj in owned_meshes(rig):
        remove_keys(obj, names)


def abandoned_keys(keys: ID) -> list[ShapeKey]:
    """Supple's keys that nothing drives, because their bake was deleted by hand."""
    if not (added := added_keys(keys)):
        return []
    driven = driven_paths(keys)
    return [key for key in added if key.path_from_id("value") not in driven]


def has_keys(rig: Object) -> bool:
    return any(added_keys(keys) for keys in animation_owners(rig)[1:])


def delete_abandoned_keys(rig: Object) -> None:
    """And the emptied tracks that held their bake."""
    for owner in animation_owners(rig):
        for track in list(owner.animation_data.nla_tracks) if owner.animation_data else ():
            if track.mute and ".jiggle" in track.name and [strip.action for strip in track.strips] == [None]:
                owner.animation_data.nla_tracks.remove(track)
    for obj in owned_meshes(rig):
        if obj.data.shape_keys and (abandoned := abandoned_keys(obj.data.shape_keys)):
            remove_keys(obj, {key.name for key in abandoned})


def foreign_jiggle(rig: Object) -> list[str]:
    """Meshes that play a jiggle which is no longer known as Supple's, as after an export and import."""
    names, baked = [], {entry.key for entry in key_curves(rig)}
    for obj in owned_meshes(rig):
        if keys := obj.data.shape_keys:
            ours = baked.union(added_keys(keys))
            paths = {
                key.path_from_id("value") for key in keys.key_blocks if _ANY.fullmatch(key.name) and key not in ours
            }
            if paths and any(path in paths for path, _ in animated_channels(keys)):
                names.append(obj.name)
    return names


def rest_keys(rig: Object) -> None:
    """For when no bake plays."""
    added = (key for keys in animation_owners(rig)[1:] for key in added_keys(keys))
    for key in {entry.key for entry in key_curves(rig)}.union(added):
        key.value = 0.0


def fit_values_to_sliders(rig: Object, bake: Action) -> None:
    """Where a bake's values exceed what sliders or games allow, enlarge the key and lower its values in every clip."""
    limit = 1.0 if bake.supple_bake.unit_values else 10.0
    growth: dict[str, float] = {}
    for entry in key_curves(rig, [bake]):
        if entry.peak > limit:
            growth[entry.family] = max(growth.get(entry.family, 1.0), 1.000001 * entry.peak / limit)
    affected = [entry for entry in key_curves(rig) if entry.family in growth] if growth else []
    for entry in affected:
        scale_curve(entry.curve, 1 / growth[entry.family])
    for key, family in {entry.key: entry.family for entry in affected}.items():
        write_offsets(key, growth[family] * read_offsets(key))
