"""The neural collision field g(pose) of one character: positive when free, in radians from the nearest collision.

After PoseShield, but with the skeleton built in. Learned anchors ride on the segments, and their distances give a
learned gap for each pair of segments. An MLP, which also sees the rotations, corrects each gap and scales it to
radians. The field is the least of them.
"""

import numpy as np
import roma
import torch
from torch import Tensor, nn

from ...core.arrays import Floats, Ints
from ...core.errors import SuppleError
from ...core.linalg.tensors import to_array, to_indices, to_tensor
from ...core.weights import pack_weights, unpack_weights
from ...geometry.surface import far_apart
from ...rig.kinematics import ForwardKinematics
from .model import CollisionModel

FORMAT_VERSION = 1
_ANCHORS, _WIDTH = 6, 192
_SOFTNESS = 0.006  # of the least distance between anchors
_LENGTH = 0.05  # the unit of what is learned, so that one learning rate suits it all


class CollisionField(nn.Module):
    """Poses are (n, J, 3, 3) rotations of each joint against its parent."""

    def __init__(self, body: CollisionModel, pairs: Ints, device: torch.device) -> None:
        """Untrained. `pairs` is (P, 2): the segments whose gaps it is to learn."""
        super().__init__()
        joints, count = body.segments, len(body.segments.bones)
        self.fingerprint, self.pairs, self.device = body.fingerprint, pairs, device
        self._joint_bones = repr(joints.bones.tolist())
        self.kinematics = ForwardKinematics(joints.tree.parents, joints.tree.heads, device)
        first, second = pairs.T[..., None] * _ANCHORS + np.arange(_ANCHORS)
        self._entries = to_indices((first[:, :, None] * count * _ANCHORS + second[:, None]).ravel(), device)
        self.anchors = nn.Parameter(torch.tensor(_first_anchors(body) / _LENGTH, dtype=torch.float32))
        self.radii = nn.Parameter(torch.zeros(count * _ANCHORS))
        self.slacks = nn.Parameter(torch.zeros(len(pairs), _ANCHORS**2))
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.mlp = nn.Sequential(
                *(nn.Linear(6 * count + len(pairs), _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()),
                nn.Linear(_WIDTH, 2 * len(pairs)),
            )
        self.to(device)

    def forward(self, poses: Tensor) -> Tensor:
        return self.heads(poses)[1].amin(1)

    def heads(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """(n, P) for each pair of segments: its gap as a length, and in radians."""
        posed = self.kinematics(poses, poses.new_zeros(len(poses), 3))
        points = (posed.joints[:, :, None] + _LENGTH * self.anchors @ posed.rotations.mT).flatten(1, 2)
        squares, ones = points.square().sum(-1, keepdim=True), torch.ones_like(points[..., :1])
        distances = torch.cat([points, squares, ones], -1) @ torch.cat([-2 * points, ones, squares + 1e-5], -1).mT
        distances = distances.flatten(1).index_select(1, self._entries).sqrt()
        reach = (self.radii[:, None] + self.radii).flatten()[self._entries] + 0.3 * self.slacks.flatten()
        closeness = torch.add(_LENGTH / _SOFTNESS * reach, distances, alpha=-1 / _SOFTNESS)
        gaps = -_SOFTNESS * closeness.unflatten(1, self.slacks.shape).logsumexp(-1)
        offsets, scales = self.mlp(torch.cat([poses[..., :2].flatten(1), (gaps / _LENGTH).tanh()], 1)).chunk(2, 1)
        gaps = gaps + 0.1 * _LENGTH * offsets
        # Unbounded, a scale could shrink to nothing, which the sign loss would welcome.
        return gaps, gaps * (1.0 + 1.5 * scales.tanh()).exp()

    def with_gradient(self, poses: Tensor, lowest: int = 1, *, trainable: bool = False) -> tuple[Tensor, Tensor]:
        """The (n, lowest) least heads, and their (n, lowest, J, 3) derivatives by turns about each parent's axes."""
        lowest = min(lowest, len(self.pairs))
        poses = poses.repeat_interleave(lowest, 0)
        with torch.enable_grad():
            turns = torch.zeros_like(poses[..., 0], requires_grad=True)
            heads = self.heads(poses + torch.linalg.cross(turns[..., None].expand_as(poses), poses, dim=-2))[1]
            values = heads.topk(lowest, largest=False).values.unflatten(0, (-1, lowest)).diagonal(dim1=1, dim2=2)
            (gradients,) = torch.autograd.grad(values.sum(), turns, create_graph=trainable)
        return values, torch.cat([0 * gradients[:, :1], gradients[:, 1:]], 1).unflatten(0, (-1, lowest))

    def evaluate(self, poses: Floats, lowest: int = 1) -> tuple[Floats, Floats]:
        """`with_gradient`, for arrays."""
        if not len(poses):
            return np.zeros((0, lowest)), np.zeros((0, lowest, *poses.shape[1:3]))
        parts = [self.with_gradient(some, lowest) for some in to_tensor(poses, self.device).split(128)]
        values, gradients = (to_array(torch.cat(each)) for each in zip(*parts, strict=True))
        return values, gradients

    def to_bytes(self) -> bytes:
        about = {"version": str(FORMAT_VERSION), "character": self.fingerprint, "joints": self._joint_bones}
        return pack_weights(self.state_dict() | {"pairs": torch.tensor(self.pairs.tolist())}, about)

    @classmethod
    def from_bytes(cls, data: bytes, body: CollisionModel, device: torch.device) -> "CollisionField":
        name = body.character.name
        try:
            tensors, about = unpack_weights(data)
            if int(about["version"]) > FORMAT_VERSION:
                raise SuppleError(f"The field of {name!r} was learned by a newer Supple: update the add-on")
            if (about["character"], about["joints"]) != (body.fingerprint, repr(body.segments.bones.tolist())):
                raise SuppleError(f"The field was learned for another character than {name!r}: learn it again")
            field = cls(body, tensors.pop("pairs").numpy(), device)
            field.load_state_dict(tensors)
        except (KeyError, ValueError, RuntimeError) as error:
            raise SuppleError(f"The learned field of {name!r} is damaged: learn it again") from error
        return field


def turned(poses: Tensor, vectors: Tensor) -> Tensor:
    """By (n, J, 3) rotation vectors."""
    rotations: Tensor = roma.rotvec_to_rotmat(vectors) @ poses
    return rotations


def _first_anchors(body: CollisionModel) -> Floats:
    """(J, anchors, 3) from each joint: the middles of clusters of its segment's skin."""
    anchors = np.zeros((len(body.segments.bones), _ANCHORS, 3))
    for segment in np.intersect1d(body.site_segments, range(len(anchors))):
        points = body.folds.sites[body.site_segments == segment] - body.segments.tree.heads[segment]
        middles = points[far_apart(points, _ANCHORS)]
        for _ in range(3):
            nearness = np.exp(-np.square(points - middles[:, None]).sum(-1) / (2 * 0.03**2)) + 1e-12
            middles = nearness @ points / nearness.sum(1, keepdims=True)
        anchors[segment] = middles
    return anchors
