"""Gauss-Newton steps over windows of frames, each a banded quadratic program."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Bools, Floats, Ints, dot, ranks
from ..core.kernels import Kernel
from ..core.progress import Job, Progress
from .articulation import Articulation, Configuration
from .limits import Limit
from .tasks import Task, tabulate
from .timeline import Timeline

_FEWEST_ROWS, _MOST_ROWS = 8, 64  # limits of one frame that go into a program
_LOOSE = 0.008  # lengths: a limit with more slack is unlikely to bind in one step
_LONGEST_STEP = 0.6  # radians, beyond which a linearisation cannot be trusted
_step = Kernel(__file__, "step")


@dataclass(frozen=True)
class Schedule:
    """How a tool wants its problem solved. Its lengths are scaled so that the body, or the limb, is about 1."""

    ease: float  # seconds over which corrections are smoothed
    damping: float  # of a step, over the cost of its coordinates
    settled: float  # radians: a frame whose step was shorter takes no other
    most_steps: int
    error_damping: float = 0.0  # Levenberg-Marquardt's, for tasks that may be out of reach
    steady: float = 0.0  # seconds for which a correction would rather be held than let go and taken up again


@dataclass(frozen=True)
class PoseSolver:
    joints: Articulation
    timeline: Timeline
    schedule: Schedule
    tasks: Sequence[Task]
    limits: Sequence[Limit] = ()

    def improve(self, coordinates: Floats, free: Bools, where: Bools, stage: str = "Posing") -> Job[None]:
        """Change the `free` ones of (F, D) coordinates in place, on and around the frames `where`."""
        for count in range(self.schedule.most_steps):
            windows = list(self.timeline.windows(self.timeline.widen(where) & free.any(1)))
            where = np.zeros_like(where)
            for number, (frames, inner) in enumerate(windows):
                yield Progress(1 - 0.5 ** (count + number / len(windows)), stage)
                loose = free[frames]
                loose[: min(2, inner.start)] = loose[max(inner.stop, len(frames) - 2) :] = False
                step = self._step(frames, coordinates[frames], loose)
                trial = coordinates[frames] + step
                # The overlap is written too, for it carries the change smoothly into what is not solved again.
                coordinates[frames], coordinates[frames[inner]] = trial, trial[inner]
                where[frames[np.abs(step).max(1) > self.schedule.settled]] = True

    def _step(self, frames: Ints, now: Floats, free: Bools) -> Floats:
        """Of the (f, D) coordinates of some frames."""
        joints, schedule, step = self.joints, self.schedule, np.zeros(now.shape)
        if not free.any():
            return step
        pose = joints.configure(frames, now)
        lowest = np.maximum(joints.lowest[frames] - now, -_LONGEST_STEP) - 1e-4
        highest = np.minimum(joints.highest[frames] - now, _LONGEST_STEP) + 1e-4
        # Beside a unit weight, these smooth over `ease` frames and hold a value across a gap of `steady` ones.
        ease, steady = np.array([schedule.ease, schedule.steady]) * self.timeline.fps * (len(frames) > 2)
        penalties = schedule.damping, schedule.error_damping, 2 * ease**2 + steady**2, ease**4
        tasks, limits = tabulate(self.tasks, frames), self._tightest(frames, pose, now)
        _step(now, lowest, highest, free, joints.costs, *penalties, tasks, *limits, pose, joints.carries, step)
        return step

    def _tightest(self, frames: Ints, pose: Configuration, now: Floats) -> list[Floats]:
        """Of each frame's limits: their rows, slacks, derivatives and strengths."""
        none = (np.zeros(0, int), np.zeros(0), np.zeros((0, len(self.joints.freedoms))), np.zeros(0))
        each = zip(none, *(limit(frames, pose) for limit in self.limits), strict=True)
        rows, slacks, derivatives, strengths = map(np.concatenate, each)
        # A limit that holds a limb out may have much slack after a long step, but the limb would fall back through it.
        least = slacks - np.maximum(dot(derivatives, np.clip(now, -_LONGEST_STEP, _LONGEST_STEP)[rows]), 0.0)
        places = ranks(rows, -slacks)
        kept = (places < _FEWEST_ROWS) | (places < _MOST_ROWS) & (least < _LOOSE)
        return [values[kept] for values in (rows, slacks, derivatives, strengths)]
