"""What the network is trained on. No loss compares a result on one skeleton with a known result on another."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from supple.core.linalg.tensors import to_tensor
from supple.learned.fitting.analytic import trunk_frames
from supple.learned.fitting.body import AXES, JOINTS, LENGTHS, PARENTS, POINT_JOINTS, USUAL_LENGTHS
from supple.rig.kinematics import Pose

_MOST_TWIST = np.radians(100)


def distances(differences: Tensor) -> Tensor:
    return (differences.square().sum(-1) + 1e-7).sqrt()


def reconstruction(pose: Pose, truth: Pose, causal: bool) -> Tensor:
    """(B,) how far a motion is from the one that went in: places, their changes, and rotations."""
    errors = pose.joints - truth.joints
    turns = distances((pose.rotations - truth.rotations).flatten(-2)).mean((1, 2))
    jitter = distances(errors.diff(dim=1)).mean((1, 2)) + distances(errors.diff(2, dim=1)).mean((1, 2))
    return distances(errors).mean((1, 2)) + 0.06 * turns + (0.1 if causal else 1.0) * jitter


def contact(logits: Tensor, truth: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, truth)


def twist(pose: Pose) -> Tensor:
    """The paper's penalty on twists over 100 degrees, but about each bone's own axis."""
    own, across = to_tensor(AXES[1:], pose.joints.device).unbind(1)
    third = torch.linalg.cross(own, across)
    rotations = pose.rotations[:, ::4]  # twists change slowly
    local = rotations[:, :, PARENTS[1:]].mT @ rotations[:, :, 1:]

    def entry(row: Tensor, column: Tensor) -> Tensor:
        return row[:, :, None] * column[:, None]

    sines = (local * (entry(third, across) - entry(across, third))).sum((-1, -2))
    cosines = (local * (entry(across, across) + entry(third, third))).sum((-1, -2))
    return (torch.atan2(sines, cosines + 1e-6).abs() - _MOST_TWIST).relu().square().mean()


def smoothing(pose: Pose) -> Tensor:
    return pose.joints[:, :, 0].diff(2, dim=1).square().sum(-1).mean()


class Discriminator(nn.Module):
    """Tells captured motion from retargeted, by how the joints move from frame to frame on a body of some lengths."""

    def __init__(self) -> None:
        super().__init__()
        widths, layers = (3 * len(JOINTS) + len(LENGTHS), 32, 64, 128, 256), list[nn.Module]()
        for narrow, wide in itertools.pairwise(widths):
            layers += [nn.Conv1d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2), nn.Dropout(0.3)]
        self.layers = nn.Sequential(*layers, nn.Conv1d(widths[-1], 1, 4, 2, 1))

    def forward(self, joints: Tensor, lengths: Tensor) -> Tensor:
        """(B,) logits of being captured."""
        steps = joints.diff(dim=1) @ trunk_frames(joints[:, 1:, POINT_JOINTS].detach()).mT
        body = (lengths / lengths.new_tensor(USUAL_LENGTHS)).log()[:, None].expand(-1, steps.shape[1], -1)
        logits: Tensor = self.layers(torch.cat([(50 * steps.flatten(2)).asinh(), body], -1).mT)
        return logits.mean((1, 2))
