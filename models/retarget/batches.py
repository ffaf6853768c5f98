"""Training batches: stretches of capture on varied bodies, seen as pose estimators see them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from supple.learned.fitting.analytic import frames_from
from supple.learned.fitting.body import JOINTS, LENGTHS, POINT_JOINTS, POINTS, both, place_body
from supple.learned.fitting.network import Observation
from supple.rig.kinematics import Pose

from .dataset import Take

WINDOW = 40
# Deviations of the logarithms of LENGTHS. Legs vary least, because that makes the captured feet slide.
_VARIETY = (0.2, 0.05, 0.05, 0.2, 0.15, 0.18, 0.15, 0.2, 0.35)
# Which of the toes, spine, neck and head the layouts have: SMPL, Human3.6M, COCO, MediaPipe, and limbs alone.
_LAYOUTS = ((1, 1, 1, 1, 1), (0, 0, 1, 1, 1), (0, 0, 0, 0, 1), (1, 1, 0, 0, 1), (0, 0, 0, 0, 0))
_LAYOUT_SHARES = (0.5, 0.16, 0.14, 0.16, 0.04)
_ARMS = slice(JOINTS.index("clavicle.L"), JOINTS.index("hand.R") + 1)


@dataclass(frozen=True)
class Batch:
    observed: Observation
    lengths: Tensor  # (B, 9)
    truth: Pose
    points: Tensor  # (B, F, P, 3) as sighted, without the noise
    contacts: Tensor  # (B, F, 4)
    noise: Tensor  # (B,) its deviation


class Batches:
    def __init__(self, takes: list[Take], device: torch.device) -> None:
        takes = takes + [take.mirrored() for take in takes]
        self._rotations, self._roots, self._contacts = (
            torch.tensor(np.concatenate([getattr(take, name) for take in takes]), dtype=torch.float32, device=device)
            for name in ("rotations", "root", "contacts")
        )
        self._lengths = torch.tensor(np.array([take.lengths for take in takes]), dtype=torch.float32, device=device)
        self._counts = torch.tensor([len(take.root) for take in takes], device=device)

    def draw(self, count: int, causal: bool) -> Batch:
        """From torch's own generator, on the default device."""
        takes = torch.multinomial(self._counts**0.6, count, replacement=True)  # walks and runs come in short takes
        rotations, root, contacts = self._stretches(takes)
        lengths = vary_lengths(self._lengths[takes])
        centred = _chance(0.15, count)
        root = (root - root[:, :1]) * ~centred[:, None, None]
        truth = place_body(_with_borrowed_arms(rotations), root, lengths)
        points = truth.joints[:, :, POINT_JOINTS] + _misplacement(truth)
        levels = torch.rand(count) * 0.04 * ~_chance(0.08, count) * (1 + _chance(0.1, count))
        noisy = points + levels[:, None, None, None] * _noise(points.shape)
        noisy = noisy - (centred & _chance(0.6, count))[:, None, None, None] * noisy[:, :, :2].mean(2, keepdim=True)
        optional = torch.tensor(_LAYOUTS).bool()[torch.multinomial(torch.tensor(_LAYOUT_SHARES), count, True)]
        seen = torch.cat([torch.ones(count, len(POINTS) - 5).bool(), optional], 1)
        return Batch(Observation(noisy, seen, centred, causal), lengths, truth, points, contacts, levels)

    def _stretches(self, takes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """At varied speeds, which also stand for other frame rates."""
        room = self._counts[takes] - 1.001
        speeds = (torch.randn(len(takes)) * (0.15 + 0.25 * _chance(0.2, len(takes)))).exp().clamp(0.45, 1.8)
        speeds = speeds.minimum(room / (WINDOW - 1))
        starts = torch.rand(len(takes)) * (room - speeds * (WINDOW - 1)).clamp(min=0)
        times = starts[:, None] + speeds[:, None] * torch.arange(WINDOW)
        before, share = (self._counts.cumsum(0) - self._counts)[takes, None] + times.long(), times % 1

        def at(values: Tensor) -> Tensor:
            return torch.lerp(values[before], values[before + 1], share.view(*share.shape, *[1] * (values.ndim - 1)))

        return frames_from(at(self._rotations)[..., :2, :]), at(self._roots), at(self._contacts)


def vary_lengths(lengths: Tensor) -> Tensor:
    """(B, 9). One body in five is a caricature."""
    spread = torch.tensor(_VARIETY) * (0.6 + 1.6 * _chance(0.2, len(lengths)))[:, None]
    varied = lengths * (spread * torch.randn_like(lengths).clamp(-2, 2)).exp()
    return varied / (varied[:, LENGTHS.index("thigh")] + varied[:, LENGTHS.index("shin")])[:, None]


def _chance(share: float, *shape: int) -> Tensor:
    return torch.rand(shape) < share


def _with_borrowed_arms(rotations: Tensor) -> Tensor:
    """Some bodies move their arms as another of the batch does, which makes poses that were never captured."""
    chests, mixed = rotations[:, :, JOINTS.index("chest"), None], rotations.clone()
    some = len(rotations) // 4
    chosen = torch.randperm(len(rotations))[: 2 * some]
    takers, givers = chosen[:some], chosen[some:]
    mixed[takers, :, _ARMS] = chests[takers] @ chests[givers].mT @ rotations[givers, :, _ARMS]
    return mixed


def _misplacement(truth: Pose) -> Tensor:
    """(B, F, P, 3): layouts disagree on where the toes, spine, neck and head are."""
    count = len(truth.joints)
    offsets = torch.randn(count, len(POINTS), 3) * torch.tensor([0.004, 0.015, 0.015]) * _chance(0.6, count, 1, 1)
    offsets[:, : POINTS.index("toe.L")] = 0
    offsets[:, both(POINTS, "toe")] = offsets[:, POINTS.index("toe.L"), None]
    return (truth.rotations[:, :, POINT_JOINTS] * offsets[:, None, :, None]).sum(-1)


def _noise(shape: torch.Size) -> Tensor:
    """Mostly white. In some stretches it drifts, is worse in depth or for some joints, or has wild frames."""
    count, frames, points, _ = shape
    noise = torch.randn(shape)
    memory = (0.8 * torch.rand(count) * _chance(0.2, count))[:, None, None]
    for frame in range(1, frames):
        noise[:, frame] = memory * noise[:, frame - 1] + (1 - memory**2).sqrt() * noise[:, frame]
    uneven = _chance(0.25, count, 1, 1, 1)
    noise *= (0.35 * uneven * (torch.randn(count, 1, points, 1) + torch.randn(count, 1, 1, 3))).exp()
    return noise * (1 + 7 * _chance(0.25, count, 1, 1, 1) * _chance(0.01, count, frames, points, 1))
