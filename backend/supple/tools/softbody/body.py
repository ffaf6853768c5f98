"""One body, ready to be stepped: its material, its state, and the terms that it adds to a step."""

from dataclasses import dataclass

import numpy as np
import torch

from ...core.arrays import Floats, between_frames
from ...core.kernels import Kernel
from ...core.progress import Job, Progress, span
from ...geometry.solid import build_solid
from ...geometry.voxels import voxelise
from ...physics.material import NeoHookean
from ...physics.stepping import History, Step
from .elasticity import Elasticity, Strain
from .inputs import SoftBody, Surroundings
from .skin import Skin
from .subspace import Subspace, build_subspace
from .tuning import CALM_SPEED, FLOAT32_FREQUENCY, HESSIAN_STALENESS, STRUT_RADIUS
from .vibration import Vibration

_turn, _potential = Kernel(__file__, "turn"), Kernel(__file__, "potential")


@dataclass(frozen=True)
class Grab:
    """A spring from a place on the body to a point in the world."""

    row: Floats  # (K,) gives the place from the coordinates
    target: Floats  # (3,)
    frequency: float = 30.0  # rad/s at which it would carry the whole body


@dataclass(frozen=True)
class Inertia:
    """All of a step but elasticity and contact: d·Ad/2 - pull·d, for a flat change d of the free coordinates."""

    step: Step
    start: Floats  # (K, 3): the coordinates now, but the pins' as they will be
    guess: Floats  # (free, 3) change
    matrix: Floats
    pull: Floats  # (free, 3)

    def reached(self, change: Floats) -> Floats:
        """(K, 3) coordinates."""
        coordinates = self.start.copy()
        coordinates[: len(change)] += change
        return coordinates


def prepare(body: SoftBody, device: torch.device) -> Job["Body"]:
    yield Progress(0.0, "Filling the shape")
    voxels = voxelise(body.shape).bridged(STRUT_RADIUS)
    yield Progress(0.2, "Filling the shape")
    subspace = yield from span(build_subspace(body, build_solid(voxels), device), 0.3, 0.6)
    yield Progress(0.6, "Finding the skin")
    skin = Skin(body.shape, subspace)
    yield Progress(0.85, "Finding the skin")
    return Body(body, subspace, skin)


class Body:
    def __init__(self, given: SoftBody, subspace: Subspace, skin: Skin) -> None:
        self.given, self.subspace, self.skin, self.free, self.size = given, subspace, skin, subspace.free, skin.size
        settings, material, solid = given.settings, given.settings.material, subspace.solid
        self.feels_itself = settings.self_collision and settings.preset != "RIGID"
        self.mass = material.density * solid.fill.sum() * solid.spacing**3
        self.elasticity = Elasticity(subspace, NeoHookean(material.poisson))
        self._affine, self._rest = subspace.affine, subspace.affine[:, :3].copy()
        self._weights = solid.node_fill / solid.node_fill.sum() @ subspace.functions[:, : self.free]

        at_rest = torch.from_numpy(self.elasticity.hessian(self.elasticity.strain(self._rest)))
        self._vibration = Vibration(at_rest / self.mass, settings, self.size, subspace.is_pinned)
        self.shear_modulus, highest = self._vibration.shear_modulus, self._vibration.highest_frequency
        self._needs_precision = highest >= FLOAT32_FREQUENCY
        self._stale = min(HESSIAN_STALENESS, 30.0 / highest)
        self._potential = _potential.given(self.elasticity.clusters, self.shear_modulus)
        self.restart()

    @property
    def coordinates(self) -> Floats:
        return self.history.position

    @property
    def nodes(self) -> Floats:
        return self.subspace.functions @ self.coordinates

    @property
    def speed(self) -> float:
        """The root mean square over its mass."""
        return float(np.linalg.norm(self.history.velocity[: self.free]))

    @property
    def liveliness(self) -> float:
        """A body that lies nearly still is stepped more calmly. BDF2 would let it tremble on its contacts for long."""
        calm = CALM_SPEED * min(self.given.settings.damping, 1.0) * self.size**0.5
        return min(self.speed / calm, 1.0) ** 2 if self.is_touching and calm else 1.0

    def restart(self) -> None:
        solid = self.subspace.solid
        turning = np.cross(self.given.spin, np.eye(3))
        centre = np.average(solid.nodes, 0, solid.node_fill)
        velocity = self._affine @ np.vstack([turning, self.given.velocity - centre @ turning])
        self.history = History(self._rest, velocity)
        self.grab: Grab | None = None
        self.is_touching = False
        self._hessian: tuple[Floats, Floats, bool] | None = None

    def coasted(self, seconds: float, frame: float) -> Floats:
        """(K, 3) after going on as it is, with its pins where they are on that frame."""
        coordinates = self.coordinates + self.turned(self.coordinates, seconds * self.history.velocity)
        coordinates[self.free :] = self._carried(frame)[self.free :]
        return coordinates

    def inertia(self, step: Step, frames: tuple[float, float], world: Surroundings) -> Inertia:
        free, now, rate = self.free, self.coordinates, step.rate
        coasted = self.coasted(step.seconds, frames[1])
        coasting = undamped = (step.coasting - now)[:free]
        if self.subspace.is_pinned:  # it is motion against the pins that is damped
            undamped = coasting + (self._carried(frames[1]) - self._carried(frames[0]))[:free] / (step.seconds * rate)
        matrix = self._vibration.damping(coasted, self._rest, self.is_touching)
        pull = rate**2 * coasting + rate * step.drifting[:free] + self._accelerations(frames[1], world)
        pull += rate * np.einsum("ij,j->i", matrix, undamped.ravel()).reshape(-1, 3)  # BLAS would wake its threads
        matrix.flat[:: len(matrix) + 1] += rate
        matrix *= self.mass * rate
        if grab := self.grab:
            row = grab.row[:free]
            stretch: Floats = grab.target - grab.row @ now
            stretch *= min(1.0, 0.25 * self.size / (float(np.linalg.norm(stretch)) + 1e-12))  # a hand's whole strength
            spring, dashpot = grab.frequency**2, 0.8 * grab.frequency * rate
            matrix += np.kron(self.mass * (spring + dashpot) * np.outer(row, row), np.eye(3))
            pull += np.outer(row, spring * stretch + dashpot * row @ coasting)
        start = np.concatenate([now[:free], coasted[free:]])
        return Inertia(step, start, (coasted - now)[:free], matrix, self.mass * pull)

    def potential(self, inertia: Inertia, change: Floats) -> Strain:
        """Its strain after a change of the free coordinates, with its inertia added to the energy and the pulls."""
        gradients, pulls = np.empty((len(self.elasticity.shares), 3, 3)), np.empty_like(change)
        energy = self._potential(inertia.start, inertia.matrix, inertia.pull, change, gradients, pulls)
        return Strain(energy, pulls, gradients)

    def compliances(self, rows: Floats, rate: float) -> Floats:
        """(n,): how far each of (n, free) rows gives to a force on it within a step, as a mean over directions."""
        single = rows.astype(np.float32)
        giving = torch.from_numpy(single) @ self._vibration.compliance(rate)
        compliances: Floats = np.einsum("nk,nk->n", giving.numpy(), single).astype(np.float64) / self.mass
        return compliances

    def turned(self, coordinates: Floats, change: Floats) -> Floats:
        """The change, with the spin in it taken along an arc. A straight line would stretch a stiff body."""
        if not self.subspace.is_pinned:
            _turn(coordinates, 0.05 * self._stale, change := change.copy())
        return change

    def hessian(self, strain: Strain, *, definite: bool, slack: float) -> Floats:
        """Of the elastic energy."""
        kept = self._hessian
        if not kept or definite > kept[2] or np.abs(kept[0] - strain.gradients).max() > slack * self._stale:
            hessian = self.elasticity.hessian(strain, definite=definite, precise=self._needs_precision)
            hessian *= self.shear_modulus
            kept = self._hessian = strain.gradients, hessian, definite
        return kept[1]

    def _carried(self, frame: float) -> Floats:
        """The coordinates of the rest shape, moved whole with its pins."""
        if self.given.pin_motion is None:
            return self._rest
        return self._affine @ between_frames(self.given.pin_motion, frame)[:3].T.astype(np.float64)

    def _accelerations(self, frame: float, world: Surroundings) -> Floats:
        accelerations = np.outer(self._weights, world.gravity)
        if world.fields:
            centres = self.elasticity.centres
            points, velocities = centres @ self.coordinates, centres @ self.history.velocity
            felt = sum(field.accelerations(points, velocities, frame, world.fps) for field in world.fields)
            accelerations += centres[:, : self.free].T * self.elasticity.shares @ np.asarray(felt)
        return accelerations
