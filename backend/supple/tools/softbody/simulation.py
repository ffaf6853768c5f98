"""Bodies stepped through time together, for a bake or live."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np
import scipy
import torch

from ...core.errors import SuppleError
from ...core.progress import Job, span
from ...devices import few_threads
from .body import Body, Inertia, prepare
from .collisions import Collisions, ContactSet, Kind, MotionBound, Reaches
from .deformation import Deformation
from .inputs import SoftBody, Surroundings
from .island import Island, Solution
from .skin import PosedSkin
from .tuning import HARD_ITERATIONS, MOST_SPLITS, MOST_TRAVEL, SLEEP_DELAY, SLEEP_SPEED, STEP_RATE

_MOST_BODIES, _MOST_RATIO = 64, 25


def start_simulation(bodies: Sequence[SoftBody], world: Surroundings, device: torch.device) -> Job["Simulation"]:
    """The device finds the handles. Steps run on the CPU, in double precision: they are too small to gain by a GPU."""
    if not 0 < len(bodies) <= _MOST_BODIES:
        raise SuppleError(f"There are {len(bodies)} soft bodies: give from 1 to {_MOST_BODIES}, joining small parts")
    sizes = {float(np.ptp(body.shape.solid_points, axis=0).max()): body.shape.name for body in bodies}
    if max(sizes) > _MOST_RATIO * min(sizes):
        raise SuppleError(
            f"{sizes[max(sizes)]!r} is over {_MOST_RATIO} times as large as {sizes[min(sizes)]!r}: "
            "make it a collider instead, or join the small one to it"
        )
    prepared = []
    for index, body in enumerate(bodies):
        prepared.append((yield from span(prepare(body, device), index / len(bodies), (index + 1) / len(bodies))))
    return Simulation(prepared, world)


class Simulation:
    def __init__(self, bodies: list[Body], world: Surroundings) -> None:
        self.bodies, self._world, self._collisions = bodies, world, Collisions(bodies, world)
        self._substeps = world.substeps or math.ceil(STEP_RATE / world.fps - 0.1)
        motions = [body.given.pin_motion for body in bodies if body.given.pin_motion is not None]
        has_moving_pins = any(np.ptp(motion, axis=0).any() for motion in motions)
        self.is_animated = has_moving_pins or not all(obstacle.is_still for obstacle in world.obstacles)
        self.restart()
        reaches = self._collisions.travels({body: MotionBound(np.zeros(3), 0.1 * body.size) for body in bodies})
        self._overlapped = [
            " and ".join(repr(body.given.shape.name) for body in touch.rows)
            for touch in self._collisions.find(self._skins(), reaches, (0.0, 0.0))
            if touch.gaps.min() < -0.01 * min(body.size for body in touch.rows)
        ]

    @property
    def frame(self) -> int:
        """From 0."""
        return len(self._track) - 1

    @property
    def notes(self) -> list[str]:
        advice = "started overlapping something and had to be eased out: start clear of it"
        notes = [f"{names} {advice}" for names in self._overlapped]
        if self._unconverged > 2 + 0.03 * self.steps:
            notes.append("The solver fell short in the hardest moments: raise Substeps if the motion looks wrong there")
        return notes

    def restart(self) -> None:
        for body in self.bodies:
            body.restart()
        self._collisions.restart()
        self._track = [[body.coordinates for body in self.bodies]]
        self._firmness: dict[Kind, float] = {}
        self._caution = 1.0  # shortens the steps further while they are hard to solve
        self.steps = self._unconverged = self._still_frames = 0

    def advance(self) -> Iterator[None]:
        """One frame, pausing after each step."""
        frame, stop = float(self.frame), self.frame + 1
        while frame < stop - 1e-9 and not self._is_asleep():
            with few_threads(min(len(self.bodies), 2)):
                frame = self._step(frame, stop)
            yield
        self._track.append([body.coordinates for body in self.bodies])
        is_still = all(body.speed < SLEEP_SPEED * body.size**0.5 and body.is_touching for body in self.bodies)
        self._still_frames = self._still_frames + 1 if is_still else 0

    def deformations(self) -> list[Deformation]:
        """Of every frame so far."""
        tracks = (np.stack(track) for track in zip(*self._track, strict=True))
        return [Deformation.of(body, track) for body, track in zip(self.bodies, tracks, strict=True)]

    def _is_asleep(self) -> bool:
        """Whether all has come to rest, with nothing that could stir it again."""
        has_rested = self._still_frames > SLEEP_DELAY * self._world.fps
        return has_rested and not (self.is_animated or self._world.fields or any(body.grab for body in self.bodies))

    def _skins(self) -> dict[Body, PosedSkin]:
        return {body: PosedSkin(body.skin, body.coordinates) for body in self.bodies}

    def _step(self, frame: float, stop: float) -> float:
        """Returns the frame that it reached.

        Two limits stop tunnelling. A step near anything is shortened until little moves in it. And a step in which a
        body outran the search for its contacts is done again, with a wider search.
        """
        skins, left = self._skins(), stop - frame
        length = left / math.ceil(left * self._substeps - 1e-6)
        travels = self._expected_travels(frame, length)
        if (haste := self._collisions.haste(skins, travels, (frame, frame + length)) * self._caution / MOST_TRAVEL) > 1:
            length = left / math.ceil(left / max(length / haste, 1 / (MOST_SPLITS * self._substeps)) - 1e-6)
            travels = self._expected_travels(frame, length)

        frames, is_lively = (frame, frame + length), self._world.substeps != 1
        steps = {body: body.history.plan(length / self._world.fps, is_lively * body.liveliness) for body in self.bodies}
        inertias = {body: body.inertia(step, frames, self._world) for body, step in steps.items()}
        reaches, margins = dict.fromkeys(travels, 0.0), {key: min(body.skin.margin for body in key) for key in travels}
        for _ in range(3):
            reaches = {key: max(reaches[key], 1.3 * travel + 4 * margins[key]) for key, travel in travels.items()}
            ends, touching, converged, iterations = self._solve(inertias, self._collisions.find(skins, reaches, frames))
            travels = self._collisions.travels({body: MotionBound.of(body, end) for body, end in ends.items()})
            outrun = {key: travel for key, travel in travels.items() if travel > reaches[key]}
            if not self._collisions.haste(skins, outrun, frames):
                break

        for body, end in ends.items():
            body.history.accept(steps[body], end)
            body.is_touching = body in touching
        self._caution = min(2 * self._caution, 4.0) if iterations > HARD_ITERATIONS else max(0.8 * self._caution, 1.0)
        self.steps += 1
        self._unconverged += not converged
        return frame + length

    def _expected_travels(self, frame: float, length: float) -> Reaches:
        seconds = length / self._world.fps
        travels = {body: MotionBound.of(body, body.coasted(seconds, frame + length)) for body in self.bodies}
        falling = math.hypot(*self._world.gravity) * seconds**2
        return {key: travel + falling for key, travel in self._collisions.travels(travels).items()}

    def _solve(self, inertias: dict[Body, Inertia], touches: list[ContactSet]) -> Solution:
        groups = scipy.cluster.hierarchy.DisjointSet(self.bodies)
        for touch in touches:
            groups.merge(next(iter(touch.rows)), next(reversed(touch.rows)))
        solutions = []
        for group in groups.subsets():
            own = {body: inertia for body, inertia in inertias.items() if body in group}
            solutions.append(Island(own, [touch for touch in touches if group & touch.bodies], self._firmness).solve())
        ends, touching, converged, iterations = zip(*solutions, strict=True)
        return Solution(reduce(or_, ends), reduce(or_, touching), all(converged), max(iterations))
