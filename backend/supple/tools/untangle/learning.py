"""Training a character's collision field on poses that the detector labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, relu, softplus

from ...core.arrays import Bools, Floats, Ints, Table
from ...core.devices import on_device
from ...core.errors import SuppleError
from ...core.linalg.tensors import to_tensor
from ...core.progress import Job, Progress, span
from ...core.weights import safetensors
from ...rig.character import Character
from ...rig.clip import Clip
from ...rig.rotations import turn_vectors
from .body_clip import BodyClip
from .detector import Detector
from .field import CollisionField, turned
from .model import CollisionModel, prepare_collisions

_POSES, _STEPS = 9000, 1500
_FULL_TRIANGLES = 30_000  # a denser mesh gets fewer poses, so that it takes no longer
_MOST_CLIP_FRAMES = 4000
_BATCH, _EIKONAL_BATCH, _DELTA = 192, 48, 0.01
_HELD_OUT = 0.1
_SPREAD = {"upper_arm": 0.75, "thigh": 0.4, "hand": 0.35, "foot": 0.25, "head": 0.3, "other": 0.5}  # radians


@dataclass(frozen=True)
class LearnedField:
    data: bytes  # a safetensors file
    poses: int
    accuracy: float  # of its sign on poses that it was not trained on, free and colliding ones weighing the same
    gradient_norm: float  # the median near the boundary, where 1 is ideal


@dataclass(frozen=True)
class LabelledPoses(Table):
    rotations: Floats  # (n, J, 3, 3)
    colliding: Bools  # (n, J, J) pairs of segments


def learn_field(
    character: Character,
    motions: Sequence[Clip] = (),
    *,
    excluded: Bools | None = None,
    effort: float = 1.0,
    device: str = "auto",
) -> Job[LearnedField]:
    """Around the character's own motions, and over plausible joint ranges. `effort` scales the poses and steps."""
    for motion in motions:
        motion.check_moves(character.name, character.skeleton)
    safetensors()  # before minutes of work
    body = yield from span(prepare_collisions(character, excluded), 0.0, 0.01)
    count = max(200, round(effort * _POSES * np.clip(_FULL_TRIANGLES / len(body.triangles), 0.1, 1.0)))

    def learn(on: torch.device) -> Job[LearnedField]:
        poses = yield from span(sample_poses(Detector(body, on), motions, count), 0.01, 0.55)
        held_out = round(_HELD_OUT * count)
        training = train_field(body, poses.take(slice(held_out, None)), max(1, round(effort * _STEPS)), on)
        field = yield from span(training, 0.55, 1.0)
        return LearnedField(field.to_bytes(), count, *score_field(field, poses.take(slice(held_out))))

    return (yield from on_device(device, learn, []))


def sample_poses(detector: Detector, motions: Sequence[Clip], count: int) -> Job[LabelledPoses]:
    body, joints, random = detector.body, detector.body.segments, np.random.default_rng(0)
    stride = sum(len(motion.transforms) for motion in motions) // _MOST_CLIP_FRAMES + 1
    rest = np.tile(np.eye(4), (1, len(joints.of_bones), 1, 1))
    bases = BodyClip(body, Clip("", np.concatenate([rest, *(motion.transforms[::stride] for motion in motions)]), 1.0))
    spread = np.array([_SPREAD.get(kind, 0.12) for kind in joints.kinds[:-1]])
    parts = []
    for start in range(0, count, detector.batch):
        yield Progress(start / count, "Labelling poses")
        size = min(detector.batch, count - start)
        frames = random.integers(len(bases), size=size) * (random.random(size) < 0.7)
        at_rest, noise = frames == 0, random.uniform(0.02, 0.3, (size, 1))
        vectors = random.normal(size=(size, len(spread), 3)) * np.where(at_rest[:, None], spread, noise)[..., None]
        for hinge in joints.hinges:
            flexion = at_rest * 2.4 * random.random(size) ** 2
            vectors[:, hinge.joint] += flexion[:, None] * turn_vectors(bases.rotations[frames, hinge.joint], hinge.axis)
        vectors[:, 0] = 0.0
        parts.append(
            label_poses(detector, bases, frames, bases.joints.turn(frames, np.pad(vectors, ((0, 0), (0, 1), (0, 0)))))
        )
    return LabelledPoses.joined(parts)


def label_poses(detector: Detector, poses: BodyClip, frames: Ints, corrections: Floats) -> LabelledPoses:
    penetrations = detector.penetrations(poses.corrected(frames, corrections), poses.key_values[frames])
    colliding = np.zeros((len(frames), *poses.segments.tree.lineage.shape), bool)
    colliding[penetrations.frames, *penetrations.segments.T] = True
    return LabelledPoses(poses.local_rotations(frames, corrections).astype(np.float32), colliding)


def train_field(
    body: CollisionModel, poses: LabelledPoses, steps: int, device: torch.device, eikonal: str = "gradient"
) -> Job[CollisionField]:
    """`eikonal` is "gradient" or "difference": PoseShield's two ways of asking for a slope of 1."""
    pairs = np.argwhere(poses.colliding.sum(0) > len(poses.colliding) // 4000)
    if not len(pairs):
        raise SuppleError(f"No pose of {body.character.name!r} collides, so there is nothing to learn")
    field, random = CollisionField(body, pairs, device), torch.Generator().manual_seed(0)
    rotations = to_tensor(poses.rotations, device)
    pair_signs = to_tensor(1.0 - 2.0 * poses.colliding[:, *pairs.T], device)
    signs = to_tensor(1.0 - 2.0 * poses.colliding.any((1, 2)), device)
    # Free poses are rare on a heavy body, so they are drawn more often.
    is_free = ~poses.colliding.any((1, 2))
    chances = torch.tensor(1 / np.maximum(np.where(is_free, is_free.mean(), 1 - is_free.mean()), 0.1))
    optimiser = torch.optim.AdamW([field.anchors, field.radii, field.slacks], weight_decay=0.0)
    optimiser.add_param_group({"params": field.mlp.parameters(), "weight_decay": 0.05})
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [0.03, 0.002], max(steps, 20), pct_start=0.1)
    for step in range(steps):
        if step % 5 == 0:
            yield Progress(step / steps, "Training the field")
        batch = torch.multinomial(chances, _BATCH, replacement=True, generator=random).to(device)
        with torch.enable_grad():
            gaps, angles = field.heads(rotations[batch])
            loss = 10 * relu(-signs[batch] * angles.amin(1)).mean()
            # Knowing which segments collide teaches far more than knowing that some do.
            loss += 0.1 * softplus(-pair_signs[batch] * gaps / 0.004).sum(1).mean()
            loss += 0.3 * _slope_loss(field, rotations[batch[:_EIKONAL_BATCH]], eikonal)
            optimiser.zero_grad()
            loss.backward()
        torch.nn.utils.clip_grad_norm_(field.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return field


def _slope_loss(field: CollisionField, poses: Tensor, eikonal: str) -> Tensor:
    gradients = field.with_gradient(poses, trainable=eikonal == "gradient")[1][:, 0]
    if eikonal == "gradient":
        return ((gradients.square().sum((1, 2)) + 1e-12).sqrt() - 1).abs().mean()
    step = _DELTA * normalize(gradients.flatten(1), dim=1).view_as(gradients)
    ahead, behind = field(turned(poses.repeat(2, 1, 1, 1), torch.cat([step, -step]))).chunk(2)
    loss: Tensor = ((ahead - behind) / (2 * _DELTA) - 1).abs().mean()
    return loss


def score_field(field: CollisionField, poses: LabelledPoses) -> tuple[float, float]:
    """The balanced accuracy of its sign, and its median slope over the quarter of the poses nearest its boundary."""
    values, gradients = (each[:, 0] for each in field.evaluate(poses.rotations))
    is_free = ~poses.colliding.any((1, 2))
    rates = [((values > 0) == is_free)[group].mean() for group in (is_free, ~is_free) if group.any()]
    near = np.abs(values) <= np.quantile(np.abs(values), 0.25)
    return float(np.mean(rates)), float(np.median(np.linalg.norm(gradients[near], axis=(1, 2))))
