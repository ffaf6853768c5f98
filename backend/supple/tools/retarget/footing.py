"""Measuring how well a character stands on the floor."""

from dataclasses import dataclass

import numpy as np
import torch

from ...core.arrays import Bools
from ...core.errors import SuppleError
from ...core.linalg.tensors import to_array, to_tensor
from ...humanoid.body_parts import find_parts, stands_on_four_legs
from ...humanoid.parts import SIDES, Figure, missing_parts
from ...humanoid.stance import Stance
from ...rig.character import Motion
from ...rig.kinematics import Pose
from .puppet import Puppet

_SOLE = 0.02  # leg lengths above a foot's lowest point


@dataclass(frozen=True)
class Footing:
    """In the scene's units."""

    slide: float  # a second: mean speed of a planted sole's slowest point
    gap: float  # mean distance of a planted sole from the floor
    below_floor: float  # the deepest that any skin goes
    worst_frame: int  # from 0
    planted_frames: int


def measure_footing(puppet: Puppet, pose: Pose, fps: float, planted: list[Bools] | None = None) -> Footing:
    """`planted` says when each foot should be on the floor. By default, whenever it is low and nearly at rest."""
    floor, leg = puppet.stance.floor, puppet.stance.leg_length
    depths = np.maximum(floor - to_array(puppet.lowest(pose, np.ones(len(puppet.owners), bool))), 0.0)
    badness, slides, gaps = depths.astype(np.float64), [], []
    for index, side in enumerate(SIDES):
        skin = puppet.below(f"shin.{side}")[puppet.owners]
        if not skin.any() or len(depths) < 2:
            continue
        points = to_array(puppet.skin_points(pose, skin))
        lowest = points[..., 2].min(1)
        is_sole = points[1:, :, 2] < lowest[1:, None] + _SOLE * leg
        slide = np.where(is_sole, np.linalg.norm(np.diff(points[..., :2], axis=0), axis=-1), np.inf).min(1) * fps
        gap = np.abs(lowest[1:] - floor)
        if planted is None:
            down = (lowest[1:] < floor + 0.06 * leg) & (slide < 0.3 * leg) & (np.abs(np.diff(lowest)) * fps < 0.1 * leg)
        else:
            down = planted[index][1:] & planted[index][:-1]
        badness[1:] = np.maximum(badness[1:], down * np.maximum(gap, 0.2 * slide))  # the slide of a fifth of a second
        slides += slide[down].tolist()
        gaps += gap[down].tolist()
    count = max(len(slides), 1)
    return Footing(sum(slides) / count, sum(gaps) / count, float(depths.max()), int(badness.argmax()), len(slides))


def check_footing(figure: Figure, motion: Motion) -> Footing:
    """Of any clip on its own character."""
    parts = find_parts(figure).parts
    if missing := missing_parts(parts):
        raise SuppleError(
            f"No {', '.join(missing)} found in {figure.name!r}: only bodies with four limbs can be checked"
        )
    stance = Stance(figure, parts, figure.skeleton.heads, stands_on_four_legs(figure, parts))
    puppet = Puppet(stance, set(range(len(stance.joints))), torch.device("cpu"))
    moved = (motion.transforms[:, puppet.bones, :3, :3], figure.joints(motion)[:, puppet.bones])
    return measure_footing(puppet, Pose(*(to_tensor(values, puppet.device) for values in moved)), motion.fps)
