"""Which way a body faces, as an angle about the vertical: 0 where its left is along X."""

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.arrays import UP, Floats, unit
from ...humanoid.parts import pair
from ...humanoid.stance import Stance
from ...rig.rotations import turn_vectors

_LEVEL = np.radians(60)  # from upright: hips that tilt further roll or wheel, and say nothing of the heading
_CRAWLING = np.radians(20)  # beyond its least tilt, for a body that never stands
_ON_ITS_SIDE = 0.5  # a line through the hips whose shadow on the floor is shorter than this points nowhere


def find_headings(stance: Stance, hips: Floats) -> Floats:
    """(F,) unwrapped, from the hips' (F, 3, 3) or (F, 4, 4) motion. While they are level, the last good one holds."""
    left = turn_vectors(hips, _left(stance))
    tilts = np.arccos(turn_vectors(hips, stance.body[:, 2])[:, 2].clip(-1, 1))
    is_good = (tilts < max(_LEVEL, tilts.min() + _CRAWLING)) & (np.hypot(left[:, 0], left[:, 1]) > _ON_ITS_SIDE)
    latest = np.maximum.accumulate(np.where(is_good, np.arange(len(left)), is_good.argmax()))
    return np.unwrap(np.arctan2(left[latest, 1], left[latest, 0]))


def rest_heading(stance: Stance) -> float:
    return float(np.arctan2(stance.body[1, 0], stance.body[0, 0]))


def yaws(angles: Floats | float) -> Floats:
    """(..., 3, 3) rotations about the vertical."""
    return Rotation.from_rotvec(np.multiply.outer(angles, UP)).as_matrix()


def _left(stance: Stance) -> Floats:
    return unit(np.subtract(*stance.joints[pair(stance.parts, "thigh")]))
