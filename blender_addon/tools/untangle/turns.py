"""How far a pose was changed."""

import numpy as np

from supple.core.arrays import Ints, unit
from supple.rig.character import Character
from supple.rig.clip import Clip

_SHORTEST_LIMB = 0.08  # of the body's size: a forearm counts, and a link of the spine or a finger does not


def turn_figures(character: Character, joints: Ints, before: Clip, after: Clip) -> dict[str, float]:
    """The mean and the largest angle between the limbs' directions. A limb leads from one of the joints to the next."""
    skeleton, limbs = character.skeleton, []
    for end in joints:
        start = skeleton.parents[end]
        while start >= 0 and start not in joints:
            start = skeleton.parents[start]
        if start >= 0 and np.linalg.norm(skeleton.heads[end] - skeleton.heads[start]) > _SHORTEST_LIMB * character.size:
            limbs.append((start, end))
    starts, ends = np.array(limbs, int).reshape(-1, 2).T
    old, new = (unit(places[:, ends] - places[:, starts]) for places in map(character.joints, (before, after)))
    angles = np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(new - old, axis=-1) / 2, 1.0)))
    mean = float(angles.mean()) if limbs else 0.0
    return {"pose_change_deg": mean, "largest_pose_change_deg": float(angles.max(initial=0.0))}


def describe_turn(figures: dict[str, float]) -> str:
    return "Limbs turned by {pose_change_deg:.1f}° on average, {largest_pose_change_deg:.0f}° at most".format(**figures)
