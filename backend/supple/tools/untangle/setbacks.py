"""What has not worked: the sides that a limb has tried, and the pairs of segments that are given up."""

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from .detector import DIRECTIONS, Tangles
from .gaps import Gaps
from .joints import Joints
from .timeline import Timeline

_ATTEMPTS = 4
_DEAD_END = 0.15  # what it costs to try a side again
_SHALLOW = 0.012  # a tangle that is not worth going round the other way for


class Setbacks:
    def __init__(self, joints: Joints, timeline: Timeline, tangles: Tangles) -> None:
        """`tangles` are those at the start."""
        self._joints, self._timeline, count = joints, timeline, len(joints.bones)
        self._sides = np.zeros((timeline.count, count, _ATTEMPTS, 3), np.float32)
        self._attempts = np.full((timeline.count, count, count), _ATTEMPTS, np.int8)
        self._depths = np.zeros((timeline.count, count))
        np.maximum.at(self._depths, self.limbs(tangles), tangles.depths)

    def limbs(self, entries: Tangles | Gaps) -> tuple[Ints, Ints]:
        """Where each one's frame and limb lie in an (F, J) table."""
        return entries.frames, self._joints.limbs[entries.segments[:, 0]]

    def has_hope(self, entries: Tangles | Gaps) -> Bools:
        has_hope: Bools = self._attempts[entries.frames, *entries.segments.T] > 0
        return has_hope

    def reluctance(self, tangles: Tangles) -> Floats:
        """(G, directions) further costs."""
        costs: Floats = _DEAD_END * (np.maximum(self._sides[self.limbs(tangles)] @ DIRECTIONS.T, 0.0) ** 2).sum(1)
        return costs

    def note(self, unmet: Gaps, tangles: Tangles, sides: Ints) -> Bools:
        """(F, J) the limbs whose gaps contradict each other. They start again, and on another side if they are deep."""
        self._attempts[unmet.frames, *unmet.segments.T] -= 1
        self.give_up(unmet.take(~self.has_hope(unmet)))
        stuck = np.zeros(self._depths.shape, bool)
        stuck[self.limbs(unmet)] = True
        self._sides[stuck] = np.roll(self._sides[stuck], 1, axis=1)
        turning = (stuck & (self._depths > _SHALLOW))[self.limbs(tangles)]
        self._sides[*self.limbs(tangles.take(turning)), 0] = DIRECTIONS[sides[turning]]
        return stuck

    def give_up(self, entries: Tangles | Gaps) -> None:
        """On the frames around too, or a limb would strain up to the hopeless ones and then fall back."""
        if len(entries):
            failed = np.zeros(self._attempts.shape, bool)
            failed[entries.frames, *entries.segments.T] = True
            self._attempts[self._timeline.widen(failed)] = 0
