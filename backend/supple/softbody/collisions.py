"""Finding what may touch during a step. Each contact is a point and the plane that it must stay in front of."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats, Ints
from ..geometry.obstacles import Obstacle
from .body import Body
from .inputs import Surroundings
from .skin import PosedSkin


@dataclass(frozen=True)
class Touch:
    """n contacts of one body with the surroundings, or with one other body.

    They part by the sum over the bodies of `rows @ the change of its coordinates`, less `moved`.
    """

    rows: dict[Body, Tensor]  # (n, K)
    normals: Floats  # (n, 3)
    gaps: Floats  # (n,)
    moved: Floats  # (n, 3) by an obstacle

    @classmethod
    def joined(cls, touches: list["Touch"]) -> "Touch":
        rows = {body: torch.cat([touch.rows[body] for touch in touches]) for body in touches[0].rows}
        arrays = zip(*((touch.normals, touch.gaps, touch.moved) for touch in touches), strict=True)
        return cls(rows, *map(np.concatenate, arrays))


class Collisions:
    def __init__(self, bodies: list[Body], world: Surroundings) -> None:
        self._bodies, self._world = bodies, world
        spacing = 0.5 * min(body.skin.probes.spacing for body in bodies)
        self._edges: dict[Obstacle, tuple[Ints, Floats]] = {each: each.edge_points(spacing) for each in world.obstacles}

    def find(
        self, skins: dict[Body, PosedSkin], reaches: dict[Body, float], frames: tuple[float, float]
    ) -> list[Touch]:
        """All that could meet between two frames, if no point of a body moves further than its reach."""
        found: dict[frozenset[Body], list[Touch]] = defaultdict(list)
        for body in self._bodies:
            found[frozenset([body])] += self._surroundings(body, skins[body], reaches[body], frames)
        for body, other in permutations(self._bodies, 2):
            reach, (low, high), (other_low, other_high) = (
                reaches[body] + reaches[other],
                skins[body].bounds,
                skins[other].bounds,
            )
            if (low < other_high + reach).all() and (other_low < high + reach).all():
                which, normals, gaps, rows = skins[other].feel(skins[body].points, reach)
                both = {body: body.skin.rows[which], other: -rows}
                found[frozenset(both)].append(Touch(both, normals, gaps, np.zeros_like(normals)))
        return [Touch.joined(touches) for touches in found.values() if any(len(touch.gaps) for touch in touches)]

    def _surroundings(self, body: Body, posed: PosedSkin, reach: float, frames: tuple[float, float]) -> Iterator[Touch]:
        skin = body.skin
        if self._world.floor is not None:
            which = np.flatnonzero((heights := posed.points[:, 2] - self._world.floor) < reach)
            still = np.zeros((len(which), 3))
            yield Touch({body: skin.rows[which]}, np.add(still, (0, 0, 1)), heights[which], still)
        for obstacle, (ends, weights) in self._edges.items():
            further = reach + obstacle.travel(*frames, posed.bounds[0] - reach, posed.bounds[1] + reach)
            facing = obstacle.facing(posed.points, posed.normals, 0.35 * skin.probes.thickness, frames, further)
            yield Touch({body: skin.rows[facing.which]}, facing.normals, facing.gaps, facing.moved)
            edges = np.einsum("se,sei->si", weights, obstacle.at(frames[0], ends))
            which, normals, gaps, rows = posed.feel(edges, further)
            moved = np.einsum("se,sei->si", weights[which], obstacle.at(frames[1], ends[which])) - edges[which]
            # These lie on the surface, where a probe would lie under it. They only back up the probes.
            yield Touch({body: rows}, -normals, gaps + 1.5 * skin.margin, moved)
