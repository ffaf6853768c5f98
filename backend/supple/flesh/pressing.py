"""Frame by frame, the least bending of the membrane that meets what contact demands."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..core.arrays import Bools, Floats, Ints, Ramp
from ..core.kernels import Kernel
from ..core.linalg.sparse import SparseRows, normalise_rows, sparse_rows
from ..geometry.obstacles import Obstacle
from ..geometry.shortlist import NO_SHORTLISTS, Shortlists
from .demands import Obstacles, Sides, find_sides
from .membrane import Membrane
from .playing import PosedSkin
from .probes import Skin
from .tuning import CONTACT_SLACK, DAMPING_RATIO, MOST_SOLVES, NORMAL_SMOOTHING, SETTLED, STILL, UPRIGHT

_contact_normals, _lacking_at_rest = Kernel(__file__, "contact_normals"), Kernel(__file__, "lacking_at_rest")
_press_frames = Kernel(__file__, "press_frames")


class PressState(NamedTuple):
    """What a frame hands to the next."""

    dent: Floats  # (N, 3)
    velocities: Floats  # (N, 3)
    pushing: Bools  # the contacts that did in the latest solve, by their names


class Jacobians(NamedTuple):
    matrices: Floats  # (f, n, 3, 3)
    of_probes: Ints  # (P,) which of those each has


class PosedProbes(NamedTuple):
    points: Floats  # (f, P + Q, 3)
    stretched: Floats  # (f, P + Q, 3) normals, as long as the skin is stretched in area
    normals: Floats  # (f, P + Q, 3) to find contacts by
    jacobians: Jacobians


class _Membrane(NamedTuple):
    to_probes: SparseRows
    from_probes: SparseRows  # (N, P) means
    normals: Floats  # (N, 3)
    green: Ints
    reaches: Ints
    scales: Floats
    patches: Ints
    swelling_starts: Ints
    swelling_blocks: Ints
    swelling: Floats


class _Tuning(NamedTuple):
    normal_smoothing: float
    upright: Ramp
    slack: float
    settled: float
    most_solves: int
    stillness: float


class _Body(NamedTuple):
    membrane: _Membrane
    sides: Sides
    areas: Floats  # (P,)
    compliances: Floats  # (P,) as shares of the body's size
    deepest: Floats  # (N,) the furthest that each node goes
    tuning: _Tuning


class Press:
    def __init__(
        self,
        membrane: Membrane,
        give: float,
        partners: Sequence[Skin],
        obstacles: Sequence[Obstacle],
        fps: float,
        frequency: float,
    ) -> None:
        """A dent that is let go swings back at `frequency`, in Hz."""
        skin, nodes, size, omega = membrane.skin, membrane.nodes, membrane.skin.tissue.size, 2 * math.pi * frequency
        sides = find_sides(skin, give, partners)
        self.vertices, self._obstacles, self._fps = skin.vertices, Obstacles(obstacles, skin, sides), fps
        self._swing = linalg.expm(np.array([[0, 1], [-(omega**2), -2 * DAMPING_RATIO * omega]]) / fps)
        self.tracking = [each.tracking for each in (skin, *partners)]
        self._tracking = list(map(sparse_rows, self.tracking))
        normals, green = sides.probes.normals[nodes], (membrane.green, membrane.reaches, membrane.scales)
        maps = sparse_rows(membrane.to_probes), sparse_rows(normalise_rows(membrane.to_probes.T))
        self.body = _Body(
            _Membrane(*maps, normals, *green, membrane.patches, *membrane.swelling_blocks),
            sides,
            skin.areas,
            skin.compliances / size,
            np.maximum(sides.pressed, sides.folded)[nodes] + sides.rules.gap,
            _Tuning(NORMAL_SMOOTHING, Ramp(*UPRIGHT), CONTACT_SLACK, SETTLED * size, MOST_SOLVES, STILL * size),
        )
        tracked = np.concatenate([skin.tracked_normals, sides.probes.normals[len(skin.areas) :]])
        unturned = Jacobians(np.eye(3)[None, None], np.zeros_like(skin.vertices))
        sides.lacking[:] = _lacking_at_rest(sides, self._normals(tracked[None], unturned)[0])

    def at_rest(self) -> PressState:
        dent, velocities = np.zeros((2, len(self.body.deepest), 3), np.float32)
        return PressState(dent, velocities, np.zeros(self._obstacles.names, bool))

    def press(self, skins: Sequence[PosedSkin], frames: Ints, state: PressState) -> Floats:
        """(f, N, 3) the nodes' dents with their bulges, from the character's proxy and then its partners'.

        The frames follow each other and the `state`, which is changed to what the last of them leaves.
        """
        tracked = (skin.track(tracking) for skin, tracking in zip(skins, self._tracking, strict=True))
        points, stretched = (np.concatenate(each, 1) for each in zip(*tracked, strict=True))
        jacobians = Jacobians(skins[0].jacobians, self.vertices)
        probes = PosedProbes(points, stretched, self._normals(stretched, jacobians), jacobians)
        return self.solve(probes, NO_SHORTLISTS, frames, skins[0].scales, state)

    def solve(self, probes: PosedProbes, lists: Shortlists, frames: Ints, scales: Floats, state: PressState) -> Floats:
        """The same, for probes that are posed already, in a world of these (f,) `scales`."""
        demands = self._obstacles.demands(probes.points, probes.normals, frames, scales)
        dents = np.empty((len(frames), *state.dent.shape), np.float32)
        _press_frames(self.body, probes, lists, demands, self._swing, self._fps, state, dents)
        return dents

    def _normals(self, stretched: Floats, jacobians: Jacobians) -> Floats:
        normals = np.empty(stretched.shape, np.float32)
        _contact_normals(self.body, stretched, jacobians, normals)
        return normals
