"""The names of a body's parts."""

from typing import TypeAlias

from ..core.arrays import Ints
from ..rig.character import Character

SIDES = ("L", "R")
ARM, LEG = ("upper_arm", "forearm", "hand"), ("thigh", "shin", "foot")
FINGERS = ("thumb", "index", "middle", "ring", "little")
_PAIRED = ("clavicle", *ARM, *LEG, "toe", *(f"{finger}{joint}" for finger in FINGERS for joint in (1, 2, 3)))
# The bones between the hips and the chest, the neck and the head, and along the tail follow from these.
PARTS = ("hips", "chest", "neck", "head", "tail", *(f"{part}.{side}" for part in _PAIRED for side in SIDES))
ESSENTIAL_PARTS = ("hips", *(f"{part}.{side}" for part in (*ARM, *LEG) for side in SIDES))

Parts: TypeAlias = dict[str, int]  # a name from PARTS to a bone


def limb_bones(parts: Parts, limb: tuple[str, ...], side: str) -> list[int]:
    return [parts[f"{part}.{side}"] for part in limb]


def joined_parents(figure: Character, parts: Parts) -> Ints:
    """(B,) parents by which the limbs hang together, even where the rig parents them otherwise."""
    parents = figure.skeleton.parents.copy()
    for limb, top in ((ARM, parts.get("chest", parts["hips"])), (LEG, parts["hips"])):
        for side in SIDES:
            bones = limb_bones(parts, limb, side)
            for parent, child in zip([top, *bones], bones, strict=False):
                if not figure.skeleton.lineage[child, parent] and not figure.skeleton.lineage[parent, child]:
                    parents[child] = parent
    return parents


def missing_parts(parts: Parts) -> list[str]:
    return [part for part in ESSENTIAL_PARTS if part not in parts]


def pair(parts: Parts, part: str) -> list[int]:
    return [parts[f"{part}.{side}"] for side in SIDES]
