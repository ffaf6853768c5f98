"""Running the detector over a clip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Floats, Ints, ranks, runs
from ...core.progress import Job, Progress
from ...rig.rotations import transform_points
from .body_clip import BodyClip
from .detector import Detector, Penetrations
from .model import CollisionModel

_KEPT_CROSSINGS = 40  # of a penetration's hundreds


@dataclass(frozen=True)
class Collision:
    """Two body parts, each named by its first bone, that are in each other from one frame to another."""

    bones: tuple[str, str]
    first: int  # from 0
    last: int
    depth: float  # the greatest, in rest space's unit


@dataclass(frozen=True)
class Collisions:
    events: list[Collision]  # by their first frame
    depths: Floats  # (F,) the greatest on each frame; 0 where it is free
    points: Floats  # (N, 3) in the world: some places where skin crosses skin
    point_frames: Ints  # (N,)


def batches(detector: Detector, poses: BodyClip, frames: Ints, angles: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Some frames at a time, with their corrections and corrected transforms."""
    for some in np.array_split(frames, -(-len(frames) // detector.batch)) if len(frames) else ():
        corrections = poses.joints.corrections(some, angles[some])
        yield some, corrections, poses.corrected(some, corrections)


def scan(detector: Detector, poses: BodyClip, frames: Ints, angles: Floats) -> Job[Penetrations]:
    """The penetrations on one or more frames, under the clip's (F, D) angles."""
    found: list[Penetrations] = []
    for some, _, transforms in batches(detector, poses, frames, angles):
        yield Progress(len(found) * detector.batch / len(frames), "Finding collisions")
        penetrations = detector.penetrations(transforms, poses.key_values[some])
        scores = penetrations.is_strict + np.random.default_rng(0).random(len(penetrations.owners))
        penetrations = penetrations.take(
            np.ones(len(penetrations), bool), ranks(penetrations.owners, scores) < _KEPT_CROSSINGS
        )
        found.append(replace(penetrations, frames=some[penetrations.frames]))
    return Penetrations.joined(found)


def summarise(body: CollisionModel, poses: BodyClip, penetrations: Penetrations) -> Collisions:
    def deepest(which: Ints) -> Floats:
        depths = np.zeros(len(poses))
        np.maximum.at(
            depths, penetrations.frames[which], np.maximum(penetrations.depths[which], 1e-6) * body.character.size
        )
        return depths

    events = []
    for pair in np.unique(penetrations.segments, axis=0):
        depths, (first, second) = deepest((penetrations.segments == pair).all(1)), map(body.segment_name, pair)
        events += [Collision((first, second), r.start, r.stop - 1, float(depths[r].max())) for r in runs(depths > 0)]
    frames = penetrations.frames[penetrations.owners]
    points = transform_points(poses.to_world[frames], penetrations.crossings.points).astype(np.float32)
    return Collisions(
        sorted(events, key=lambda event: event.first), deepest(np.arange(len(penetrations))), points, frames
    )
