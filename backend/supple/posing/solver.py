"""Gauss-Newton steps over windows of frames, each a banded quadratic program."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Bools, Floats, Ints, ranks
from ..core.linalg.banded import Program, solve_program
from ..core.linalg.smoothing import roughness
from ..core.progress import Job, Progress
from .articulation import Articulation, Configuration
from .limits import Limit
from .tasks import Task
from .timeline import Timeline

_FEWEST_ROWS, _MOST_ROWS = 8, 64  # limits of one frame that go into a program
_LOOSE = 0.008  # lengths: a limit with more slack is unlikely to bind in one step
_LONGEST_STEP = 0.6  # radians, beyond which a linearisation cannot be trusted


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
        joints, schedule, step, used = self.joints, self.schedule, np.zeros_like(now), free.any(0)
        if not used.any():
            return step
        pose, costs = joints.configure(frames, now), joints.costs[used]
        rough = roughness(len(frames), schedule.ease * self.timeline.fps, schedule.steady * self.timeline.fps)
        blocks, next_blocks, gradient, misses = self._least_squares(frames, pose, used)
        diagonal = 1 + schedule.damping + schedule.error_damping * misses + rough.diagonal()
        rows, slacks, strengths = self._inequalities(frames, pose, used)
        program = Program(
            blocks=blocks + diagonal[:, None, None] * np.diag(costs),
            next_blocks=next_blocks + rough.diagonal(1)[:, None, None] * np.diag(costs),
            after_next=rough.diagonal(2)[:, None] * costs,
            gradient=gradient + costs * (now + rough @ now)[:, used],
            rows=rows,
            slacks=slacks,
            strengths=strengths,
            lowest=np.maximum(joints.lowest[frames] - now, -_LONGEST_STEP)[:, used] - 1e-4,
            highest=np.minimum(joints.highest[frames] - now, _LONGEST_STEP)[:, used] + 1e-4,
            free=free[:, used],
        )
        step[:, used] = solve_program(program)
        return step

    def _least_squares(self, frames: Ints, pose: Configuration, used: Bools) -> tuple[Floats, Floats, Floats, Floats]:
        """The tasks' blocks of the Hessian, on and next to its diagonal; their gradient; and each frame's miss."""
        count, parts = len(frames), [(*np.zeros((3, len(frames), 0)), np.zeros((len(frames), 0, used.sum())))]
        for task in self.tasks:
            given = (task.weights[frames], 0.0 if task.stillness is None else task.stillness[frames])
            weights, stillness = (np.broadcast_to(each, (count, 3)) for each in given)
            if weights.any() or stillness.any():
                errors, slopes = task.linearise(self.joints, frames, pose)
                parts.append((weights, stillness, errors, slopes[..., used]))
        weights, stillness, errors, slopes = (np.concatenate(each, 1) for each in zip(*parts, strict=True))
        before, after, stillness = ((1, 0), (0, 0)), ((0, 1), (0, 0)), stillness[:-1]
        drift, misses = stillness * np.diff(errors, axis=0), (weights * errors**2).sum(1)
        forces = weights * errors + np.pad(drift, before) - np.pad(drift, after)
        weights = weights + np.pad(stillness, before) + np.pad(stillness, after)
        return (
            slopes.swapaxes(1, 2) @ (weights[..., None] * slopes),
            -slopes[:-1].swapaxes(1, 2) @ (stillness[..., None] * slopes[1:]),
            (forces[:, None] @ slopes)[:, 0],
            misses,
        )

    def _inequalities(self, frames: Ints, pose: Configuration, used: Bools) -> list[Floats]:
        """Tables of the derivatives, slacks and strengths of each frame's tightest limits, padded with loose ones."""
        none = (np.zeros(0, int), np.zeros(0), np.zeros((0, len(used))), np.zeros(0))
        each = zip(none, *(limit(frames, pose) for limit in self.limits), strict=True)
        rows, slacks, derivatives, strengths = map(np.concatenate, each)
        places = ranks(rows, -slacks)
        kept = (places < _FEWEST_ROWS) | (places < _MOST_ROWS) & (slacks < _LOOSE)
        tables = []
        for values, padding in ((derivatives[:, used], 0.0), (slacks, 1.0), (strengths, 1.0)):
            tables.append(np.full((len(frames), places[kept].max(initial=0) + 1, *values.shape[1:]), padding))
            tables[-1][rows[kept], places[kept]] = values[kept]
        return tables
