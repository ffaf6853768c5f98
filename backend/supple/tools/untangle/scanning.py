"""Running the detector over a clip."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Bools, Floats, Ints, runs
from ...core.progress import Job, Progress
from ...posing.limits import Separations
from ...rig.rotations import transform_points
from .body_clip import BodyClip
from .detector import Detector, Penetrations
from .intrusions import FLOOR, Ground, Intrusions
from .pieces import Piece

_LEAST_DEPTH = 1e-6  # of a crossing that is too shallow to measure


@dataclass(frozen=True)
class Collision:
    """Two body parts, each named by its first bone, that are in each other from one frame to another.

    A prop has the bone of the part that carries it. The set and the floor have none.
    """

    bones: tuple[str, str]
    first: int  # from 0
    last: int
    depth: float  # the greatest, in rest space's unit
    objects: tuple[str, str] = ("", "")  # a prop, an object of the set or "the floor"; empty for a body's skin
    partner: str = ""  # whose the second is, if not the character's own

    @property
    def names(self) -> tuple[str, str]:
        """For a person to read."""
        first, second = (
            name or bone.rpartition(":")[2].removeprefix("ORG-")
            for name, bone in zip(self.objects, self.bones, strict=True)
        )
        return first, f"{self.partner}'s {second}" if self.partner else second


@dataclass(frozen=True)
class Collisions:
    events: list[Collision]  # by their first frame
    depths: Floats  # (F,) the greatest on each frame; 0 where it is free
    points: Floats  # (N, 3) in the world: some places where skin crosses skin
    point_frames: Ints  # (N,)


@dataclass(frozen=True)
class Found:
    penetrations: Penetrations
    intrusions: Intrusions

    def __len__(self) -> int:
        return len(self.penetrations) + len(self.intrusions)

    @property
    def frames(self) -> Ints:
        return np.append(self.penetrations.frames, self.intrusions.frames)

    @property
    def depths(self) -> Floats:
        return np.append(self.penetrations.depths, self.intrusions.depths)

    def depths_at(self, separations: Separations) -> Floats:
        """(n,) the greatest between each one's two segments on its frame; 0 only where those are free."""
        entries = self.penetrations, self.intrusions, separations
        keys = np.concatenate([np.column_stack([each.frames, each.segments]) for each in entries])
        groups, depths = np.unique(keys @ [1 << 32, 1 << 16, 1], return_inverse=True)[1], np.zeros(len(keys))
        np.maximum.at(depths, groups[: len(self)], np.maximum(self.depths, _LEAST_DEPTH))
        return depths[groups[len(self) :]]

    def only(self, is_kept: Callable[[Penetrations | Intrusions], Bools]) -> "Found":
        penetrations, intrusions = self.penetrations, self.intrusions
        return Found(penetrations.take(is_kept(penetrations)), intrusions.take(is_kept(intrusions)))

    def beyond_give(self) -> "Found":
        return replace(self, penetrations=self.penetrations.take(~self.penetrations.is_press))

    def outside(self, frames: Bools) -> "Found":
        return self.only(lambda entries: ~frames[entries.frames])

    @staticmethod
    def joined(parts: "Sequence[Found]") -> "Found":
        penetrations = Penetrations.joined([part.penetrations for part in parts])
        return Found(penetrations, Intrusions.joined([part.intrusions for part in parts]))


@dataclass(frozen=True)
class Scanner:
    detector: Detector
    poses: BodyClip
    ground: Ground
    gripping: Bools  # (F,) both hands hold one prop, which is then free to be in either

    def scan(self, frames: Ints, angles: Floats, with_presses: bool = True) -> Job[Found]:
        """On one or more frames, under the clip's (F, D) angles."""
        found: list[Found] = []
        batch = min(self.detector.batch, self.ground.batch)
        for some, corrections, transforms in self.poses.batches(frames, angles, batch):
            yield Progress(len(found) * batch / len(frames), "Finding collisions")
            penetrations = self.detector.penetrations(transforms, self.poses.key_values[some], with_presses)
            penetrations = replace(penetrations, frames=some[penetrations.frames])
            penetrations = penetrations.take(~self._is_grip(penetrations))
            found.append(Found(penetrations, self.ground.intrusions(some, corrections, transforms)))
        return Found.joined(found)

    def summarise(self, found: Found, angles: Floats) -> Collisions:
        """Of what was found under these angles."""
        body, poses, penetrations, intrusions = self.detector.body, self.poses, found.penetrations, found.intrusions
        names = dict(enumerate(self.ground.names)) | {FLOOR: "the floor"}
        others = [*body.pieces, *(Piece(body.segments.world, "", name=names[key]) for key in sorted(names))]
        intruding = np.column_stack([intrusions.pieces, len(body.pieces) + intrusions.obstacles - FLOOR])
        pairs = np.concatenate([penetrations.pieces, intruding])
        depths = np.maximum(found.depths, _LEAST_DEPTH) * body.character.size

        def deepest(which: Bools | slice) -> Floats:
            greatest = np.zeros(len(poses))
            np.maximum.at(greatest, found.frames[which], depths[which])
            return greatest

        events = [
            event
            for pair in np.unique(pairs, axis=0)
            for event in _events(others[pair[0]], others[pair[1]], deepest((pairs == pair).all(1)))
        ]
        frames = np.append(penetrations.frames[penetrations.owners], intrusions.frames)
        points = np.concatenate([penetrations.crossings.points, intrusions.points])
        points = transform_points(poses.to_world[frames], points - poses.slides(angles)[frames]).astype(np.float32)
        return Collisions(sorted(events, key=lambda event: event.first), deepest(slice(None)), points, frames)

    def _is_grip(self, penetrations: Penetrations) -> Bools:
        body = self.detector.body
        in_hands = np.isin(penetrations.segments, body.segments.of_kind("hand")).all(1)
        is_grip: Bools = self.gripping[penetrations.frames] & in_hands & body.is_held[penetrations.pieces].any(1)
        return is_grip


def _events(first: Piece, second: Piece, depths: Floats) -> Iterator[Collision]:
    bones, objects = (first.bone, second.bone), (first.name, second.name)
    for run in runs(depths > 0):
        yield Collision(bones, run.start, run.stop - 1, float(depths[run].max()), objects, second.partner)
