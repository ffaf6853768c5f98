"""Measuring how well a character stands on the floor."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Bools, Floats
from ...core.errors import SuppleError
from ...humanoid.contacts import find_planted
from ...humanoid.parts import SIDES
from ...humanoid.stance import Stance
from ...rig.character import Character
from ...rig.clip import Clip
from .proxy import Proxy
from .tuning import SOLE


@dataclass(frozen=True)
class Footing:
    """In the scene's units."""

    slide: float  # a second: mean speed of a planted sole's slowest point
    gap: float  # mean distance of a planted sole from the floor
    below_floor: float  # the deepest that any skin goes
    worst_frame: int  # from 0
    planted_frames: int


def measure_footing(proxy: Proxy, transforms: Floats, fps: float, planted: list[Bools] | None = None) -> Footing:
    """`planted` says when each foot should be on the floor. By default, whenever it is low and nearly at rest."""
    floor, leg = proxy.stance.floor, proxy.stance.leg_length
    depths = np.maximum(floor - proxy.skin.posed(transforms, proxy.owners >= 0, slice(2, 3)).min((1, 2)), 0.0)
    badness, slides, gaps = depths.astype(np.float64), [], []
    for index, side in enumerate(SIDES):
        skin = proxy.below(f"shin.{side}")[proxy.owners]
        if not skin.any() or len(depths) < 2:
            continue
        points = proxy.skin.posed(transforms, skin)
        lowest = points[..., 2].min(1)
        is_sole = points[1:, :, 2] < lowest[1:, None] + SOLE * leg
        slide = np.where(is_sole, np.linalg.norm(np.diff(points[..., :2], axis=0), axis=-1), np.inf).min(1) * fps
        gap = np.abs(lowest[1:] - floor)
        if planted is None:
            is_down = find_planted(points, floor, 2 * leg, fps, is_foot=True) & (lowest < floor + 0.06 * leg)
            down = is_down[1:] & is_down[:-1] & (np.abs(np.diff(lowest)) * fps < 0.1 * leg)
        else:
            down = planted[index][1:] & planted[index][:-1]
        badness[1:] = np.maximum(badness[1:], down * np.maximum(gap, 0.2 * slide))  # the slide of a fifth of a second
        slides += slide[down].tolist()
        gaps += gap[down].tolist()
    count = max(len(slides), 1)
    return Footing(sum(slides) / count, sum(gaps) / count, float(depths.max()), int(badness.argmax()), len(slides))


def check_footing(figure: Character, motion: Clip) -> Footing:
    """Of any clip on its own character."""
    if not (stance := Stance.of(figure)):
        raise SuppleError(f"No arms and legs found in {figure.name!r}: only bodies with four limbs can be checked")
    proxy = Proxy(stance, set(range(len(stance.joints))))
    return measure_footing(proxy, motion.transforms[:, proxy.bones], motion.fps)
