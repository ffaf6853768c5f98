"""What a performance rests on: when each foot, hand and knee and the seat bear weight, and at what height."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, runs, unit
from ...humanoid.contacts import ON_THE_FLOOR, SLOW
from ...humanoid.parts import LEG, SIDES, limb_bones, pair
from ...rig.clip import Contact, contact_mask
from .ground import Ground
from .performer import Performer
from .puppet import ENDS, MIDDLES, PELVIS
from .tuning import KNEELING, LEAST_STEP, SEAT_DEPTH, SEATED_BEHIND, SEATED_SECONDS, SEATED_THIGH

# Each joint of the puppet that can rest on something, and its contact parts.
BEARERS = {
    joint: tuple(f"{kind}.{side}" for kind in kinds)
    for joint, (kinds, side) in zip(
        [*ENDS, *MIDDLES[:2]], product((("heel", "toe"), ("hand",), ("knee",)), SIDES), strict=True
    )
} | {PELVIS: ("seat",)}


@dataclass(frozen=True)
class Support:
    joint: int  # from BEARERS
    frames: slice
    level: float  # in legs above the source's floor

    @property
    def middle(self) -> int:
        return int(self.frames.start + self.frames.stop - 1) // 2


def find_supports(performer: Performer, ground: Ground, contacts: Sequence[Contact]) -> list[Support]:
    """In the order in which they begin."""
    count, leg = len(performer.joints), performer.stance.leg_length
    heights = {part: (points[..., 2].min(1) - ground.floor) / leg for part, points in ground.points.items()}
    heights["seat"] = (performer.hips[:, 2] - ground.floor) / leg - SEAT_DEPTH
    # Paws are keyed too loosely to tell a shallow step by.
    steps, supports = {} if performer.stance.four_legged else _shallow_steps(heights, contacts), []
    for joint, parts in BEARERS.items():
        lowest = np.min([heights[part] for part in parts], axis=0)
        for run in runs(contact_mask(contacts, count, *parts)):
            is_low = lowest[run].min() < ON_THE_FLOOR * performer.height / leg
            level = steps[parts[0]][run].max() if parts[0] in steps else 0.0
            supports.append(Support(joint, run, float(level if is_low else np.median(lowest[run]))))
    return sorted(supports, key=lambda support: support.frames.start)


def find_seats(performer: Performer, ground: Ground) -> list[Contact]:
    """Where the hips are still, with both thighs raised, and it is no squat."""
    stance, hips, fps = performer.stance, performer.hips, performer.clip.fps
    if stance.four_legged or len(hips) < 2:
        return []
    tops, knees, ankles = (performer.joints[:, pair(stance.parts, part)] for part in ("thigh", "shin", "foot"))
    is_still = np.linalg.norm(np.gradient(hips, axis=0), axis=1) * fps < SLOW * performer.height
    is_raised = (unit(knees - tops)[..., 2] > -SEATED_THIGH).all(1)
    is_behind = np.linalg.norm((hips - ankles.mean(1))[:, :2], axis=1) > SEATED_BEHIND * stance.leg_length
    dangles = ankles[..., 2].min(1) - stance.ankle_height - ground.floor > 2 * ON_THE_FLOOR * performer.height
    seated = ndimage.binary_opening(is_still & is_raised, np.ones(max(1, round(SEATED_SECONDS * fps))))
    seated = ndimage.binary_propagation(seated & (is_behind | dangles), mask=seated)
    return [Contact("seat", run.start, run.stop - 1) for run in runs(seated)]


def find_rests(performer: Performer, ground: Ground, contacts: Sequence[Contact]) -> list[Contact]:
    """Where a free hand, or a knee that kneels, is still in the air. Only a set can say if it rests on something."""
    parts, count, fps, rests = performer.stance.parts, len(performer.joints), performer.clip.fps, []
    for side in SIDES if count > 1 and not performer.stance.four_legged else ():
        thigh, shin = unit(np.diff(performer.joints[:, limb_bones(parts, LEG, side)], axis=1))[..., 2].T
        for part, is_able in ((f"hand.{side}", True), (f"knee.{side}", (thigh < -KNEELING) & (shin > -KNEELING))):
            speeds = np.linalg.norm(np.gradient(ground.points[part], axis=0), axis=-1).min(1) * fps
            is_free = ~contact_mask([replace(each, on="") for each in contacts], count, part)
            is_still = is_able & is_free & (speeds < SLOW * performer.height)
            resting = ndimage.binary_opening(is_still, np.ones(max(1, round(SEATED_SECONDS * fps))))
            rests += [Contact(part, run.start, run.stop - 1) for run in runs(resting)]
    return rests


def _shallow_steps(heights: dict[str, Floats], contacts: Sequence[Contact]) -> dict[str, Floats]:
    """(F,) levels of each heel while its foot stands flat on a step that is as low as capture's errors are large.

    Those errors, and a floor that is not quite level, spread the heights evenly. A step leaves a gap among them.
    """
    count, stands = len(heights["seat"]), []
    for side in SIDES:
        heel, toe = f"heel.{side}", f"toe.{side}"
        is_flat = contact_mask(contacts, count, heel) & contact_mask(contacts, count, toe)
        lowest, highest = np.sort([heights[heel], heights[toe]], axis=0)
        stands += [(float(lowest[run].min()), heel, run) for run in runs(is_flat & (highest - lowest < LEAST_STEP))]
    stands.sort(key=lambda stand: stand[0])
    levels, found = {f"heel.{side}": np.zeros(count) for side in SIDES}, np.array([stand[0] for stand in stands])
    rises = np.diff(found)
    gaps = np.flatnonzero(rises > max(LEAST_STEP, 2 * rises[rises <= LEAST_STEP].max(initial=0.0)))
    for height, heel, run in stands[gaps[0] + 1 :] if len(gaps) else ():
        levels[heel][run] = height - np.median(found[: gaps[0] + 1])
    return levels
