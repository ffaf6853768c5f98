"""The smallest and smoothest corrections that open a set of gaps, by Gauss-Newton steps over windows of frames."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Bools, Floats, Ints, ranks
from ...core.linalg.banded import Program, solve_program
from ...core.linalg.smoothing import roughness
from ...core.progress import Job, Progress
from .gaps import Gaps
from .holds import Holds
from .poses import Bent, Poses
from .timeline import Timeline

_EASE_SECONDS = 0.11
STRENGTH = 1500.0  # of a gap: enough to shift a planted foot as a whole, but not to slide it
_FEWEST_ROWS, _MOST_ROWS, _LOOSE = 8, 64, 0.008  # of a frame; a looser one is unlikely to bind in one step
_DAMPING = 0.15
_LONGEST_STEP, _SETTLED, _MOST_STEPS = 0.6, 0.08, 4  # radians

# For some frames as they are bent: the rows that the constraints are on, their slacks, derivatives and strengths.
Constraints = Callable[[Ints, Bent], tuple[Ints, Floats, Floats, Floats]]


class Nearest:
    def __init__(self, poses: Poses, holds: Holds, timeline: Timeline) -> None:
        self.poses, self.holds, self.timeline = poses, holds, timeline

    def gap_constraints(self, gaps: Gaps, strengths: Floats | float = STRENGTH) -> Constraints:
        def constraints(frames: Ints, bent: Bent) -> tuple[Ints, Floats, Floats, Floats]:
            near = np.flatnonzero(np.isin(gaps.frames, frames))
            rows, which = np.nonzero(frames[:, None] == gaps.frames[near])
            slacks, derivatives = gaps.take(near[which]).measure(self.poses.joints, bent, rows)
            return rows, slacks, derivatives, np.broadcast_to(strengths, len(gaps))[near[which]]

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
        for count in range(_MOST_STEPS):
            windows = list(self.timeline.windows(self.timeline.widen(where) & free.any(1)))
            where = np.zeros_like(where)  # only what has not settled takes another step
            for number, (frames, inner) in enumerate(windows):
                yield Progress(1 - 0.5 ** (count + number / len(windows)), "Freeing the limbs")
                loose = free[frames]
                loose[: min(2, inner.start)] = loose[max(inner.stop, len(frames) - 2) :] = False
                step = self._step(frames, angles[frames], loose, constraints)
                trial = angles[frames] + step
                # The overlap is written too, for it carries the change smoothly into what is not solved again.
                angles[frames], angles[frames[inner]] = trial, trial[inner]
                where[frames[np.abs(step).max(1) > _SETTLED]] = True

    def _step(self, frames: Ints, angles: Floats, free: Bools, constraints: Constraints) -> Floats:
        """Of the (f, D) angles of some frames."""
        poses, step, used = self.poses, np.zeros_like(angles), free.any(0)
        if not used.any():
            return step
        bent, costs = poses.bend(frames, angles), poses.joints.costs[poses.joints.freedoms][used]
        rough = roughness(len(frames), _EASE_SECONDS * self.timeline.fps)
        blocks, next_blocks, gradient = self._holding(frames, bent, used)
        both = constraints(frames, bent), self.gap_constraints(self.holds.floors, 20 * STRENGTH)(frames, bent)
        rows, slacks, derivatives, strengths = map(np.concatenate, zip(*both, strict=True))
        slacks, derivatives, strengths = _by_frame(len(frames), rows, slacks, derivatives[:, used], strengths)
        program = Program(
            blocks=blocks + (1 + _DAMPING + rough.diagonal())[:, None, None] * np.diag(costs),
            next_blocks=next_blocks + rough.diagonal(1)[:, None, None] * np.diag(costs),
            after_next=rough.diagonal(2)[:, None] * costs,
            gradient=gradient + costs * (angles + rough @ angles)[:, used],
            rows=derivatives,
            slacks=slacks,
            strengths=strengths,
            lowest=np.maximum(poses.lowest[frames] - angles, -_LONGEST_STEP)[:, used] - 1e-4,
            highest=np.minimum(poses.highest[frames] - angles, _LONGEST_STEP)[:, used] + 1e-4,
            free=free[:, used],
        )
        step[:, used] = solve_program(program)
        return step

    def _holding(self, frames: Ints, bent: Bent, used: Bools) -> tuple[Floats, Floats, Floats]:
        """The holds' share of the Hessian's blocks, on and next to its diagonal, and of the gradient."""
        weights, stillness = self.holds.weights[frames], self.holds.stillness[frames[:-1]]
        count, held = weights.shape
        gaps = self.holds.gaps.take((held * frames[:, None] + np.arange(held)).ravel())
        errors, slopes = gaps.measure(self.poses.joints, bent, np.repeat(np.arange(count), held))
        errors, slopes = errors.reshape(count, held), slopes[:, used].reshape(count, held, used.sum())
        before, after = ((1, 0), (0, 0)), ((0, 1), (0, 0))
        drift = stillness * np.diff(errors, axis=0)
        forces = weights * errors + np.pad(drift, before) - np.pad(drift, after)
        weights = weights + np.pad(stillness, before) + np.pad(stillness, after)
        return (
            slopes.swapaxes(1, 2) @ (weights[..., None] * slopes),
            -slopes[:-1].swapaxes(1, 2) @ (stillness[..., None] * slopes[1:]),
            (forces[:, None] @ slopes)[:, 0],
        )


def _by_frame(count: int, rows: Ints, slacks: Floats, derivatives: Floats, strengths: Floats) -> list[Floats]:
    """Tables of each frame's tightest constraints, padded with loose ones."""
    places = ranks(rows, -slacks)
    kept = (places < _FEWEST_ROWS) | (places < _MOST_ROWS) & (slacks < _LOOSE)
    tables = []
    for values, padding in ((slacks, 1.0), (derivatives, 0.0), (strengths, 1.0)):
        tables.append(np.full((count, places[kept].max(initial=0) + 1, *values.shape[1:]), padding))
        tables[-1][rows[kept], places[kept]] = values[kept]
    return tables
