"""What a pose estimator would give for a known clip, for tests and benchmarks."""

import numpy as np

from supple.core.arrays import Floats
from supple.humanoid.body_parts import find_parts
from supple.humanoid.stance import Stance
from supple.io.tracks.names import LAYOUTS
from supple.rig.character import Character
from supple.rig.clip import Clip
from supple.rig.rotations import transform_points

LEG_METRES = 0.83  # of a person of 175 cm
_PARTS = {"hip": "thigh", "knee": "shin", "ankle": "foot", "foot": "toe", "foot_index": "toe", "collar": "clavicle"}
_PARTS |= {"shoulder": "upper_arm", "elbow": "forearm", "wrist": "hand", "pelvis": "hips", "thorax": "neck"}
# What carries each landmark, and how far outwards, backwards and upwards of that it lies on a T-pose, in metres.
_LANDMARKS = {
    **dict.fromkeys(("eye", "eye_inner", "eye_outer"), ("head", (0.03, -0.08, 0.08))),
    "nose": ("head", (0, -0.11, 0.04)),
    "ear": ("head", (0.07, 0, 0.06)),
    "mouth": ("head", (0.02, -0.09, 0)),
    "hand": ("hand", (0.08, 0, 0)),
    "index": ("hand", (0.09, -0.03, 0)),
    "pinky": ("hand", (0.08, 0.03, 0)),
    "thumb": ("hand", (0.04, -0.04, 0)),
    "heel": ("foot", (0, 0.04, -0.04)),
}


def estimate(figure: Character, motion: Clip, layout: str, count: int, noise: float = 0.0) -> Floats:
    """(F, count, 3) in metres on a person's scale, with white noise of that deviation on each axis."""
    parts = find_parts(figure, motion).parts
    stance = Stance(figure, parts, figure.skeleton.heads, four_legged=False)
    scale, back, columns = LEG_METRES / stance.leg_length, figure.skeleton.path(parts["hips"], parts["chest"]), []
    spine = {"spine1": back[0], "spine2": back[len(back) // 2], "spine": back[len(back) // 2], "spine3": back[-1]}
    for name in LAYOUTS[layout][count]:
        side = "L" if "left" in name else "R"
        own = name.replace("left", "").replace("right", "").strip("_")
        part, offset = (_PARTS[own], (0, 0, 0)) if own in _PARTS else _LANDMARKS.get(own, (own, (0, 0, 0)))
        bone = (parts | spine).get(part, parts.get(f"{part}.{side}", parts["head"]))
        place = (
            figure.skeleton.heads[bone] + stance.body @ np.multiply(offset, (1 if side == "L" else -1, 1, 1)) / scale
        )
        columns.append(transform_points(motion.transforms[:, bone], place))
    joints = scale * np.stack(columns, 1)
    return joints + np.random.default_rng(0).normal(0, noise, joints.shape)
