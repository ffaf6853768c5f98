"""A skeleton as it stands in the world, and the names of its body parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..arrays import Bools, Floats
from ..errors import SuppleError
from .character import Motion, Skeleton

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
        lineage = np.eye(len(self.skeleton.names), dtype=bool)
        for bone in range(len(lineage)):
            lineage[bone, self.skeleton.ancestors(bone)] = True
        return lineage

    def path(self, top: int, bottom: int) -> list[int]:
        """The bones below `top`, down to `bottom`; only the latter if it does not hang from `top`."""
        upwards = [bottom, *self.skeleton.ancestors(bottom)]
        return upwards[: upwards.index(top)][::-1] if top in upwards else [bottom]

    def joints(self, motion: Motion) -> Floats:
        """(F, B, 3) in the world."""
        transforms = motion.transforms
        return np.einsum("fbij,bj->fbi", transforms[..., :3, :3], self.skeleton.heads) + transforms[..., :3, 3]


def limb_bones(parts: Parts, limb: tuple[str, ...], side: str) -> list[int]:
    return [parts[f"{part}.{side}"] for part in limb]


def pair(parts: Parts, part: str) -> list[int]:
    return [parts[f"{part}.{side}"] for side in SIDES]


def unit(vectors: Floats) -> Floats:
    directions: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
    return directions
