"""Putting new keys for some bones over a clip: into its curves, or into a layer that adds the difference."""

from collections.abc import Iterator

import bpy
import numpy as np
from bpy.types import FCurve, Object, PoseBone

from supple.core.arrays import Floats, unit

from ..blender.actions import Assignment, channelbag
from ..blender.curves import new_curve, read_keyframes, write_keyframes
from .posing import AT_REST, BoneKeys, bone_tracks, rig_size

_UNCHANGED = 2e-5  # radians, or shares of the rig's size


def overwrite(rig: Object, clip: Assignment, keys: BoneKeys, frames: Floats) -> None:
    """Give each channel that differs a key on every frame. All other curves stay as they are."""
    bag, repeats = channelbag(clip.action, clip.slot), clip.repeats
    for bone, channel, _, new in _differences(rig, clip, keys, frames):
        for index, values in enumerate(new.T):
            path = bone.path_from_id(channel)
            curve = bag.fcurves.find(path, index=index) or new_curve(bag, path, index, bone.name)
            for modifier in [modifier for modifier in curve.modifiers if modifier.type != "CYCLES"]:
                curve.modifiers.remove(modifier)  # the keys hold what it did
            curve.mute = False
            times, others = read_keyframes(curve)
            early, late = times < frames[0] - 0.01, times > frames[-1] + 0.01  # beyond the action's manual range
            _write(curve, np.r_[times[early], frames, times[late]], np.r_[others[early], values, others[late]], repeats)


def write_layer(rig: Object, name: str, clip: Assignment, keys: BoneKeys, frames: Floats) -> Assignment:
    """A new action that gives the keys when it is combined with the clip."""
    action = bpy.data.actions.new(name)
    slot = action.slots.new("OBJECT", rig.name)
    bag, animated = channelbag(action, slot), {(curve.data_path, curve.array_index) for curve in clip.curves}
    for bone, channel, old, new in _differences(rig, clip, keys, frames):
        path, rest = bone.path_from_id(channel), np.array(AT_REST[channel]) * (channel != "rotation_axis_angle")
        # Under a layer, Blender takes what nothing animates to be at rest, however it was posed; an axis to be zero.
        below = np.where([(path, index) in animated for index in range(len(rest))], old, rest)
        added = _relative_quaternions(below, new) if channel == "rotation_quaternion" else new - below + rest
        for index, values in enumerate(added.T):
            _write(new_curve(bag, path, index, bone.name), frames, values, clip.repeats)
    return Assignment(action, slot.handle)


def set_pose(rig: Object, keys: BoneKeys) -> list[tuple[PoseBone, str]]:
    """Pose the rig as on the keys' only frame. Returns the channels that have changed."""
    changed = []
    for bone, channel, _, new in _differences(rig, Assignment(), keys, np.zeros(1)):
        setattr(bone, channel, new[0].tolist())
        changed.append((bone, channel))
    return changed


def _write(curve: FCurve, frames: Floats, values: Floats, repeats: bool) -> None:
    write_keyframes(curve, frames, values)
    if repeats and not curve.modifiers:
        curve.modifiers.new("CYCLES")


def _differences(
    rig: Object, clip: Assignment, keys: BoneKeys, frames: Floats
) -> Iterator[tuple[PoseBone, str, Floats, Floats]]:
    """The channels that the keys change, with their (F, width) values before and after."""
    curves = {(curve.data_path, curve.array_index): curve for curve in clip.curves if not curve.mute}
    size, times = rig_size(rig), frames.tolist()
    for name, bases in zip(keys.names, keys.bases.swapaxes(0, 1), strict=True):
        bone = rig.pose.bones[name]
        for channel, tracks in bone_tracks(bone, bases, size).items():
            old = np.tile(getattr(bone, channel)[:], (len(frames), 1))
            for index in range(old.shape[1]):
                if curve := curves.get((bone.path_from_id(channel), index)):
                    old[:, index] = [curve.evaluate(time) for time in times]
            new = _nearest_form(channel, bone.rotation_mode, tracks, old)
            differs = np.abs(new - old).max(1, keepdims=True) > _UNCHANGED * (size if channel == "location" else 1)
            if differs.any():
                yield bone, channel, old, np.where(differs, new, old)


def _nearest_form(channel: str, mode: str, new: Floats, old: Floats) -> Floats:
    """The same rotations, written as near to the old values as they can be."""
    if channel == "location":
        return new
    if channel == "rotation_quaternion":
        forms = np.array([new, -new]) * np.linalg.norm(old, axis=1, keepdims=True)
    elif channel == "rotation_euler":
        forms = np.array([new, np.pi + new * [-1 if axis == mode[1] else 1 for axis in "XYZ"]])
        forms -= 2 * np.pi * np.rint((forms - old) / (2 * np.pi))
    else:
        forms = np.array([new, -new])
        forms[..., 0] -= 2 * np.pi * np.rint((forms[..., 0] - old[:, 0]) / (2 * np.pi))
    nearest: Floats = forms[np.abs(forms - old).sum(-1).argmin(0), np.arange(len(old))]
    return nearest


def _relative_quaternions(first: Floats, second: Floats) -> Floats:
    """first⁻¹ · second, as unit WXYZ."""
    (a, u), (b, v) = (np.split(unit(quaternions), [1], axis=1) for quaternions in (first, second))
    return np.hstack([a * b + (u * v).sum(1, keepdims=True), a * v - b * u - np.cross(u, v)])
