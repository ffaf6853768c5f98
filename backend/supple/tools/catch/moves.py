"""What a hand can be asked to do, and the clock and the measures of an arm that reacts.

A reacting arm thinks in *arm space*: its shoulder is the origin, Z is up, and it is `REACH` metres long.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import UP, Bools, Floats

REACH = 0.9
STEP = 0.05  # seconds between key poses
KEYS = 4  # key poses of one decision
LAG = 2  # steps from a view to the decision that uses it
HORIZON = 24  # steps of a forecast
GRAVITY = 9.81


@dataclass(frozen=True)
class Move:
    """The hand comes in along an axis through the goal: from above, or towards the hub that the goal circles."""

    name: str
    grip: str  # CLOSE or OPEN at the end, or NONE
    is_radial: bool = False
    standoff: float = 0.0  # how far out it stays until it is in line
    end: float = 0.0  # how far out it ends
    is_drop: bool = False
    retreat: float = 0.0  # how far it pulls back out

    @property
    def fall_time(self) -> float:
        return float(np.sqrt(2 * self.end / GRAVITY)) if self.is_drop else 0.0


MOVES = {
    move.name: move
    for move in (
        Move("pick", "CLOSE"),
        Move("push", "NONE", standoff=0.08, end=-0.01),
        Move("deposit", "OPEN", standoff=0.12, end=0.12, is_drop=True),
        Move("drop", "OPEN", standoff=0.18, end=0.18, is_drop=True),
        Move("insert", "NONE", standoff=0.10, end=-0.03),
        Move("buzz", "NONE", is_radial=True, standoff=0.11, end=-0.05),
        Move("place", "OPEN", is_radial=True, standoff=0.09),
        Move("remove", "CLOSE", is_radial=True, standoff=0.09, retreat=0.12),
    )
}


@dataclass(frozen=True)
class Hand:
    """Any batch dimensions may lead."""

    places: Floats  # (3, 3) at the last three steps, the latest last
    facing: Floats  # (3,)
    has_acted: Bools  # whether its grip has closed or opened
    speed: Floats  # its limit, in metres a second


@dataclass(frozen=True)
class Plan:
    """The next key poses. The roll about the facing is left to the arm."""

    places: Floats  # (KEYS, 3)
    facings: Floats  # (KEYS, 3)
    has_acted: Bools  # (KEYS,)


@dataclass(frozen=True)
class GoalPath:
    """Where the goal, and the middle of what carries it, are expected at each step from the decision on."""

    goals: Floats  # (HORIZON, 3)
    hubs: Floats  # (HORIZON, 3)

    def axes(self, move: Move) -> Floats:
        """(HORIZON, 3), pointing out."""
        outwards = (self.goals - self.hubs) * [1, 1, 0] if move.is_radial else np.broadcast_to(UP, self.goals.shape)
        axes: Floats = outwards / np.maximum(np.linalg.norm(outwards, axis=-1, keepdims=True), 1e-9)
        return axes


def split_along(offsets: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """How far (..., 3) offsets lead along unit axes, and away from them."""
    along = (offsets * axes).sum(-1)
    return along, np.linalg.norm(offsets - along[..., None] * axes, axis=-1)
