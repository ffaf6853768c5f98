"""The joints of SMPL and its successors, and a person's proportions for them where there is no model file."""

import numpy as np

from ...core.arrays import Floats, Ints
from .names import SMPL_BODY

_DIGITS = {"index": 0.025, "middle": 0.0, "pinky": -0.045, "ring": -0.025, "thumb": 0.045}  # to how far forward each is
_HANDS = tuple(f"{side}_{digit}{joint}" for side in ("left", "right") for digit in _DIGITS for joint in (1, 2, 3))
JOINT_NAMES = {
    22: SMPL_BODY,
    24: (*SMPL_BODY, "left_hand", "right_hand"),
    52: (*SMPL_BODY, *_HANDS),
    55: (*SMPL_BODY, "jaw", "left_eye", "right_eye", *_HANDS),
}
_LIMB_PARTS = {"thigh": "hip", "shin": "knee", "foot": "ankle", "toe": "foot", "clavicle": "collar"}
_LIMB_PARTS |= {"upper_arm": "shoulder", "forearm": "elbow", "hand": "wrist"}
BODY_PARTS = {"hips": "pelvis", "chest": "spine3", "neck": "neck", "head": "head"} | {
    f"{part}.{side[0].upper()}": f"{side}_{joint}" for part, joint in _LIMB_PARTS.items() for side in ("left", "right")
}

# The left and middle joints: each one's parent, and its offset from that in centimetres.
_JOINTS = {
    "pelvis": ("", (0, -23, 2)),
    "spine1": ("pelvis", (0, 11, -3)),
    "spine2": ("spine1", (0, 14, 0)),
    "spine3": ("spine2", (0, 5, 3)),
    "neck": ("spine3", (0, 21, -4)),
    "head": ("neck", (0, 8, 5)),
    "jaw": ("head", (0, -1, 1)),
    "eye": ("head", (3, 4, 7)),
    "hip": ("pelvis", (7, -9, -1)),
    "knee": ("hip", (3, -38, 0)),
    "ankle": ("knee", (-1, -40, -4)),
    "foot": ("ankle", (2, -6, 12)),
    "collar": ("spine3", (8, 12, -3)),
    "shoulder": ("collar", (9, 3, -1)),
    "elbow": ("shoulder", (26, -1, -3)),
    "wrist": ("elbow", (25, 1, 0)),
    "hand": ("wrist", (8, -1, -1)),
}
for _digit, _forward in _DIGITS.items():
    _along = (2, 0, 2) if _digit == "thumb" else (3, 0, 0)
    _JOINTS[f"{_digit}1"] = ("wrist", (4, -2, 3) if _digit == "thumb" else (10, -1, round(100 * _forward)))
    _JOINTS |= {f"{_digit}{joint}": (f"{_digit}{joint - 1}", _along) for joint in (2, 3)}


def parents_of(names: tuple[str, ...]) -> Ints:
    def parent(name: str) -> int:
        side, _, own = name.rpartition("_")
        above = _JOINTS[own][0]
        return next((names.index(each) for each in (f"{side}_{above}", above) if each in names), -1)

    return np.array([parent(name) for name in names])


def stand_in_joints(names: tuple[str, ...]) -> Floats:
    """(J, 3) at rest, in metres and SMPL's axes."""
    joints = np.zeros((len(names), 3))
    for index, (name, parent) in enumerate(zip(names, parents_of(names), strict=True)):
        offset = np.array(_JOINTS[name.rpartition("_")[2]][1]) * [
            -0.01 if name.startswith("right") else 0.01,
            0.01,
            0.01,
        ]
        joints[index] = offset + (joints[parent] if parent >= 0 else 0)
    return joints
