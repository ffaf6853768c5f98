"""What has not worked: the sides that a limb has tried, and the pairs of segments that are given up."""

from typing import TypeAlias

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...posing.limits import Separations
from ...posing.timeline import Timeline
from .detector import DIRECTIONS, Penetrations
from .intrusions import Intrusions
from .segments import Segments
from .tuning import SHALLOW, TABU_COST, TABU_LENGTH

Entries: TypeAlias = Penetrations | Intrusions | Separations


class TabuList:
    def __init__(self, joints: Segments, timeline: Timeline, penetrations: Penetrations) -> None:
        """`penetrations` are those at the start."""
        self._joints, self._timeline, count = joints, timeline, len(joints)
        self._sides = np.zeros((timeline.count, count, TABU_LENGTH, 3), np.float32)
        self._attempts = np.full((timeline.count, count, count), TABU_LENGTH, np.int8)
        self._depths = np.zeros((timeline.count, count))
        np.maximum.at(self._depths, self.limbs(penetrations), penetrations.depths)

    def limbs(self, entries: Entries) -> tuple[Ints, Ints]:
        """Where each one's frame and limb lie in an (F, J) table."""
        return entries.frames, self._joints.limbs[entries.segments[:, 0]]

    def is_allowed(self, entries: Entries) -> Bools:
        return self.failures(entries) < TABU_LENGTH

    def failures(self, entries: Entries) -> Ints:
        """How many attempts at each one's pair of segments have failed."""
        failures: Ints = TABU_LENGTH - self._attempts[entries.frames, *entries.segments.T]
        return failures

    def costs(self, penetrations: Penetrations) -> Floats:
        """(G, directions) further costs."""
        costs: Floats = TABU_COST * (np.maximum(self._sides[self.limbs(penetrations)] @ DIRECTIONS.T, 0.0) ** 2).sum(1)
        return costs

    def record(self, unmet: Separations, penetrations: Penetrations, sides: Ints) -> Bools:
        """(F, J) the limbs whose separations contradict each other. They start again, on another side if deep."""
        self._attempts[unmet.frames, *unmet.segments.T] -= 1
        self.give_up(unmet.take(~self.is_allowed(unmet)))
        stuck = np.zeros(self._depths.shape, bool)
        stuck[self.limbs(unmet)] = True
        self._sides[stuck] = np.roll(self._sides[stuck], 1, axis=1)
        turning = (stuck & (self._depths > SHALLOW))[self.limbs(penetrations)]
        self._sides[*self.limbs(penetrations.take(turning)), 0] = DIRECTIONS[sides[turning]]
        return stuck

    def give_up(self, entries: Entries) -> None:
        """On the frames around too, or a limb would strain up to the hopeless ones and then fall back."""
        if len(entries):
            failed = np.zeros(self._attempts.shape, bool)
            failed[entries.frames, *entries.segments.T] = True
            self._attempts[self._timeline.widen(failed)] = 0
