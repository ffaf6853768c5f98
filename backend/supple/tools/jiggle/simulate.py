"""Running a prepared body through a clip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from ...core.arrays import Floats
from ...core.linalg.tensors import to_tensor
from ...core.progress import Job, Progress, span
from ...physics.integrator import Integrator
from ...rig.clip import Clip
from .accelerations import bone_poses, close_cycle, felt_accelerations
from .body import FleshModel
from .contact import SkinContact
from .flesh import Flesh
from .settings import JiggleSettings
from .tuning import LONGEST_WARM_UP, MOST_SAG, SETTLING, STEPS_PER_SECOND


@dataclass(frozen=True)
class Drive:
    """What moves the flesh in one clip, in the units of `Flesh`."""

    accelerations: Floats  # (frames, 12 b); for a loop, the last frame repeats the first
    substeps: int
    step: float  # seconds
    stiffness_scale: float  # ω²
    mass_damping: float  # Rayleigh's α, per second
    stiffness_damping: float  # Rayleigh's β times ω², per second


def find_drive(flesh: Flesh, size: float, motion: Clip, settings: JiggleSettings) -> Drive:
    omega = 2 * math.pi * settings.frequency
    poses = bone_poses(flesh, motion)
    if settings.loop:
        poses = close_cycle(poses)
    felt = felt_accelerations(poses, flesh.radii, motion.fps, size, MOST_SAG * size * omega**2, cyclic=settings.loop)
    substeps = math.ceil(STEPS_PER_SECOND / motion.fps - 0.01)
    damping = 2 * settings.damping_ratio * omega
    accelerations = felt.reshape(len(felt), -1) / flesh.volume.grid.spacing
    return Drive(accelerations, substeps, 1 / (motion.fps * substeps), omega**2, 0.6 * damping, 0.4 * damping)


def simulate(
    body: FleshModel, drive: Drive, loop: bool, notes: list[str], contact: SkinContact | None = None
) -> Job[Tensor]:
    """(frames, R) modal coordinates, one row for each of the drive's."""
    loads = to_tensor(drive.accelerations, body.loads.device) @ body.loads
    damping = drive.mass_damping + drive.stiffness_damping * body.modal.stiffnesses
    integrator = Integrator(body.modal, drive.stiffness_scale, damping, drive.step)
    run = partial(_run, integrator, loads, drive.substeps, contact)
    if loop:
        # Start as far back in the cycle as the flesh takes to forget how it started.
        seconds = min(LONGEST_WARM_UP, 12 / drive.mass_damping)
        count, period = math.ceil(seconds / (drive.step * drive.substeps)), len(loads) - 1
        share = count / (count + period)
        yield from span(run([frame % period for frame in range(-count, 1)]), 0.0, share)
        track = yield from span(run(range(len(loads))), share, 1.0)
        track -= torch.linspace(0, 1, len(track), device=track.device)[:, None] * (track[-1] - track[0])
    else:
        if contact and contact.pressure(0):  # a clip that starts seated starts with its flesh settled
            yield from span(run([0] * math.ceil(SETTLING / (drive.step * drive.substeps))), 0.0, 0.0)
        track = yield from run(range(len(loads)))
    if integrator.unconverged_steps > 0.02 * len(loads) * drive.substeps:
        notes.append(
            "The solver fell short in the most violent moments: lower the softness if the flesh looks wrong there"
        )
    return track


def _run(
    integrator: Integrator, loads: Tensor, substeps: int, contact: SkinContact | None, frames: Sequence[int]
) -> Job[Tensor]:
    track = [integrator.position]
    for before, frame in pairwise(frames):
        pressure = contact.pressure(frame) if contact else None
        with torch.inference_mode():
            for substep in range(1, substeps + 1):
                share = substep / substeps
                integrator.advance(torch.lerp(loads[before], loads[frame], share), pressure, share)
        track.append(integrator.position)
        yield Progress((len(track) - 1) / len(frames), "Simulating")
    return torch.stack(track)
