"""One body, ready to be stepped: its material, its state, and the terms that it adds to a step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats, between_frames
from ..elastic.material import NeoHookean
from ..elastic.stepping import History, Step
from ..geometry.solid import build_solid
from ..geometry.voxels import voxelise
from ..progress import Job, Progress, span
from .elasticity import Elasticity, Strain
from .inputs import SoftBody, Surroundings
from .skin import Skin
from .subspace import Subspace, build_subspace

_EARTH_GRAVITY = 9.81
_ROLLING_DRAG = 2.0  # for a body of one metre, per second; without it a ball never stops
_STALE = 2e-3  # of its size: a body that has moved less keeps its Hessian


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


def prepare(body: SoftBody, device: torch.device) -> Job["Body"]:
    yield Progress(0.0, "Filling the shape")
    voxels = voxelise(body.shape).bridged()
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
        self.mass = material.density * solid.fill.sum() * solid.spacing**3
        self.elasticity = Elasticity(subspace, NeoHookean(material.poisson))
        self._affine = torch.from_numpy(subspace.affine)
        self._weights = torch.from_numpy(solid.node_fill / solid.node_fill.sum() @ subspace.functions[:, : self.free])

        at_rest = self.elasticity.hessian(self.elasticity.strain(self._affine[:, :3]))
        lowest = torch.linalg.eigvalsh(at_rest)[0 if subspace.is_pinned else 6 :][:4].clamp_min(1e-300)
        slowest = float(lowest.log().mean().exp()) / self.mass  # squared frequency, per unit of shear modulus
        if material.sag:
            self.shear_modulus = _EARTH_GRAVITY / (material.sag * self.size * slowest) / settings.softness
        else:
            self.shear_modulus = settings.young / (2 + 2 * settings.poisson) / settings.softness
        self._drag = 2 * material.damping_ratio * settings.damping * (self.shear_modulus * slowest) ** 0.5
        self._rolling_drag = _ROLLING_DRAG * min(settings.damping, 4.0) / self.size**0.5
        self.restart()

    @property
    def coordinates(self) -> Tensor:
        return self.history.position

    @property
    def nodes(self) -> Floats:
        return (torch.from_numpy(self.subspace.functions) @ self.coordinates).numpy()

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
        coordinates = self.coordinates.add(self.history.velocity, alpha=seconds)
        coordinates[self.free :] = self._carried(frame)[self.free :]
        return coordinates

    def inertia(self, step: Step, frames: tuple[float, float], world: Surroundings) -> Inertia:
        free, now, rate = self.free, self.coordinates[: self.free], step.rate
        coasted = self.coasted(step.seconds, frames[1])
        coasting = step.coasting[:free] - now
        damping, undamped = self._damping(coasted), coasting
        if self.subspace.is_pinned:  # it is motion against the pins that is damped
            undamped = coasting + (self._carried(frames[1]) - self._carried(frames[0]))[:free] / (step.seconds * rate)
        pull = rate**2 * coasting + rate * step.drifting[:free] + self._accelerations(frames[1], world)
        pull = pull.flatten() + rate * damping @ undamped.flatten()
        matrix = rate * damping
        matrix.diagonal().add_(rate**2)
        if grab := self.grab:
            row, stretch = grab.row[:free], grab.target - grab.row @ self.coordinates
            stretch *= min(1.0, 0.25 * self.size / (float(stretch.norm()) + 1e-12))  # a hand has only so much strength
            matrix += grab.frequency**2 * torch.kron(row.outer(row), torch.eye(3).double())
            pull += grab.frequency**2 * row.outer(stretch).flatten()
        return Inertia(
            step, torch.cat([now, coasted[free:]]), coasted[:free] - now, self.mass * matrix, self.mass * pull
        )

    def hessian(self, coordinates: Tensor, strain: Strain, *, definite: bool) -> Tensor:
        """Of the elastic energy."""
        kept = self._hessian
        if not kept or (definite and not kept[2]) or float((kept[0] - coordinates).norm()) > _STALE * self.size:
            hessian = self.elasticity.hessian(strain, definite=definite).mul_(self.shear_modulus)
            kept = self._hessian = coordinates, hessian, definite
        return kept[1]

    def _carried(self, frame: float) -> Tensor:
        """The coordinates of the rest shape, moved whole with its pins."""
        if self.given.pin_motion is None:
            return self._affine[:, :3]
        return self._affine @ torch.from_numpy(between_frames(self.given.pin_motion, frame)[:3].T.astype(np.float64))

    def _damping(self, coordinates: Tensor) -> Tensor:
        """Per unit of mass. It spares a free body's travel, and its spin until it touches something."""
        damping = self._drag * torch.eye(3 * self.free, dtype=torch.float64)
        if self.subspace.is_pinned:
            return damping
        spins = torch.linalg.cross(torch.eye(3).double()[:, None], coordinates[None, 1:]).flatten(1)
        spins = torch.linalg.qr(spins.T).Q
        damping[:3, :3] = 0.0
        damping[3:, 3:].addmm_(spins, spins.T, alpha=self._rolling_drag * self.is_touching - self._drag)
        return damping

    def _accelerations(self, frame: float, world: Surroundings) -> Tensor:
        accelerations = self._weights.outer(torch.tensor(world.gravity, dtype=torch.float64))
        if world.fields:
            centres = self.elasticity.centres
            points, velocities = (centres @ self.coordinates).numpy(), (centres @ self.history.velocity).numpy()
            felt = sum(field.accelerations(points, velocities, frame, world.fps) for field in world.fields)
            accelerations += centres[:, : self.free].T * self.elasticity.shares @ torch.from_numpy(np.asarray(felt))
        return accelerations
