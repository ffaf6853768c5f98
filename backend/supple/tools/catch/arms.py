"""What Catch asks of any arm."""

from dataclasses import dataclass
from typing import Protocol

from ...core.arrays import Floats


@dataclass(frozen=True)
class Reach:
    """What the hand is to do on each of F frames, in the world."""

    places: Floats  # (F, 3) of the middle of what it holds
    facings: Floats  # (F, 3) of the palm or the tool
    weights: Floats  # (F,) from 0, where the arm plays its clip, to 1
    grips: Floats  # (F,) from -1 for wide open, through 0 for the clip's own, to 1 for closed
    meeting: int  # the frame that matters most


@dataclass(frozen=True)
class Hinges:
    """A chain of bones that turn about their own X, Y and Z, as a robot's do."""

    bones: list[int]  # from the base to the tool
    limits: Floats  # (bones, 3, 2) lowest and highest angles, in radians from rest; an axis with equal ones is locked
    length: float  # of the last bone, whose tail is the tool


class Arm(Protocol):
    """Playing a clip of F frames. Its hand is at a *pad* before the palm, so that the palm meets a surface."""

    hand: int  # the bone
    point: Floats  # (3,) the place of the hand, in rest space
    facing: Floats  # (3,) likewise
    length: float
    shoulders: Floats  # (F, 3)

    def discomfort(self, places: Floats) -> Floats:
        """(F,) for (F, 3) in the world: about 0 where it reaches with ease, and 1 where it can only just."""

    def solve(self, reach: Reach) -> dict[int, Floats]:
        """For each bone that it turns, (F, 4, 4) from rest to posed."""
