"""Meshes that cannot take shape keys of their own, and copies of them that can."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np
from bpy.types import Object

from supple.core.errors import SuppleError

from .actions import Assignment
from .curves import editable_values
from .meshes import clear_keys, copy_key_records, read_points
from .sampling import scratch_scene

_REPEATERS = {"MIRROR", "ARRAY"}


def obstacle(obj: Object) -> str | None:
    """Why a mesh needs a copy."""
    if obj.library or obj.data.library or obj.data.override_library:
        return f"{obj.name!r} is linked from another file, so it cannot take shape keys"
    if repeaters := _repeaters(obj):
        return f"{obj.name!r} has a {repeaters[0].type.title()} modifier, so one shape key would move both sides"
    if obj.data.users - obj.data.use_fake_user > 1:
        return f"{obj.name!r} shares its mesh with another object, which its shape keys would move too"
    return None


def check_takes_keys(obj: Object) -> None:
    if reason := obstacle(obj):
        raise SuppleError(f"{reason}: press Make Bakeable Copy (--copy-meshes)")
    keys = obj.data.shape_keys
    if keys and not keys.use_relative:
        raise SuppleError(f"{obj.name!r} has absolute shape keys, which do not add up: turn on Relative")
    if keys and keys.animation_data and keys.animation_data.use_tweak_mode:
        raise SuppleError(f"The shape keys of {obj.name!r} are in NLA tweak mode: press Tab in the NLA editor")


def make_bakeable(meshes: list[Object]) -> list[Object]:
    """Replace those that cannot take shape keys, and return their copies."""
    return replace_with_copies([obj for obj in meshes if obstacle(obj)])


def replace_with_copies(objects: list[Object]) -> list[Object]:
    """Local copies with mirrors and arrays applied. The originals are disabled in viewports and renders."""
    for obj in objects:
        if obj.library:
            raise SuppleError(f"{obj.name!r} is linked from another file: choose Object > Library Override > Make")
    copies = [_bakeable_copy(obj) for obj in objects]
    for obj, copy in zip(objects, copies, strict=True):
        local = [c for c in obj.users_collection if not (c.library or c.override_library)]
        for collection in local or [bpy.context.scene.collection]:
            collection.objects.link(copy)
        if obj.override_library:
            obj.override_library.is_system_override = False  # or hiding it would not be saved
        obj.hide_viewport = obj.hide_render = True
    return copies


@contextmanager
def as_shown(obj: Object) -> Iterator[Object]:
    """The mesh; or, if it is mirrored or arrayed, a whole copy for a moment."""
    copy = _bakeable_copy(obj) if _repeaters(obj) else None
    try:
        yield copy or obj
    finally:
        bpy.data.batch_remove({copy, copy.data, copy.data.shape_keys} - {None} if copy else ())


def _repeaters(obj: Object) -> list[bpy.types.Modifier]:
    return [m for m in obj.modifiers if m.type in _REPEATERS and (m.show_viewport or m.show_render)]


def _bakeable_copy(obj: Object) -> Object:
    copy = obj.copy()
    if copy.override_library:
        copy = copy.make_local(clear_liboverride=True)
    copy.name = f"{obj.name}.bakeable"
    copy.data = obj.data.copy()
    if _repeaters(copy):
        _apply_repeaters(copy)
    return copy


def _apply_repeaters(obj: Object) -> None:
    """Blender applies no modifier to a mesh with shape keys, so each key goes through the modifiers on its own."""
    half, bare = obj.data, obj.copy()
    keys = list(half.shape_keys.key_blocks) if half.shape_keys else []
    bare.data = half.copy()
    clear_keys(bare)
    applied = {modifier.name for modifier in _repeaters(obj)}
    for modifier in bare.modifiers:
        modifier.show_viewport = modifier.name in applied
    basis = read_points(half.vertices)
    try:
        with scratch_scene([bare]) as scene:
            scene.frame_set(0)
            depsgraph = scene.view_layers[0].depsgraph
            obj.data = bpy.data.meshes.new_from_object(
                bare.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
            )
            whole = read_points(obj.data.vertices)
            for key in keys:
                # A tiny share of the key, scaled up again, cannot change which vertices the mirror merges.
                offsets = read_points(key.points) - basis
                share = min(1.0, 2e-4 / max(float(np.abs(offsets).max()), 1e-12))
                for attempt in (1.0, share):
                    bare.data.vertices.foreach_set("co", (basis + attempt * offsets).ravel())
                    bare.data.update()
                    scene.frame_set(0)
                    moved = read_points(bare.evaluated_get(depsgraph).data.vertices)
                    if len(moved) == len(whole):
                        break
                else:
                    raise SuppleError(
                        f"Shape key {key.name!r} of {obj.name!r} opens the mirror's seam: apply the mirror by hand"
                    )
                obj.shape_key_add(name=key.name, from_mix=False).points.foreach_set(
                    "co", (whole + (moved - whole) / attempt).ravel()
                )
    except SuppleError:
        bpy.data.batch_remove({obj, obj.data, half, half.shape_keys})
        raise
    finally:
        bpy.data.batch_remove([bare, bare.data])
    _copy_key_settings(half, obj.data)
    bpy.data.batch_remove({half, half.shape_keys} - {None})
    for name in applied:
        obj.modifiers.remove(obj.modifiers[name])


def _copy_key_settings(source: Any, target: Any) -> None:
    if not source.shape_keys:
        return
    blocks = target.shape_keys.key_blocks
    for key, copy in zip(source.shape_keys.key_blocks, blocks, strict=True):
        for name in ("slider_min", "slider_max", "value", "mute", "vertex_group"):
            setattr(copy, name, getattr(key, name))
        copy.relative_key = blocks[key.relative_key.name]
    copy_key_records(source.shape_keys, target.shape_keys)
    if animation := source.shape_keys.animation_data:
        _copy_nla(animation, target.shape_keys.animation_data_create())
        Assignment.of(source.shape_keys).apply(target.shape_keys)
        for driver in animation.drivers:
            target.shape_keys.animation_data_create().drivers.from_existing(src_driver=driver)


def _copy_nla(source: bpy.types.AnimData, target: bpy.types.AnimData) -> None:
    target.use_nla = source.use_nla
    for track in source.nla_tracks:
        copy = target.nla_tracks.new()
        copy.name, copy.mute = track.name, track.mute
        for strip in (strip for strip in track.strips if strip.action):
            # Made beyond the end and then moved, for at its action's full length it might not fit.
            added = copy.strips.new(strip.name, int(strip.frame_end) + 1, strip.action)
            added.action_slot, values = strip.action_slot, editable_values(strip)
            first = ("action_frame_end", "action_frame_start", "action_frame_end", "scale", "repeat")
            rest = (name for name in values if "frame" not in name and "slot" not in name and name not in first)
            for name in (*first, "frame_start_raw", "frame_end_raw", *rest):
                setattr(added, name, values[name])
