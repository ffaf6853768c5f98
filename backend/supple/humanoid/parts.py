"""A skeleton as it stands in the world, and the names of its body parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints
from ..core.errors import SuppleError
from ..rig.character import Motion, Skeleton, lineage_of
from ..rig.rotations import rigid_transforms, transform_points

SIDES = ("L", "R")
ARM, LEG = ("upper_arm", "forearm", "hand"), ("thigh", "shin", "foot")
FINGERS = ("thumb", "index", "middle", "ring", "little")
_PAIRED = ("clavicle", *ARM, *LEG, "toe", *(f"{finger}{joint}" for finger in FINGERS for joint in (1, 2, 3)))
# The bones between the hips and the chest, the neck and the head, and along the tail follow from these.
PARTS = ("hips", "chest", "neck", "head", "tail", *(f"{part}.{side}" for part in _PAIRED for side in SIDES))
ESSENTIAL_PARTS = ("hips", *(f"{part}.{side}" for part in (*ARM, *LEG) for side in SIDES))

Parts: TypeAlias = dict[str, int]  # a name from PARTS to a bone


@dataclass(frozen=True, eq=False)
class Figure:
    """Rest space is the world, with Z up. The skin is optional."""

    name: str
    skeleton: Skeleton
    origin: Floats = field(default_factory=lambda: np.zeros(3))  # of the object
    vertices: Floats | None = None  # (V, 3)
    weights: sparse.csr_array | None = None  # (V, B)
    hints: Mapping[str, str] = field(default_factory=dict)  # part to bone name, as a VRM file declares them

    def __post_init__(self) -> None:
        if not np.isfinite(self.skeleton.rest).all():
            raise SuppleError(f"{self.name!r} has bones or a transform that are not numbers (NaN): repair them")

    @cached_property
    def lineage(self) -> Bools:
        """(B, B): whether the second bone is the first or one of its ancestors."""
        return lineage_of(self.skeleton.parents)

    def path(self, top: int, bottom: int) -> list[int]:
        """The bones below `top`, down to `bottom`; only the latter if it does not hang from `top`."""
        upwards = [bottom, *self.skeleton.ancestors(bottom)]
        return upwards[: upwards.index(top)][::-1] if top in upwards else [bottom]

    def joints(self, motion: Motion) -> Floats:
        """(F, B, 3) in the world."""
        return transform_points(motion.transforms, self.skeleton.heads)

    def transforms(self, rotations: Floats, joints: Floats) -> Floats:
        """(F, B, 4, 4) that turn the bones by (F, B, 3, 3) and bring their heads to (F, B, 3)."""
        return rigid_transforms(rotations, self.skeleton.heads, joints)


def limb_bones(parts: Parts, limb: tuple[str, ...], side: str) -> list[int]:
    return [parts[f"{part}.{side}"] for part in limb]


def joined_parents(figure: Figure, parts: Parts) -> Ints:
    """(B,) parents by which the limbs hang together, even where the rig parents them otherwise."""
    parents = figure.skeleton.parents.copy()
    for limb, top in ((ARM, parts.get("chest", parts["hips"])), (LEG, parts["hips"])):
        for side in SIDES:
            bones = limb_bones(parts, limb, side)
            for parent, child in zip([top, *bones], bones, strict=False):
                if not figure.lineage[child, parent] and not figure.lineage[parent, child]:
                    parents[child] = parent
    return parents


def missing_parts(parts: Parts) -> list[str]:
    return [part for part in ESSENTIAL_PARTS if part not in parts]


def pair(parts: Parts, part: str) -> list[int]:
    return [parts[f"{part}.{side}"] for side in SIDES]
