"""Writing a jiggle bake into the scene, changing its amount, and taking it out again."""

from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import ID, Action, ActionSlot, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError

from ..blender.actions import Assignment, channelbag, stash, stashed, unstash
from ..blender.curves import copy_curve, scale_curve
from ..blender.meshes import add_key, find_key, read_offsets
from ..blender.objects import ObjectRef, sharing_rig
from ..read.characters import SceneCharacter
from . import key_pool
from .bake_records import (
    FORMAT_VERSION,
    animation_owners,
    bakes_of,
    copy_stamp,
    earlier_assignment,
    follow_renames,
    is_jiggle_curve,
    owned_meshes,
    remember,
    source_stamp,
    was_edited,
)
from .bake_source import (
    Flattened,
    Timing,
    animation_owner,
    clip_name,
    edited_bake,
    replaced_bake,
    source_assignment,
    user_assignment,
)
from .clips import claim_bakes, play_clip

_LEAST_AMOUNT = 1e-9  # as good as none, and the curves can still be scaled back
_FADE_SECONDS = 0.25


@dataclass(frozen=True)
class BakedKeys:
    """A backend result, at an Amount of 1."""

    reused: list[str]
    offsets: Floats  # (K, V, 3) of the new keys, rest space
    values: Floats  # (frames, reused + K)
    storage: str  # the `keys` setting
    error: float
    every_opposite: bool = False  # even those that this clip does not need, so that all clips have the same keys


def write_bake(
    character: SceneCharacter, timing: Timing, flattened: dict[ObjectRef, Flattened], baked: BakedKeys
) -> tuple[Action, list[str]]:
    """Make `<clip>.jiggle`, in place of the clip's earlier bake, and play it. Returns it, and its new keys' names."""
    rig, meshes = character.rig.get(), [part.get() for part in character.parts]
    claim_bakes(rig)
    key_pool.delete_abandoned_keys(rig)
    name, old = f"{clip_name(rig)}.jiggle", replaced_bake(rig)
    if old:
        follow_renames(rig, old)
    bake = _copy_clip(rig, meshes, flattened)
    record = bake.supple_bake
    record.holds_edits = edited_bake(rig) is not None
    if old:
        _remove(rig, old, keep_edits=not record.holds_edits)
    bake.name = name
    for obj, slot in zip([rig, *meshes], list(bake.slots), strict=True):
        if animation_owner(obj):
            stash(animation_owner(obj), bake, slot)
        else:
            bake.slots.remove(slot)
    record.version, record.amount, record.error = FORMAT_VERSION, 1.0, baked.error
    record.unit_values = baked.storage != "SHARED"

    new_names = key_pool.unused_names(rig, len(baked.offsets), shared=baked.storage != "PER_FRAME")
    _write_keys(character, bake, timing, baked, new_names)
    key_pool.hold_unused_keys_at_zero(rig)
    key_pool.fit_values_to_sliders(rig, bake)
    play_clip(rig, bake)
    record.source_stamp, record.copy_stamp = source_stamp(bake, rig), copy_stamp(bake)
    return bake, new_names


def stand_alone(rig: Object, bake: Action, name: str) -> None:
    """Make a bake the only record of its clip, and give it that name."""
    bpy.data.actions.remove(earlier_assignment(bake, rig).action)
    bake.name, bake.supple_bake.source_stamp = name, source_stamp(bake, rig)
    for owner in animation_owners(rig):
        for track, strip in stashed(owner):
            if strip.action == bake:
                track.name = strip.name = bake.name


def set_amount(rig: Object, bake: Action, amount: float) -> None:
    amount = max(amount, _LEAST_AMOUNT)
    if np.isclose(amount, bake.supple_bake.amount, rtol=1e-6, atol=0.0):
        return
    bake = claim_bakes(rig, bake)
    for entry in key_pool.key_curves(rig, [bake]):
        scale_curve(entry.curve, amount / bake.supple_bake.amount)
    bake.supple_bake.amount = amount
    key_pool.fit_values_to_sliders(rig, bake)
    bake.update_tag()


def remove_bake(rig: Object, bake: Action) -> Action | None:
    """Give back what played before. A copy of the clip that the user has edited stays, and is returned."""
    return _remove(rig, claim_bakes(rig, bake), keep_edits=True)


def remove_bakes(rig: Object, *, all_clips: bool) -> tuple[list[str], list[Action]]:
    """The playing clip's bake or all, and what deleted ones left. Returns their names, and the edited copies kept."""
    for obj in owned_meshes(rig):
        if obj.data.shape_keys and (other := sharing_rig(obj, rig)) and bakes_of(other):
            raise SuppleError(
                f"{obj.name!r} shares its mesh with {other.name!r}, which would lose its jiggle too: "
                "choose Object > Relations > Make Single User > Object & Data"
            )
    is_abandoned = any(key_pool.abandoned_keys(keys) for keys in animation_owners(rig)[1:])
    if not (all_clips or replaced_bake(rig) or is_abandoned):
        raise SuppleError(f"The clip that {rig.name!r} plays has no jiggle: choose a baked clip in the list")
    claim_bakes(rig)
    key_pool.delete_abandoned_keys(rig)
    bakes = bakes_of(rig) if all_clips else list(filter(None, [replaced_bake(rig)]))
    names = [bake.name for bake in bakes]
    return names, [action for bake in bakes if (action := _remove(rig, bake, keep_edits=True))]


def _remove(rig: Object, bake: Action, *, keep_edits: bool) -> Action | None:
    follow_renames(rig, bake)
    keep = keep_edits and was_edited(bake)
    for entry in key_pool.key_curves(rig, [bake]):
        if Assignment.of(entry.key.id_data).action == bake:
            entry.key.value = 0.0
    unused = key_pool.release_keys(rig, bake)
    for owner in animation_owners(rig):
        if Assignment.of(owner).action == bake:
            earlier_assignment(bake, owner).apply(owner)
        unstash(owner, bake)
    key_pool.delete_keys(rig, unused)
    if keep:
        bake.name, bake.use_fake_user = f"{bake.name.removesuffix('.jiggle')}.edited", True
        bake.property_unset("supple_bake")
        return bake
    if bake.users == bake.use_fake_user:  # a duplicate of the character, or a strip of the user's, may still play it
        bpy.data.actions.remove(bake)
    return None


def _copy_clip(rig: Object, meshes: list[Object], flattened: dict[ObjectRef, Flattened]) -> Action:
    """A new action with the curves that were playing: one slot for the rig, then one for each mesh."""
    bake, clip = bpy.data.actions.new("Supple bake"), source_assignment(rig, rig).action
    for obj in (rig, *meshes):
        slot = bake.slots.new("OBJECT" if obj == rig else "KEY", obj.name)
        if owner := animation_owner(obj):
            remember(bake, slot, user_assignment(owner, rig))
            _copy_curves(owner, rig, bake, slot, flattened.get(ObjectRef.to(obj)))
    if clip and ObjectRef.to(rig) not in flattened:
        for name in ("use_frame_range", "frame_end", "frame_start", "use_cyclic") if clip.use_frame_range else ():
            setattr(bake, name, getattr(clip, name))
        for marker in clip.pose_markers:
            bake.pose_markers.new(marker.name).frame = marker.frame
    return bake


def _copy_curves(owner: ID, rig: Object, bake: Action, slot: ActionSlot, flat: Flattened | None) -> None:
    bag = channelbag(bake, slot)
    if flat:
        flat.write(bag)
        return
    for curve in source_assignment(owner, rig).curves:
        if not is_jiggle_curve(curve):
            copy_curve(curve, bag)
            if curve.group:
                bag.groups[curve.group.name].mute = curve.group.mute


def _write_keys(
    character: SceneCharacter, bake: Action, timing: Timing, baked: BakedKeys, new_names: list[str]
) -> None:
    frames, values = _fade_outside(timing, baked.values)
    for part in character.parts:
        obj = part.get()
        for name, offsets in zip(new_names, baked.offsets, strict=True):
            if offsets[part.vertices].any():
                add_key(obj, name, part.to_mesh(offsets))
        tracks = {
            name: track for name, track in zip(baked.reused + new_names, values.T, strict=True) if find_key(obj, name)
        }
        if baked.storage == "UNIT":
            tracks = _split_signs(obj, tracks, baked.every_opposite)
        slot = key_pool.ensure_slot(bake, obj.data.shape_keys, obj.name) if tracks else None
        for name, track in tracks.items():
            # A per-frame key is zero nearly everywhere, and needs only the keyframes round its own.
            needed = np.convolve(track != 0, [1, 1, 1], "same") > 0
            needed[[0, -1]] = True
            curve = key_pool.write_values(bake, slot, find_key(obj, name), frames[needed], track[needed])
            if timing.repeats:
                curve.modifiers.new("CYCLES")


def _split_signs(obj: Object, tracks: dict[str, Floats], always: bool) -> dict[str, Floats]:
    """Play each key's negative values on its opposite."""
    split = {}
    for name, track in tracks.items():
        split[name] = np.maximum(track, 0.0)
        if always or track.min() < 0:
            split[name + key_pool.OPPOSITE] = np.maximum(-track, 0.0)
            if not find_key(obj, name + key_pool.OPPOSITE):
                add_key(obj, name + key_pool.OPPOSITE, -read_offsets(find_key(obj, name)))
    return split


def _fade_outside(timing: Timing, values: Floats) -> tuple[Floats, Floats]:
    """Where the clip goes on beyond the baked range, let the flesh return to the rig instead of freezing."""
    frames, (first, last) = timing.frames, timing.clip_range
    fade, zeros = _FADE_SECONDS * timing.fps, np.zeros_like(values[:1])
    if frames[0] - first >= 1:
        frames, values = np.append(max(first, round(frames[0] - fade)), frames), np.vstack([zeros, values])
    if last - frames[-1] >= 1:
        frames, values = np.append(frames, min(last, round(frames[-1] + fade))), np.vstack([values, zeros])
    return frames, values
