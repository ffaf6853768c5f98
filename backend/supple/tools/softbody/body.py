"""One body, ready to be stepped: its material, its state, and the terms that it adds to a step."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Floats, between_frames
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


@dataclass(frozen=True)
class Grab:
    """A spring from a place on the body to a point in the world."""

    row: Tensor  # (K,) gives the place from the coordinates
    target: Tensor  # (3,)
    frequency: float = 30.0  # rad/s at which it would carry the whole body


@dataclass(frozen=True)
class Inertia:
    """All of a step but elasticity and contact: d·Ad/2 - pull·d, for a flat change d of the free coordinates."""

    step: Step
    start: Tensor  # (K, 3): the coordinates now, but the pins' as they will be
    guess: Tensor  # (free, 3) change
    matrix: Tensor
    pull: Tensor
    compliance: Tensor  # (free, free): how far the body gives to a force within the step, as a mean over directions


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
        self._affine = torch.from_numpy(subspace.affine)
        self._weights = torch.from_numpy(solid.node_fill / solid.node_fill.sum() @ subspace.functions[:, : self.free])

        at_rest = self.elasticity.hessian(self.elasticity.strain(self._affine[:, :3]))
        self._vibration = Vibration(at_rest / self.mass, settings, self.size, subspace.is_pinned)
        self.shear_modulus, highest = self._vibration.shear_modulus, self._vibration.highest_frequency
        self._precision = torch.float32 if highest < FLOAT32_FREQUENCY else torch.float64
        self._stale = min(HESSIAN_STALENESS, 30.0 / highest)
        self.restart()

    @property
    def coordinates(self) -> Tensor:
        return self.history.position

    @property
    def nodes(self) -> Floats:
        return (torch.from_numpy(self.subspace.functions) @ self.coordinates).numpy()

    @property
    def speed(self) -> float:
        """The root mean square over its mass."""
        return float(self.history.velocity[: self.free].norm())

    @property
    def liveliness(self) -> float:
        """A body that lies nearly still is stepped more calmly. BDF2 would let it tremble on its contacts for long."""
        calm = CALM_SPEED * min(self.given.settings.damping, 1.0) * self.size**0.5
        return min(self.speed / calm, 1.0) ** 2 if self.is_touching and calm else 1.0

    def restart(self) -> None:
        solid = self.subspace.solid
        turning = np.cross(self.given.spin, np.eye(3))
        centre = np.average(solid.nodes, 0, solid.node_fill)
        velocity = self._affine @ torch.from_numpy(np.vstack([turning, self.given.velocity - centre @ turning]))
        self.history = History(self._affine[:, :3].clone(), velocity)
        self.grab: Grab | None = None
        self.is_touching = False
        self._hessian: tuple[Tensor, Tensor, bool] | None = None

    def coasted(self, seconds: float, frame: float) -> Tensor:
        """(K, 3) after going on as it is, with its pins where they are on that frame."""
        coordinates = self.coordinates + self.turned(self.coordinates, seconds * self.history.velocity)
        coordinates[self.free :] = self._carried(frame)[self.free :]
        return coordinates

    def inertia(self, step: Step, frames: tuple[float, float], world: Surroundings) -> Inertia:
        free, now, rate = self.free, self.coordinates[: self.free], step.rate
        coasted = self.coasted(step.seconds, frames[1])
        coasting = step.coasting[:free] - now
        damping, undamped = self._vibration.damping(coasted, self._affine[:, :3], self.is_touching), coasting
        if self.subspace.is_pinned:  # it is motion against the pins that is damped
            undamped = coasting + (self._carried(frames[1]) - self._carried(frames[0]))[:free] / (step.seconds * rate)
        pull = rate**2 * coasting + rate * step.drifting[:free] + self._accelerations(frames[1], world)
        pull = pull.flatten() + rate * damping @ undamped.flatten()
        matrix = rate * damping
        matrix.diagonal().add_(rate**2)
        if grab := self.grab:
            row, stretch = grab.row[:free], grab.target - grab.row @ self.coordinates
            stretch *= min(1.0, 0.25 * self.size / (float(stretch.norm()) + 1e-12))  # a hand has only so much strength
            spring, dashpot = grab.frequency**2, 0.8 * grab.frequency * rate
            matrix += (spring + dashpot) * torch.kron(row.outer(row), torch.eye(3).double())
            pull += row.outer(spring * stretch + dashpot * row @ coasting).flatten()
        start, compliance = torch.cat([now, coasted[free:]]), self._vibration.compliance(rate) / self.mass
        return Inertia(step, start, coasted[:free] - now, self.mass * matrix, self.mass * pull, compliance)

    def turned(self, coordinates: Tensor, change: Tensor) -> Tensor:
        """The change, with the spin in it taken along an arc. A straight line would stretch a stiff body."""
        if self.subspace.is_pinned:
            return change
        arms, moves = coordinates.numpy()[1:], change.numpy()[1:]
        spread, products = arms.T @ arms, arms.T @ moves
        momentum = (products - products.T)[[1, 2, 0], [2, 0, 1]]
        spin = np.linalg.solve(1.000001 * np.trace(spread) * np.eye(3) - spread, momentum)
        (x, y, z), angle = spin, math.hypot(*spin) + 1e-30
        if angle < 0.05 * self._stale:
            return change
        across = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
        arc = np.eye(3) + np.sin(angle) / angle * across + 2 * (np.sin(angle / 2) / angle) ** 2 * across @ across
        return torch.from_numpy(np.vstack([change.numpy()[:1], (arms + moves - arms @ across) @ arc - arms]))

    def hessian(self, strain: Strain, *, definite: bool, slack: float) -> Tensor:
        """Of the elastic energy."""
        kept = self._hessian
        if not kept or definite > kept[2] or (kept[0] - strain.gradients).abs().max() > slack * self._stale:
            hessian = self.elasticity.hessian(strain, definite=definite, dtype=self._precision).mul_(self.shear_modulus)
            kept = self._hessian = strain.gradients, hessian, definite
        return kept[1]

    def _carried(self, frame: float) -> Tensor:
        """The coordinates of the rest shape, moved whole with its pins."""
        if self.given.pin_motion is None:
            return self._affine[:, :3]
        return self._affine @ torch.from_numpy(between_frames(self.given.pin_motion, frame)[:3].T.astype(np.float64))

    def _accelerations(self, frame: float, world: Surroundings) -> Tensor:
        accelerations = self._weights.outer(torch.tensor(world.gravity, dtype=torch.float64))
        if world.fields:
            centres = self.elasticity.centres
            points, velocities = (centres @ self.coordinates).numpy(), (centres @ self.history.velocity).numpy()
            felt = sum(field.accelerations(points, velocities, frame, world.fps) for field in world.fields)
            accelerations += centres[:, : self.free].T * self.elasticity.shares @ torch.from_numpy(np.asarray(felt))
        return accelerations
