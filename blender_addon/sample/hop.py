"""A cycle of two hops with swinging limbs, for the sample's skeleton."""

from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import Action, Object
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from supple.core.arrays import Floats

from ..blender.actions import Assignment, channelbag
from ..blender.curves import new_curve, write_keyframes
from ..blender.sampling import scene_fps

CYCLE_SECONDS = 1.5
_FLIGHT_SECONDS = 0.34
_GRAVITY = 9.81 / 0.84  # leg lengths per second squared


@dataclass(frozen=True)
class _HopBones:
    """Bone names; the pairs are left, then right."""

    hips: str = "pelvis"
    chest: str = "spine_02"
    thighs: tuple[str, str] = ("thigh_l", "thigh_r")
    shins: tuple[str, str] = ("calf_l", "calf_r")
    feet: tuple[str, str] = ("foot_l", "foot_r")
    arms: tuple[str, str] = ("upperarm_l", "upperarm_r")


_BONES = _HopBones()


def add_hop(rig: Object, frame_count: int | None = None, arm_drop: float = 0.0) -> Action:
    """Key and play the hop from frame 1: one cycle, whose last frame repeats the first, or `frame_count` frames.

    `arm_drop` lowers the arms towards the body, in radians.
    """
    bones = _BONES
    times = np.arange(frame_count or round(CYCLE_SECONDS * scene_fps()) + 1) / scene_fps()
    leg = (rig.data.bones[bones.thighs[0]].head_local - rig.data.bones[bones.feet[0]].head_local).length
    height, airborne = _bounce(times)
    crouch = np.arccos(1 + np.minimum(height, 0.0))  # bending the thigh and shin by this leaves the foot where it was
    swing = np.sin(2 * np.pi * times / CYCLE_SECONDS - 1.2)

    turns = {bones.chest: np.outer(0.5 * crouch, [1, 0, 0]) + np.outer(0.3 * swing, [0, 0, 1])}
    for index, side in enumerate((1, -1)):
        kick = 0.45 * side * swing * airborne
        turns[bones.thighs[index]] = np.outer(kick - crouch, [1, 0, 0])
        turns[bones.shins[index]] = np.outer(2 * crouch + 0.3 * airborne, [1, 0, 0])
        turns[bones.feet[index]] = np.outer(0.2 * airborne - crouch, [1, 0, 0])
        turns[bones.arms[index]] = np.outer(-0.6 * side * swing, [1, 0, 0]) + np.outer(
            side * (arm_drop - 0.2 - height), [0, 1, 0]
        )

    action = bpy.data.actions.new("Hop")
    slot = action.slots.new("OBJECT", rig.name)

    def key(name: str, channel: str, tracks: Floats) -> None:
        for index, values in enumerate(tracks.T):
            curve = new_curve(channelbag(action, slot), rig.pose.bones[name].path_from_id(channel), index, name)
            write_keyframes(curve, 1.0 + np.arange(len(times)), values)

    def to_bone(name: str, vectors: ArrayLike) -> Floats:
        return np.asarray(vectors, np.float64) @ np.array(rig.data.bones[name].matrix_local)[:3, :3]

    key(bones.hips, "location", to_bone(bones.hips, np.outer(leg * height, [0, 0, 1])))
    for name, vectors in turns.items():
        key(name, "rotation_quaternion", Rotation.from_rotvec(to_bone(name, vectors)).as_quat(scalar_first=True))
    Assignment(action, slot.handle).apply(rig)
    return action


def _bounce(times: Floats) -> tuple[Floats, Floats]:
    """The hips' height in leg lengths, and a bump from 0 to 1 while they are in the air."""
    stance, speed = CYCLE_SECONDS / 2 - _FLIGHT_SECONDS, _GRAVITY * _FLIGHT_SECONDS / 2
    in_hop = (times + stance / 2) % (CYCLE_SECONDS / 2)
    flown = np.maximum(in_hop - stance, 0.0)
    # The legs take the landing at full speed, so the path has no kink.
    share = np.minimum(in_hop / stance, 1.0)
    dip = speed * stance * share * (1 - share) * (1 - 0.9 * share * (1 - share))
    return speed * flown - _GRAVITY * flown**2 / 2 - dip, np.sin(np.pi * flown / _FLIGHT_SECONDS) ** 2
