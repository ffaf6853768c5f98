"""The smallest and smoothest corrections that open a set of gaps, by Gauss-Newton steps over windows of frames."""

from collections.abc import Callable

import numpy as np

from ..arrays import Bools, Floats, Ints, ranks
from ..linalg.banded import Program, solve_program
from ..linalg.smoothing import roughness
from ..progress import Job, Progress
from .gaps import Gaps
from .holds import Holds
from .poses import Bent, Poses
from .timeline import Timeline

_EASE_SECONDS = 0.085
_STRENGTH = 60.0
_DAMPING = 0.15
_LONGEST_STEP, _SETTLED, _MOST_STEPS = 0.6, 0.06, 4  # radians

# For some frames as they are bent: the rows that the constraints are on, their slacks and their derivatives.
Constraints = Callable[[Ints, Bent], tuple[Ints, Floats, Floats]]


class Nearest:
    def __init__(self, poses: Poses, holds: Holds, timeline: Timeline) -> None:
        self.poses, self.holds, self.timeline = poses, holds, timeline

    def gap_constraints(self, gaps: Gaps) -> Constraints:
        def constraints(frames: Ints, bent: Bent) -> tuple[Ints, Floats, Floats]:
            near = np.flatnonzero(np.isin(gaps.frames, frames))
            rows, which = np.nonzero(frames[:, None] == gaps.frames[near])
            return rows, *gaps.take(near[which]).measure(self.poses.joints, bent, rows)

        return constraints

    def slacks(self, gaps: Gaps, angles: Floats) -> Floats:
        """(n,) how far the gaps are beyond their targets."""
        slacks = [np.zeros(0)]
        for start in range(0, len(gaps), 5000):
            some = gaps.take(np.arange(start, min(start + 5000, len(gaps))))
            frames, rows = np.unique(some.frames, return_inverse=True)
            slacks.append(some.measure(self.poses.joints, self.poses.bend(frames, angles[frames]), rows)[0])
        return np.concatenate(slacks)

    def improve(self, angles: Floats, free: Bools, where: Bools, constraints: Constraints) -> Job[None]:
        """Change the `free` ones of (F, D) angles, on and around the frames `where`."""
        windows = list(self.timeline.windows(self.timeline.widen(where) & free.any(1)))
        for number, (frames, inner) in enumerate(windows):
            loose, trial = free[frames], angles[frames]
            loose[: min(2, inner.start)] = loose[max(inner.stop, len(frames) - 2) :] = False
            for _ in range(_MOST_STEPS):
                yield Progress(number / len(windows), "Freeing the limbs")
                step = self._step(frames, trial, loose, constraints)
                trial += step
                if np.abs(step).max() < _SETTLED:
                    break
            # The overlap is written too, for it carries the change smoothly into what is not solved again.
            angles[frames], angles[frames[inner]] = trial, trial[inner]

    def _step(self, frames: Ints, angles: Floats, free: Bools, constraints: Constraints) -> Floats:
        poses, joints, count = self.poses, self.poses.joints, len(frames)
        bent, used = poses.bend(frames, angles), free.any(0)
        costs = joints.costs[joints.freedoms][used]
        rough = roughness(count, _EASE_SECONDS * self.timeline.fps)
        gradient = costs * (angles[:, used] + rough @ angles[:, used])
        blocks = (1 + _DAMPING + rough.diagonal())[:, None, None] * np.diag(costs)
        next_blocks = rough.diagonal(1)[:, None, None] * np.diag(costs)

        weights, stillness = self.holds.weights[frames], self.holds.stillness[frames[:-1]]
        held = weights.shape[1]
        gaps = self.holds.gaps.take((held * frames[:, None] + np.arange(held)).ravel())
        errors, slopes = gaps.measure(joints, bent, np.repeat(np.arange(count), held))
        errors, slopes = errors.reshape(count, held), slopes[:, used].reshape(count, held, len(costs))
        drift = stillness * np.diff(errors, axis=0)
        before, after = ((1, 0), (0, 0)), ((0, 1), (0, 0))
        forces = weights * errors + np.pad(drift, before) - np.pad(drift, after)
        gradient += (forces[:, None] @ slopes)[:, 0]
        weights = weights + np.pad(stillness, before) + np.pad(stillness, after)
        blocks += slopes.swapaxes(1, 2) @ (weights[..., None] * slopes)
        next_blocks -= slopes[:-1].swapaxes(1, 2) @ (stillness[..., None] * slopes[1:])

        both = constraints(frames, bent), self.gap_constraints(self.holds.floors)(frames, bent)
        rows, slacks, derivatives = _by_frame(count, *map(np.concatenate, zip(*both, strict=True)), used)
        lowest, highest = ((limits[frames] - angles)[:, used] for limits in (poses.lowest, poses.highest))
        program = Program(
            *(blocks, next_blocks, rough.diagonal(2)[:, None] * costs, gradient, derivatives, slacks, rows),
            *(np.maximum(lowest, -_LONGEST_STEP) - 1e-4, np.minimum(highest, _LONGEST_STEP) + 1e-4, free[:, used]),
        )
        step = np.zeros_like(angles)
        step[:, used] = solve_program(program)
        return step


def _by_frame(
    count: int, rows: Ints, slacks: Floats, derivatives: Floats, used: Bools
) -> tuple[Floats, Floats, Floats]:
    """Tables of strengths, slacks and derivatives, of each frame's tightest constraints."""
    places = ranks(rows, -slacks)
    kept = (places < 64) & ((places < 8) | (slacks < 0.008))
    shape = count, places[kept].max(initial=0) + 1
    table, slopes = np.ones(shape), np.zeros((*shape, used.sum()))
    table[rows[kept], places[kept]], slopes[rows[kept], places[kept]] = slacks[kept], derivatives[kept][:, used]
    return np.full(shape, _STRENGTH), table, slopes
