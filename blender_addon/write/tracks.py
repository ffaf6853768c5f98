"""Rotations and bases as continuous tracks, in each bone's own rotation mode."""

import numpy as np
from bpy.types import Object, PoseBone
from scipy.spatial.transform import Rotation

from supple.core.arrays import Floats, unit
from supple.rig.rotations import nearest_rotations

from ..read.playback import rotation_channel

AT_REST = {
    "location": (0, 0, 0),
    "scale": (1, 1, 1),
    "rotation_quaternion": (1, 0, 0, 0),
    "rotation_euler": (0, 0, 0),
    "rotation_axis_angle": (0, 0, 1, 0),
}


def rig_size(rig: Object) -> float:
    return max(bone.head_local.length for bone in rig.data.bones) or 1.0


def bone_tracks(bone: PoseBone, bases: Floats, size: float) -> dict[str, Floats]:
    """Continuous tracks in the bone's own rotation mode, and its location if that moves."""
    locations = bases[:, :3, 3]
    if not bone.bone.use_local_location:  # it is then given along the parent's axes
        locations = locations @ np.array(bone.bone.matrix).T
    moves = np.abs(locations).max() > 1e-4 * size and not bone.bone.use_connect
    return rotation_track(bone, nearest_rotations(bases[:, :3, :3])) | ({"location": locations} if moves else {})


def rotation_track(owner: PoseBone | Object, matrices: Floats) -> dict[str, Floats]:
    """(F, 3, 3) rotations as one continuous track, in the owner's own rotation mode."""
    rotations = Rotation.from_matrix(matrices, assume_valid=True)
    quaternions = rotations.as_quat(canonical=True, scalar_first=True)
    flips = np.cumsum(np.append(False, (quaternions[1:] * quaternions[:-1]).sum(1) < 0))
    tracks = quaternions = quaternions * (1 - 2 * (flips % 2))[:, None]
    if owner.rotation_mode == "AXIS_ANGLE":
        sines = np.linalg.norm(quaternions[:, 1:], axis=1, keepdims=True)
        axes = np.where(sines > 1e-9, quaternions[:, 1:] / np.maximum(sines, 1e-9), [0.0, 1.0, 0.0])
        signs = (1 - 2 * (np.cumsum(np.append(False, (axes[1:] * axes[:-1]).sum(1) < 0)) % 2))[:, None]
        tracks = np.hstack([2 * np.unwrap(np.arctan2(signs * sines, quaternions[:, :1]), axis=0), signs * axes])
    elif owner.rotation_mode != "QUATERNION":
        tracks = _continuous_eulers(rotations, owner.rotation_mode)
    return {rotation_channel(owner): tracks}


def _continuous_eulers(rotations: Rotation, order: str) -> Floats:
    """Every rotation has two sets of angles; keep to the one that is nearer to the frame before."""
    angles = rotations.as_euler(order.lower(), suppress_warnings=True)
    others = np.pi + angles * [1, -1, 1]

    def distance(later: Floats) -> Floats:
        return np.abs((later[1:] - angles[:-1] + np.pi) % (2 * np.pi) - np.pi).sum(1)

    is_other = np.cumsum(np.append(False, distance(others) < distance(angles))) % 2
    return np.unwrap(np.where(is_other[:, None], others, angles), axis=0)[:, [order.index(axis) for axis in "XYZ"]]


def nearest_form(channel: str, mode: str, new: Floats, old: Floats) -> Floats:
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


def relative_quaternions(first: Floats, second: Floats) -> Floats:
    """first⁻¹ · second, as unit WXYZ."""
    (a, u), (b, v) = (np.split(unit(quaternions), [1], axis=1) for quaternions in (first, second))
    return np.hstack([a * b + (u * v).sum(1, keepdims=True), a * v - b * u - np.cross(u, v)])
