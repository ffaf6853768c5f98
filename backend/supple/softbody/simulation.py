"""Bodies stepped through time together, for a bake or live."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from ..errors import SuppleError
from ..progress import Job, span
from .body import Body, prepare
from .collisions import Collisions, Touch
from .deformation import Deformation
from .inputs import SoftBody, Surroundings
from .island import Island
from .skin import PosedSkin

_STEPS_PER_SECOND = 48
_MOST_TRAVEL = 0.15  # of its size, in one step, for a body that is near something
_MOST_SPLITS = 16  # of a step, to keep to that
_MOST_BODIES = 64


def start_simulation(bodies: Sequence[SoftBody], world: Surroundings, device: torch.device) -> Job["Simulation"]:
    """The device finds the handles. Steps run on the CPU, in double precision: they are too small to gain by a GPU."""
    if not 0 < len(bodies) <= _MOST_BODIES:
        raise SuppleError(f"There are {len(bodies)} soft bodies: give from 1 to {_MOST_BODIES}, joining small parts")
    prepared = []
    for index, body in enumerate(bodies):
        prepared.append((yield from span(prepare(body, device), index / len(bodies), (index + 1) / len(bodies))))
    return Simulation(prepared, world)


class Simulation:
    def __init__(self, bodies: list[Body], world: Surroundings) -> None:
        self.bodies, self._world, self._collisions = bodies, world, Collisions(bodies, world)
        self._substeps = world.substeps or math.ceil(_STEPS_PER_SECOND / world.fps - 0.1)
        self.restart()
        reaches = {body: 0.1 * body.size for body in bodies}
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
        notes = [
            f"{names} started overlapping something and had to be eased out: start clear of it"
            for names in self._overlapped
        ]
        if self._unconverged > 2 + 0.03 * self.steps:
            notes.append("The solver fell short in the hardest moments: raise Substeps if the motion looks wrong there")
        return notes

    def restart(self) -> None:
        for body in self.bodies:
            body.restart()
        self._track = [[body.coordinates for body in self.bodies]]
        self.steps = self._unconverged = 0

    def advance(self) -> Iterator[None]:
        """One frame, pausing after each step."""
        frame, stop = float(self.frame), self.frame + 1
        while frame < stop - 1e-9:
            with torch.inference_mode():
                frame = self._step(frame, stop)
            yield
        self._track.append([body.coordinates for body in self.bodies])

    def deformations(self) -> list[Deformation]:
        """Of every frame so far."""
        tracks = zip(*self._track, strict=True)
        return [
            Deformation.of(body, torch.stack(track).numpy()) for body, track in zip(self.bodies, tracks, strict=True)
        ]

    def _skins(self) -> dict[Body, PosedSkin]:
        return {body: PosedSkin(body.skin, body.coordinates) for body in self.bodies}

    def _step(self, frame: float, stop: float) -> float:
        """Returns the frame that it reached.

        Two limits stop tunnelling. A step near anything is shortened until little moves in it. And a step in which a
        body outran the search for its contacts is done again, with a wider search.
        """
        skins, left = self._skins(), stop - frame
        length = left / math.ceil(left * self._substeps - 1e-6)
        reaches, touches = self._look_ahead(skins, frame, length)
        haste = max((self._travel(touch, reaches) for touch in touches), default=0.0) / _MOST_TRAVEL
        if haste > 1:
            length = left / math.ceil(left / max(length / haste, 1 / (_MOST_SPLITS * self._substeps)) - 1e-6)
            reaches, touches = self._look_ahead(skins, frame, length)

        frames, is_lively = (frame, frame + length), self._world.substeps != 1
        steps = {body: body.history.plan(length / self._world.fps, second_order=is_lively) for body in self.bodies}
        inertias = {body: body.inertia(step, frames, self._world) for body, step in steps.items()}
        for attempt in range(3):
            groups = DisjointSet(self.bodies)
            for touch in touches:
                groups.merge(next(iter(touch.rows)), next(reversed(touch.rows)))
            islands = [{body: inertias[body] for body in self.bodies if body in group} for group in groups.subsets()]
            results = [
                Island(each, [touch for touch in touches if each.keys() & touch.rows]).solve() for each in islands
            ]
            ends = {body: end for coordinates, _, _ in results for body, end in coordinates.items()}
            needed = {body: _farthest(body, end) + body.skin.margin for body, end in ends.items()}
            if attempt == 2 or all(needed[body] <= reaches[body] for body in ends):
                break
            reaches = {body: max(reaches[body], 1.3 * needed[body]) for body in ends}
            touches = self._collisions.find(skins, reaches, frames)

        for body, end in ends.items():
            body.history.accept(steps[body], end)
            body.is_touching = any(body in touching for _, touching, _ in results)
        self.steps += 1
        self._unconverged += not all(converged for _, _, converged in results)
        return frame + length

    def _look_ahead(
        self, skins: dict[Body, PosedSkin], frame: float, length: float
    ) -> tuple[dict[Body, float], list[Touch]]:
        seconds = length / self._world.fps
        falling = math.hypot(*self._world.gravity) * seconds**2
        reaches = {
            body: 1.4 * _farthest(body, body.coasted(seconds, frame + length)) + falling + 2.5 * body.skin.margin
            for body in self.bodies
        }
        return reaches, self._collisions.find(skins, reaches, (frame, frame + length))

    @staticmethod
    def _travel(touch: Touch, reaches: dict[Body, float]) -> float:
        """How far its two sides may move against each other, in sizes of the smaller."""
        travel = sum(reaches[body] - 2.5 * body.skin.margin for body in touch.rows) / 1.4
        return (travel + float(np.abs(touch.moved).max())) / min(body.size for body in touch.rows)


def _farthest(body: Body, coordinates: Tensor) -> float:
    return float((body.skin.rows @ (coordinates - body.coordinates)).norm(dim=1).max())
