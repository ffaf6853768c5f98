"""Freeing a clip: the detector finds tangles, they become gaps to open, and the detector looks again."""

from collections.abc import Iterator
import numpy as np

from ..arrays import Bools, Floats, Ints, ranks
from ..progress import Job, Progress, span
from .detector import Detector, Tangles
from .escape import choose_directions, opening_gaps
from .gaps import Gaps
from .holds import Holds
from .nearest import Nearest, Timeline
from .poses import Poses
from dataclasses import replace
import os

_MOST_ROUNDS = 14
_MARGIN, _GROWTH, _WIDEST = 0.0006, 1.5, 0.008
_KEPT_CROSSINGS = 40


class Resolver:
    def __init__(self, detector: Detector, poses: Poses, holds: Holds, timeline: Timeline, allowed: Bools) -> None:
        """`allowed` is (F, J): which joints may be turned when."""
        self.detector, self.poses, self.timeline, self.allowed = detector, poses, timeline, allowed
        self.nearest = Nearest(poses, holds, timeline)
        self.angles = np.zeros((timeline.count, len(poses.joints.freedoms)))
        self._needed = np.zeros(allowed.shape, bool)

    def resolve(self, tangles: Tangles) -> Job[Tangles]:
        joints = self.poses.joints
        gaps = Gaps.none(joints)
        failures = np.zeros((self.timeline.count, len(joints.bones)))
        for number in range(_MOST_ROUNDS):
            between = joints.between[tuple(tangles.segments.T)]
            open_ = tangles.take((between & self.allowed[tangles.frames]).any(1))
            if not len(open_):
                break
            directions = choose_directions(joints, open_, open_.slides, self.timeline.fps)
            key = open_.frames, joints.limbs[open_.segments[:, 0]]
            margins = np.minimum(_MARGIN * _GROWTH ** failures[key], _WIDEST)
            failures[key] += 1
            gaps = Gaps.joined([gaps, *self._gaps(open_, directions, margins)])
            before, where = self.angles.copy(), np.isin(np.arange(self.timeline.count), open_.frames)
            yield from self.nearest.improve(self.angles, self._free(open_), where, self.nearest.gap_constraints(gaps))
            changed = (self.angles != before).any(1)
            found = yield from self.detect(np.flatnonzero(changed))
            tangles = Tangles.joined([tangles.take(~changed[tangles.frames]), found])
            if os.environ.get("DBG"):
                print(number, len(gaps), changed.sum(), len(set(tangles.frames)), len(tangles), tangles.depths.max(initial=0).round(3), np.abs(self.angles).max().round(2))
        return tangles

    def detect(self, frames: Ints) -> Job[Tangles]:
        found = []
        for number, (some, _, transforms) in enumerate(self._batches(frames)):
            yield Progress(number * self.detector.batch / max(len(frames), 1), "Finding collisions")
            tangles = self.detector.tangles(transforms, self.poses.key_values[some])
            scores = tangles.is_strict + np.random.default_rng(0).random(len(tangles.owners))
            tangles = tangles.take(np.ones(len(tangles), bool), ranks(tangles.owners, scores) < _KEPT_CROSSINGS)
            found.append(replace(tangles, frames=some[tangles.frames]))
        return Tangles.joined(found)

    def _batches(self, frames: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
        frames = frames if len(frames) else np.zeros(1, int)
        for some in np.array_split(frames, -(-len(frames) // self.detector.batch)):
            corrections = self.poses.bend(some, self.angles[some]).corrections
            yield some, corrections, self.poses.corrected(some, corrections)

    def _gaps(self, tangles: Tangles, directions: Floats, margins: Floats) -> Iterator[Gaps]:
        for frames, corrections, transforms in self._batches(np.unique(tangles.frames)):
            here, samples = np.isin(tangles.frames, frames), self.detector.samples(transforms, self.poses.key_values[frames])
            columns = np.searchsorted(frames, tangles.frames[here])
            yield opening_gaps(self.detector, tangles.take(here), directions[here], margins[here], samples, corrections, columns)

    def _free(self, tangles: Tangles) -> Bools:
        """(F, D) the joints between tangled segments, with the rest of their limbs, around those frames."""
        joints = self.poses.joints
        between = joints.between[tuple(tangles.segments.T)]
        np.logical_or.at(self._needed, tangles.frames, between @ joints.lineage.T)
        free: Bools = (self.timeline.widen(self._needed) & self.allowed)[:, joints.freedoms]
        return free
