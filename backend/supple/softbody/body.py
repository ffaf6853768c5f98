"""One body, ready to be stepped: its material, its state, and the terms that it adds to a step."""

import math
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
# A preset makes up for most of a slender shape's floppiness, against about the slowest mode of a ball.
_SLENDER, _COMPACT = 0.85, 12.0
_STRUTS = 0.25  # on thinner ones, loose parts would flap, and the preset would stiffen all the rest to match
_CALM = 0.2  # m/s, for a body of one metre
_ROLLING_DRAG = 2.0  # for a body of one metre, per second; without it a ball never stops
_SINGLE_PRECISION = 1e9  # rad²/s²: below this, rounding the Hessian is small beside the inertia
_STALE = 0.04  # a body whose deformation gradients have changed less keeps its Hessian, unless it is very stiff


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
    voxels = voxelise(body.shape).bridged(_STRUTS)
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
        squares, modes = torch.linalg.eigh(at_rest / self.mass)  # of its frequencies, per unit of shear modulus
        slowest = float(squares[0 if subspace.is_pinned else 6 :][:4].clamp_min(1e-300).log().mean().exp())
        compact = _COMPACT / (material.density * self.size**2)
        if material.sag:
            stiffness = compact * (slowest / compact) ** _SLENDER
            self.shear_modulus = _EARTH_GRAVITY / (material.sag * self.size * stiffness) / settings.softness
        else:
            self.shear_modulus = settings.young / (2 + 2 * settings.poisson) / settings.softness
        self._precision = torch.float32 if self.shear_modulus * squares[-1] < _SINGLE_PRECISION else torch.float64
        # Rayleigh's damping, capped: the modes turn with the whole body, and a slender one's parts turn by themselves.
        ratio, most = material.damping_ratio * settings.damping, 1.5 + 14 * min(slowest / compact, 1.0) ** 0.5
        rates = (ratio * (1 + (squares / slowest).clamp_min(1.0))).clamp_max(most + 4 * ratio)
        self._drag = modes * (rates * (self.shear_modulus * slowest) ** 0.5) @ modes.T
        self._squares, self._modes = self.shear_modulus * squares, modes.reshape(self.free, 3, -1)
        self._stale = min(_STALE, 30.0 / float(self._squares[-1]) ** 0.5)
        self._rolling_drag = _ROLLING_DRAG * min(settings.damping, 4.0) / self.size**0.5
        self.restart()

    @property
    def coordinates(self) -> Tensor:
        return self.history.position

    @property
    def nodes(self) -> Floats:
        return (torch.from_numpy(self.subspace.functions) @ self.coordinates).numpy()

    @property
    def liveliness(self) -> float:
        """A body that lies nearly still is stepped more calmly. BDF2 would let it tremble on its contacts for long."""
        calm = _CALM * min(self.given.settings.damping, 1.0) * self.size**0.5
        return (
            min(float(self.history.velocity[: self.free].norm()) / calm, 1.0) ** 2 if self.is_touching and calm else 1.0
        )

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
            spring, dashpot = grab.frequency**2, 0.8 * grab.frequency * rate
            matrix += (spring + dashpot) * torch.kron(row.outer(row), torch.eye(3).double())
            pull += row.outer(spring * stretch + dashpot * row @ coasting).flatten()
        giving = (self._modes * (3 * self.mass * (rate**2 + self._squares.abs())).rsqrt()).flatten(1)
        return Inertia(
            step,
            torch.cat([now, coasted[free:]]),
            coasted[:free] - now,
            self.mass * matrix,
            self.mass * pull,
            giving @ giving.T,
        )

    def turned(self, coordinates: Tensor, change: Tensor) -> Tensor:
        """The change, with the spin in it taken along an arc. A straight line would stretch a stiff body."""
        if self.subspace.is_pinned:
            return change
        arms, moves = coordinates.numpy()[1:], change.numpy()[1:]
        spread, products = arms.T @ arms, arms.T @ moves
        momentum = (products - products.T)[[1, 2, 0], [2, 0, 1]]
        spin = np.linalg.solve(1.000001 * np.trace(spread) * np.eye(3) - spread, momentum)
        (x, y, z), angle = spin, math.hypot(*spin) + 1e-30
        across = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
        arc = np.eye(3) + np.sin(angle) / angle * across + 2 * (np.sin(angle / 2) / angle) ** 2 * across @ across
        return torch.from_numpy(np.vstack([change.numpy()[:1], (arms + moves - arms @ across) @ arc - arms]))

    def hessian(self, strain: Strain, *, definite: bool) -> Tensor:
        """Of the elastic energy."""
        kept = self._hessian
        if not kept or (definite and not kept[2]) or float((kept[0] - strain.gradients).abs().max()) > self._stale:
            hessian = self.elasticity.hessian(strain, definite=definite, dtype=self._precision).mul_(self.shear_modulus)
            kept = self._hessian = strain.gradients, hessian, definite
        return kept[1]

    def _carried(self, frame: float) -> Tensor:
        """The coordinates of the rest shape, moved whole with its pins."""
        if self.given.pin_motion is None:
            return self._affine[:, :3]
        return self._affine @ torch.from_numpy(between_frames(self.given.pin_motion, frame)[:3].T.astype(np.float64))

    def _damping(self, coordinates: Tensor) -> Tensor:
        """Per unit of mass. It spares a free body's travel, and its spin until it touches something."""
        free, eye = self.free, torch.eye(3, dtype=torch.float64)
        arms = coordinates[-3:] if self.subspace.is_pinned else coordinates[1:]
        left, _, right = torch.linalg.svd(arms.T @ self._affine[-len(arms) :, :3])
        turn = left @ right
        damping = ((self._drag.view(-1, 3) @ turn.T).view(3 * free, -1).T.reshape(-1, 3) @ turn.T).view(3 * free, -1)
        if self.subspace.is_pinned:
            return damping
        damping[:3], damping[:, :3] = 0.0, 0.0
        spins = torch.linalg.qr(torch.linalg.cross(eye[:, None], arms[None]).flatten(1).T).Q
        inner = damping[3:, 3:]
        pulled = inner @ spins
        pulled -= spins @ (spins.T @ pulled + self._rolling_drag * self.is_touching * eye) / 2
        inner.addmm_(torch.cat([spins, pulled], 1), torch.cat([pulled, spins], 1).T, alpha=-1)
        return damping

    def _accelerations(self, frame: float, world: Surroundings) -> Tensor:
        accelerations = self._weights.outer(torch.tensor(world.gravity, dtype=torch.float64))
        if world.fields:
            centres = self.elasticity.centres
            points, velocities = (centres @ self.coordinates).numpy(), (centres @ self.history.velocity).numpy()
            felt = sum(field.accelerations(points, velocities, frame, world.fps) for field in world.fields)
            accelerations += centres[:, : self.free].T * self.elasticity.shares @ torch.from_numpy(np.asarray(felt))
        return accelerations
