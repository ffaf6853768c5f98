"""Where a performer's floor is, and when its heels, toes, hands and knees are planted."""

from functools import cached_property

import numpy as np

from ...core.arrays import UP, Bools, Floats, runs, unit
from ...humanoid.contacts import SLOW, find_planted, footfalls, slowest_speeds, whole_steps
from ...humanoid.parts import ARM, LEG, SIDES, limb_bones
from ...humanoid.soles import PAWS, paw_skin
from ...humanoid.stance import swing
from ...rig.clip import CONTACT_PARTS, Contact
from .performer import Performer


class Ground:
    """How a performer meets the ground, which a capture file does not say."""

    def __init__(self, performer: Performer) -> None:
        self._performer, self._stance = performer, performer.stance
        self._frames = self._stance.frames({})

    @cached_property
    def floor(self) -> float:
        stance = self._stance
        if stance.figure.has_skin:
            return stance.floor
        heights = np.concatenate([self._lowest(f"{part}.{side}") for part in ("heel", "toe") for side in SIDES])
        speeds = np.concatenate(
            [self._speeds(self.points[f"{part}.{side}"]) for part in ("heel", "toe") for side in SIDES]
        )
        return float(np.percentile(heights[speeds < SLOW], 15) if (speeds < SLOW).any() else np.percentile(heights, 3))

    @cached_property
    def sole_corrections(self) -> dict[str, Floats]:
        """Rotations that level each foot and toe of a bare skeleton where it stands, for capture often tilts them."""
        performer, stance, corrections = self._performer, self._stance, {}
        for side in SIDES if not stance.figure.has_skin and not stance.four_legged else ():
            ankle = performer.joints[:, stance.parts[f"foot.{side}"]]
            standing = self._speeds(ankle[:, None]) < SLOW
            if standing.sum() < 3:
                continue
            standing &= ankle[:, 2] < np.percentile(ankle[standing, 2], 30) + 0.005 * performer.height
            for part in (part for part in (f"foot.{side}", f"toe.{side}") if part in stance.parts):
                normal = unit(np.median(UP @ performer.rotations[standing, stance.parts[part]], axis=0))
                if normal @ self._frames[part][:, 2] > np.cos(np.radians(28)):  # more is standing on tiptoe
                    corrections[part] = swing(self._frames[part][:, 2], normal)
        return corrections

    def find_contacts(self, judged: dict[str, Bools]) -> list[Contact]:
        """`judged` has (F,) frames on which some parts count as planted, whatever their speed."""
        height, fps, masks = self._performer.height, self._performer.clip.fps, dict[str, Bools]()
        for part, points in self.points.items():
            is_foot = part.startswith(("heel", "toe")) or (self._stance.four_legged and part.startswith("hand"))
            sole = np.minimum(*(self._lowest(f"{end}.{part[-1]}") for end in ("heel", "toe")))
            planted = find_planted(
                points, self.floor, height, fps, is_foot=is_foot, sole=sole, judged=judged.get(part, False)
            )
            if is_foot and self._stance.four_legged:
                hips = self._performer.joints[:, self._stance.parts["hips"]]
                planted = footfalls(planted, (points - self.floor * UP) / height, hips / height, fps)
            masks[part] = planted
        if not self._stance.four_legged:
            self._complete_steps(masks)
        contacts = [Contact(part, run.start, run.stop - 1) for part, mask in masks.items() for run in runs(mask)]
        return sorted(contacts, key=lambda contact: (contact.first, CONTACT_PARTS.index(contact.part)))

    def _complete_steps(self, masks: dict[str, Bools]) -> None:
        """Add what only the foot as a whole shows, or the body's need of something to stand on."""
        height, fps, is_aloft = self._performer.height, self._performer.clip.fps, ~np.any([*masks.values()], 0)
        for heel, toe in ((f"heel.{side}", f"toe.{side}") for side in SIDES):
            points, is_down = np.concatenate([self.points[heel], self.points[toe]], 1), masks[heel] | masks[toe]
            more = whole_steps(is_down, is_aloft, (points - self.floor * UP) / height, fps) & ~is_down
            is_on_toes = self._lowest(toe) < self._lowest(heel)
            masks[heel], masks[toe] = masks[heel] | more & ~is_on_toes, masks[toe] | more & is_on_toes

    def _lowest(self, part: str) -> Floats:
        lowest: Floats = self.points[part][..., 2].min(1)
        return lowest

    def _speeds(self, points: Floats) -> Floats:
        return slowest_speeds(points, self._performer.height, self._performer.clip.fps)

    @cached_property
    def points(self) -> dict[str, Floats]:
        """(F, N, 3) for each contact part: where it would touch."""
        performer, stance, points = self._performer, self._stance, {}
        parts, height = stance.parts, performer.height

        def carried(bone: int, *places: Floats) -> Floats:
            arms = np.array(places) - stance.joints[bone]
            return performer.joints[:, bone, None] + arms @ performer.rotations[:, bone].swapaxes(-1, -2)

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
            points[f"toe.{side}"] = np.concatenate([carried(foot, ball), tip, performer.joints[:, toe, None]], 1)
            wrist, reach = stance.joints[hand], unit(stance.joints[hand] - stance.joints[elbow])
            points[f"hand.{side}"] = carried(hand, wrist, wrist + 0.06 * height * reach) - 0.015 * height * UP
            points[f"knee.{side}"] = performer.joints[:, knee, None] - 0.02 * height * UP
        return points | self._paws() if stance.four_legged else points

    def _paws(self) -> dict[str, Floats]:
        """An animal stands on its toes, which its skin shows better than its bones do."""
        points, stance = {}, self._stance
        for limb, side in PAWS:
            skin = paw_skin(stance, limb, side)
            posed = skin.posed(self._performer.clip.transforms, np.ones(len(skin.points), bool))
            if stance.figure.has_skin:  # a paw that is keyed through the floor stands on it
                posed[..., 2] = posed[..., 2].clip(stance.floor)
            if limb == ARM:
                points[f"hand.{side}"] = posed
            else:
                along = skin.points @ stance.body[:, 1]
                points[f"heel.{side}"] = posed[:, along >= np.median(along)]
                points[f"toe.{side}"] = posed[:, along <= np.median(along)]
        return points
