"""Running a prepared body through a clip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ...core.arrays import Floats
from ...core.linalg.tensors import HOST, to_tensor
from ...core.progress import Job, Progress, span
from ...geometry.obstacles import Obstacle
from ...physics.integrator import Integrator
from ...rig.character import Character
from ...rig.clip import Clip
from .accelerations import bone_poses, close_cycle, felt_accelerations
from .body import FleshModel
from .contact import SkinContact
from .flesh import Anchors
from .settings import PRESETS, JiggleSettings
from .tuning import LONGEST_WARM_UP, MOST_SAG, SETTLING, STEPS_PER_SECOND

_FREE_FRAMES = 8  # between two pauses, where nothing touches the flesh: about 2 ms


@dataclass(frozen=True)
class Drive:
    """What moves the flesh in one clip, in the units of `Flesh`."""

    accelerations: Floats  # (frames, 12 b); for a loop, the last frame repeats the first
    substeps: int
    step: float  # seconds
    stiffness_scale: float  # ω²
    mass_damping: float  # Rayleigh's α, per second
    stiffness_damping: float  # Rayleigh's β times ω², per second


def find_drive(anchors: Anchors, size: float, motion: Clip, settings: JiggleSettings) -> Drive:
    omega = 2 * math.pi * settings.frequency
    poses = bone_poses(anchors, motion.transforms)
    if settings.loop:
        poses = close_cycle(poses)
    felt = felt_accelerations(poses, anchors.radii, motion.fps, size, MOST_SAG * size * omega**2, cyclic=settings.loop)
    substeps = math.ceil(STEPS_PER_SECOND / motion.fps - 0.01)
    damping = 2 * settings.damping_ratio * omega
    accelerations = felt.reshape(len(felt), -1) / anchors.spacing
    return Drive(accelerations, substeps, 1 / (motion.fps * substeps), omega**2, 0.6 * damping, 0.4 * damping)


def find_loads(
    character: Character, body: FleshModel, motion: Clip, settings: JiggleSettings, obstacles: Sequence[Obstacle]
) -> tuple[Drive, SkinContact | None]:
    amount = PRESETS[settings.preset].amount
    contact = SkinContact(character, body, motion, obstacles, amount) if obstacles and settings.collide else None
    return find_drive(body.anchors, character.size, motion, settings), contact


class Simulation:
    """One drive's track, which grows as far as it is asked for."""

    def __init__(self, body: FleshModel, drive: Drive, contact: SkinContact | None = None) -> None:
        self._drive, self._contact = drive, contact
        self._loads = to_tensor(drive.accelerations, HOST) @ body.loads
        self._shares = torch.arange(1, drive.substeps + 1)[:, None] / drive.substeps  # of a frame, after each step
        self._integrator = start_integrator(body, drive)
        self.track: list[Tensor] = []  # (R,) modal coordinates on each frame so far

    @property
    def has_converged(self) -> bool:
        return self._integrator.unconverged_steps <= 0.02 * len(self._loads) * self._drive.substeps

    def start(self, loop: bool) -> Job[None]:
        """Find the first frame. That of a loop depends on its last, so this finds them all."""
        frame_seconds, period = self._drive.step * self._drive.substeps, len(self._loads) - 1
        if not loop:
            if self._contact and self._contact.pressure(0):  # a clip that starts seated starts with its flesh settled
                yield from span(self._warm_up([0] * math.ceil(SETTLING / frame_seconds)), 0.0, 0.0)
            self.track = [self._integrator.position]
            return
        # Start as far back in the cycle as the flesh takes to forget how it started.
        count = math.ceil(min(LONGEST_WARM_UP, 12 / self._drive.mass_damping) / frame_seconds)
        share = count / (count + period)
        yield from span(self._warm_up([frame % period for frame in range(-count, 1)]), 0.0, share)
        self.track = [self._integrator.position]
        yield from span(self.reach(period), share, 1.0)
        track = torch.stack(self.track)
        self.track = [*track - torch.linspace(0, 1, len(track), device=track.device)[:, None] * (track[-1] - track[0])]

    def reach(self, frame: int) -> Job[None]:
        """It may be dropped at any pause, and asked again."""
        while (count := len(self.track)) <= frame:
            self.track.append(self._step(count - 1, count))
            if self._contact or count % _FREE_FRAMES == 0:
                yield Progress(count / (frame + 1), "Simulating")

    def _warm_up(self, frames: Sequence[int]) -> Job[None]:
        for done, (before, frame) in enumerate(pairwise(frames), 1):
            self._step(before, frame)
            yield Progress(done / len(frames), "Simulating")

    def _step(self, before: int, frame: int) -> Tensor:
        pressure = self._contact.pressure(frame) if self._contact else None
        with torch.inference_mode():
            self._integrator.advance(torch.lerp(self._loads[before], self._loads[frame], self._shares), pressure)
        return self._integrator.position


def start_integrator(body: FleshModel, drive: Drive, position: Tensor | None = None) -> Integrator:
    damping = to_tensor(drive.mass_damping + drive.stiffness_damping * body.modal.stiffnesses, HOST)
    return Integrator(body.modal, drive.stiffness_scale, damping, drive.step, position)


def simulate(
    body: FleshModel, drive: Drive, loop: bool, notes: list[str], contact: SkinContact | None = None
) -> Job[Tensor]:
    """(frames, R) modal coordinates on the CPU, one row for each of the drive's."""
    simulation = Simulation(body, drive, contact)
    yield from simulation.start(loop)
    yield from simulation.reach(len(drive.accelerations) - 1)
    if not simulation.has_converged:
        notes.append(
            "The solver fell short in the most violent moments: lower the softness if the flesh looks wrong there"
        )
    return torch.stack(simulation.track)
