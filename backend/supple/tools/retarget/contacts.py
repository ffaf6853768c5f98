"""When a performer's heels, toes, hands and knees are planted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...core.arrays import UP, Bools, Floats, runs, unit
from ...humanoid.parts import ARM, LEG, SIDES, limb_bones
from ...humanoid.stance import swing
from .performance import Performance

CONTACT_PARTS = tuple(f"{part}.{side}" for part in ("heel", "toe", "hand", "knee") for side in SIDES)

# Speeds are body heights a second, and heights body heights.
_SLOW, _STILL = 0.11, 0.04
_ON_THE_FLOOR, _TREMBLE = 0.045, 0.025
_SHORTEST_HOLD = 0.25  # seconds, for anything but a foot on the floor


@dataclass(frozen=True)
class Contact:
    part: str  # from CONTACT_PARTS
    first: int  # frames of the result, from 0, inclusive
    last: int


def contact_mask(contacts: list[Contact], frame_count: int, *parts: str) -> Bools:
    mask = np.zeros(frame_count, bool)
    for contact in contacts:
        if contact.part in parts:
            mask[max(contact.first, 0) : max(contact.last + 1, 0)] = True
    return mask


class Ground:
    """How a performance meets the ground, which a capture file does not say."""

    def __init__(self, performance: Performance) -> None:
        self._performance, self._stance = performance, performance.stance
        self._frames = self._stance.frames({})

    @cached_property
    def floor(self) -> float:
        stance = self._stance
        if stance.figure.vertices is not None:
            return stance.floor
        heights = np.concatenate([self._lowest(f"{part}.{side}") for part in ("heel", "toe") for side in SIDES])
        speeds = np.concatenate([self._speed(f"{part}.{side}") for part in ("heel", "toe") for side in SIDES])
        return float(
            np.percentile(heights[speeds < _SLOW], 15) if (speeds < _SLOW).any() else np.percentile(heights, 3)
        )

    @cached_property
    def sole_corrections(self) -> dict[str, Floats]:
        """Rotations that level each foot and toe of a bare skeleton where it stands, for capture often tilts them."""
        performance, stance, corrections = self._performance, self._stance, {}
        for side in SIDES if stance.figure.vertices is None and not stance.four_legged else ():
            ankle = performance.joints[:, stance.parts[f"foot.{side}"]]
            standing = self._speeds(ankle[:, None]) < _SLOW
            if standing.sum() < 3:
                continue
            standing &= ankle[:, 2] < np.percentile(ankle[standing, 2], 30) + 0.005 * performance.height
            for part in (part for part in (f"foot.{side}", f"toe.{side}") if part in stance.parts):
                normal = unit(np.median(UP @ performance.rotations[standing, stance.parts[part]], axis=0))
                if normal @ self._frames[part][:, 2] > np.cos(np.radians(28)):  # more is standing on tiptoe
                    corrections[part] = swing(self._frames[part][:, 2], normal)
        return corrections

    def clearance(self, *parts: str) -> Floats:
        """(F,) how far the lowest of some parts is above the floor."""
        heights: Floats = np.min([self._lowest(part) for part in parts], axis=0) - self.floor
        return heights

    def level(self, run: slice, *parts: str) -> float:
        """The height of what those parts rest on during some frames: 0 for the floor, more for a stair."""
        heights = np.min([self._points[part][run, :, 2].min(1) for part in parts], axis=0) - self.floor
        return 0.0 if heights.min() < _ON_THE_FLOOR * self._performance.height else float(np.median(heights))

    def find_contacts(self, judged: dict[str, Bools]) -> list[Contact]:
        """`judged` has (F,) frames on which some parts count as planted, whatever their speed."""
        performance, contacts = self._performance, []
        shortest = max(2, round(_SHORTEST_HOLD * performance.fps))
        for part in CONTACT_PARTS:
            speed, height = self._speed(part), self.clearance(part) / performance.height
            is_foot = part.startswith(("heel", "toe")) or (self._stance.four_legged and part.startswith("hand"))
            planted = (speed < _SLOW * (1 if is_foot else 1.5)) & (height < _ON_THE_FLOOR)
            if is_foot:
                rising = np.abs(np.gradient(height)) * performance.fps if len(height) > 1 else height * 0
                whole_foot = self.clearance(*(f"{end}.{part[-1]}" for end in ("heel", "toe"))) / performance.height
                on_a_stair = (speed < _STILL) & (rising < _STILL) & (whole_foot >= _ON_THE_FLOOR)
                planted |= ndimage.binary_opening(on_a_stair, np.ones(shortest)) | judged.get(part, False)
            else:
                planted = ndimage.binary_opening(planted, np.ones(max(2, shortest // 3)))
            for gap in runs(~planted):  # a part that comes down where it lifted a moment ago has only trembled
                if gap.start and gap.stop < len(planted) and gap.stop - gap.start <= shortest:
                    places = self._points[part][gap.start - 1 : gap.stop + 1]
                    planted[gap] = (
                        np.linalg.norm(places - places[0], axis=-1).max(0).min() < _TREMBLE * performance.height
                    )
            contacts += [Contact(part, run.start, run.stop - 1) for run in runs(planted)]
        return sorted(contacts, key=lambda contact: contact.first)

    def _lowest(self, part: str) -> Floats:
        lowest: Floats = self._points[part][..., 2].min(1)
        return lowest

    def _speed(self, part: str) -> Floats:
        return self._speeds(self._points[part])

    def _speeds(self, points: Floats) -> Floats:
        """(F,) horizontal speed of the slowest of (F, N, 3) points, on the slower side of each frame."""
        steps = np.linalg.norm(np.diff(points[..., :2], axis=0), axis=-1).min(1)
        steps = np.pad(steps, 1, constant_values=np.inf) * self._performance.fps / self._performance.height
        return np.minimum(steps[:-1], steps[1:])

    @cached_property
    def _points(self) -> dict[str, Floats]:
        """(F, N, 3) for each contact part: where it would touch."""
        performance, stance, points = self._performance, self._stance, {}
        parts, height = stance.parts, performance.height

        def carried(bone: int, *places: Floats) -> Floats:
            arms = np.array(places) - stance.joints[bone]
            return performance.joints[:, bone, None] + arms @ performance.rotations[:, bone].swapaxes(-1, -2)

        for side in SIDES:
            (_, knee, foot), (_, elbow, hand) = limb_bones(parts, LEG, side), limb_bones(parts, ARM, side)
            frame = self.sole_corrections.get(f"foot.{side}", np.eye(3)) @ self._frames.get(f"foot.{side}", stance.body)
            _, back, up = frame.T
            ankle, toe = stance.joints[foot], parts.get(f"toe.{side}", foot)
            heel = ankle - stance.ankle_height * up
            ball = heel - back * max((ankle - stance.joints[toe]) @ back, 0.07 * height * (toe == foot))
            points[f"heel.{side}"] = carried(foot, heel, ankle)
            # No skeleton says where its toes end, so several places are tried.
            bases = (ball, stance.joints[toe]) if toe != foot else (ball,)
            tip = carried(toe, *(base - length * height * back for base in bases for length in (0.02, 0.035, 0.05)))
            points[f"toe.{side}"] = np.concatenate([carried(foot, ball), tip, performance.joints[:, toe, None]], 1)
            wrist, reach = stance.joints[hand], unit(stance.joints[hand] - stance.joints[elbow])
            points[f"hand.{side}"] = carried(hand, wrist, wrist + 0.06 * height * reach) - 0.015 * height * UP
            if stance.four_legged:
                points[f"hand.{side}"] = carried(hand, wrist - up * ((wrist - heel) @ up))
            points[f"knee.{side}"] = performance.joints[:, knee, None] - 0.02 * height * UP
        return points
