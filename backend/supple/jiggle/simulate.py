"""Running a prepared body through a clip."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..arrays import Floats
from ..elastic.integrator import Integrator
from ..linalg.tensors import to_tensor
from ..progress import Job, Progress, span
from ..rig.character import Motion
from .accelerations import bone_poses, close_cycle, felt_accelerations
from .body import JiggleBody
from .flesh import Flesh
from .settings import JiggleSettings

_STEPS_PER_SECOND = 120
_MOST_SAG = 0.05  # body sizes: accelerations are capped at what would hold the flesh out this far
_LONGEST_WARM_UP = 8.0  # seconds


@dataclass(frozen=True)
class Drive:
    """What moves the flesh in one clip, in the units of `Flesh`."""

    accelerations: Floats  # (frames, 12 b); for a loop, the last frame repeats the first
    substeps: int
    step: float  # seconds
    stiffness_scale: float  # ω²
    mass_damping: float  # Rayleigh's α, per second
    stiffness_damping: float  # Rayleigh's β times ω², per second


def find_drive(flesh: Flesh, size: float, motion: Motion, settings: JiggleSettings) -> Drive:
    omega = 2 * math.pi * settings.frequency
    poses = bone_poses(flesh, motion)
    if settings.loop:
        poses = close_cycle(poses)
    felt = felt_accelerations(poses, flesh.radii, motion.fps, size, _MOST_SAG * size * omega**2, cyclic=settings.loop)
    substeps = math.ceil(_STEPS_PER_SECOND / motion.fps - 0.01)
    damping = 2 * settings.damping_ratio * omega
    accelerations = felt.reshape(len(felt), -1) / flesh.volume.grid.spacing
    return Drive(accelerations, substeps, 1 / (motion.fps * substeps), omega**2, 0.6 * damping, 0.4 * damping)


def simulate(body: JiggleBody, drive: Drive, loop: bool, notes: list[str]) -> Job[Tensor]:
    """(frames, R) modal coordinates, one row for each of the drive's."""
    loads = to_tensor(drive.accelerations, body.loads.device) @ body.loads
    damping = drive.mass_damping + drive.stiffness_damping * body.modal.stiffnesses
    integrator = Integrator(body.modal, drive.stiffness_scale, damping, drive.step)
    if loop:
        # Start as far back in the cycle as the flesh takes to forget how it started.
        seconds = min(_LONGEST_WARM_UP, 12 / drive.mass_damping)
        count, period = math.ceil(seconds / (drive.step * drive.substeps)), len(loads) - 1
        share = count / (count + period)
        warm_up = loads[torch.arange(-count, 1, device=loads.device) % period]
        yield from span(_run(integrator, warm_up, drive.substeps), 0.0, share)
        track = yield from span(_run(integrator, loads, drive.substeps), share, 1.0)
        track -= torch.linspace(0, 1, len(track), device=track.device)[:, None] * (track[-1] - track[0])
    else:
        track = yield from _run(integrator, loads, drive.substeps)
    if integrator.unconverged_steps > 0.02 * len(loads) * drive.substeps:
        notes.append("The solver fell short in the most violent moments: lower Softness if the flesh looks wrong there")
    return track


def _run(integrator: Integrator, loads: Tensor, substeps: int) -> Job[Tensor]:
    track = [integrator.position]
    for frame in range(1, len(loads)):
        with torch.inference_mode():
            for substep in range(1, substeps + 1):
                integrator.advance(torch.lerp(loads[frame - 1], loads[frame], substep / substeps))
        track.append(integrator.position)
        yield Progress(frame / len(loads), "Simulating")
    return torch.stack(track)
