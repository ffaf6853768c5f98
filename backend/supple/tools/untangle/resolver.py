"""Freeing a clip: the detector finds tangles, they become gaps to open, and the detector looks again."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Bools, Floats, Ints, unit
from ...core.progress import Job, span
from ...rig.rotations import transform_points, turn_vectors
from .detector import DIRECTIONS, Detector, Tangles
from .escape import awkwardness, choose_directions, opening_gaps
from .field import CollisionField
from .gaps import Gaps
from .nearest import STRENGTH, Constraints, Nearest
from .poses import Bent
from .scanning import batches, scan
from .setbacks import Setbacks

_MOST_ROUNDS, _PATIENCE = 22, 16  # the rounds in between take back what was done for tangles that never opened
_UNMET = 0.006  # a gap that falls this far short will not open
# The strength of a gap at a hip or knee, and how far it may fall short. In a pose it must not push a foot away. In a
# clip it also works against the smoothing, and one frame that is given up takes its neighbours with it.
_FOLD_IN_POSE, _FOLD_IN_CLIP = (900.0, _UNMET), (3000.0, 0.015)
_MARGIN, _GROWTH, _WIDEST = 0.0012, 1.6, 0.008  # of a gap: at first, at each failure, and at most
_STRETCH = 1000  # frames
_DEEP = 0.03  # a tangle in which the nearest way out may not be the best
_PERSUASION = 0.03  # what it costs a deep tangle to open against the field's advice
_LEVER = 0.25
_FIELD_MARGIN, _FIELD_ROUNDS = 0.05, 3  # radians


class Resolver:
    def __init__(self, detector: Detector, nearest: Nearest, movable: Bools, wanted: Bools) -> None:
        """`movable` is (F, J): which joints may turn when. `wanted` is (F,): the frames that must end free."""
        self._detector, self._nearest, self._movable, self._wanted = detector, nearest, movable, wanted
        self._poses, self._joints, self._timeline = nearest.poses, nearest.poses.joints, nearest.timeline

    def by_field(self, field: CollisionField, tangles: Tangles) -> Job[Floats]:
        """PoseShield's method: (F, D) angles that bring the field above a margin on the frames of the tangles."""
        tangles, angles = self._open(tangles), self._no_angles()
        where = self._timeline.mask(tangles.frames)
        free = (self._timeline.widen(where)[:, None] & self._movable)[:, self._joints.freedoms]
        for number in range(_FIELD_ROUNDS):
            before, constraints = angles.copy(), self._field_constraints(field, where)
            improving = self._nearest.improve(angles, free, where, constraints)
            yield from span(improving, number / _FIELD_ROUNDS, (number + 1) / _FIELD_ROUNDS)
            if np.abs(angles - before).max() < 0.03:
                break
        return angles

    def by_geometry(self, tangles: Tangles, field: CollisionField | None) -> Job[tuple[Floats, Tangles]]:
        """(F, D) angles, and the tangles that remain. A field says which way the deep ones open.

        A tangle that will not open is left as it was: that looks better than a contortion that still fails.
        """
        timeline, setbacks = self._timeline, Setbacks(self._joints, self._timeline, tangles)
        angles, gaps, failures = self._no_angles(), Gaps.none(self._joints), np.zeros(self._movable.shape)
        margin = _MARGIN * (2 if timeline.count > 1 else 1)  # a round saved is worth more in a clip
        for number in range(_MOST_ROUNDS):
            start, solved, stop = 1 - 0.7 ** (number + np.array([0.0, 0.5, 1.0]))
            open_ones = self._open(tangles.take(setbacks.has_hope(tangles)))
            if number == _PATIENCE:
                setbacks.give_up(open_ones)
                open_ones = open_ones.take(setbacks.has_hope(open_ones))
            hopeless = ~setbacks.has_hope(gaps)
            where, gaps = timeline.mask(np.append(open_ones.frames, gaps.frames[hopeless])), gaps.take(~hopeless)
            if not where.any():
                break
            efforts = self._efforts(open_ones, angles) + setbacks.reluctance(open_ones)
            if field and number == 0:
                efforts += yield from span(self._advice(field, open_ones), start, start)
            directions, sides = choose_directions(self._joints, open_ones, efforts, timeline.fps)
            margins = np.minimum(margin * _GROWTH ** failures[setbacks.limbs(open_ones)], _WIDEST)
            failures[setbacks.limbs(open_ones)] += 1
            gaps = Gaps.joined([gaps, *self._gaps(open_ones, directions, margins, angles)])

            before, free = angles.copy(), self._free(gaps)
            angles[~free] = 0.0
            constraints = self._nearest.gap_constraints(gaps, self._firmness(gaps)[0])
            yield from span(self._nearest.improve(angles, free, where, constraints), start, solved)
            recent = gaps.take(where[gaps.frames])
            unmet = recent.take(self._nearest.slacks(recent, angles) < -self._firmness(recent)[1])
            stuck = setbacks.note(unmet, open_ones, sides)
            gaps, failures[stuck] = gaps.take(~(stuck[setbacks.limbs(gaps)] & setbacks.has_hope(gaps))), 0
            changed = (angles != before).any(1) | where
            found = yield from span(scan(self._detector, self._poses, np.flatnonzero(changed), angles), solved, stop)
            tangles = Tangles.joined([tangles.take(~changed[tangles.frames]), found])
        return angles, tangles

    def _efforts(self, tangles: Tangles, angles: Floats) -> Floats:
        """(G, directions) what it would take to open each tangle that way."""
        if not len(tangles):
            return tangles.slides
        frames, rows = np.unique(tangles.frames, return_inverse=True)
        bent, movable = self._poses.bend(frames, angles[frames]), self._movable[tangles.frames]
        efforts: Floats = tangles.slides * awkwardness(self._joints, tangles, bent, rows, movable)
        return efforts

    def _firmness(self, gaps: Gaps) -> Floats:
        """(2, n) each gap's strength, and how far it may fall short."""
        is_hip_or_knee = self._joints.fold_over[*gaps.segments.T] & ~self._joints.is_trunk[gaps.segments[:, 0]]
        of_fold = _FOLD_IN_CLIP if self._timeline.count > 1 else _FOLD_IN_POSE
        return np.where(is_hip_or_knee[:, None], of_fold, (STRENGTH, _UNMET)).T

    def _no_angles(self) -> Floats:
        return np.zeros((self._timeline.count, len(self._joints.freedoms)))

    def _open(self, tangles: Tangles) -> Tangles:
        """Those that are to be fixed, and have a joint between their segments that may turn."""
        between = self._joints.between[*tangles.segments.T]
        can_move = (between & self._movable[tangles.frames]).any(1)
        return tangles.take(can_move & self._wanted[tangles.frames])

    def _free(self, gaps: Gaps) -> Bools:
        """(F, D) the joints between the segments of a gap, and those below them, around its frame."""
        joints, needed = self._joints, np.zeros(self._movable.shape, bool)
        frames, first, second = np.unique(np.column_stack([gaps.frames, gaps.segments]), axis=0).T
        np.logical_or.at(needed, frames, joints.between[first, second] @ joints.lineage.T)
        free: Bools = (self._timeline.widen(needed) & self._movable)[:, joints.freedoms]
        return free

    def _gaps(self, tangles: Tangles, directions: Floats, margins: Floats, angles: Floats) -> Iterator[Gaps]:
        """A stretch at a time, or else every batch would search all of a long clip's tangles."""
        for stretch in np.unique(tangles.frames // _STRETCH):
            here = tangles.frames // _STRETCH == stretch
            yield from self._stretch_gaps(tangles.take(here), directions[here], margins[here], angles)

    def _stretch_gaps(self, tangles: Tangles, directions: Floats, margins: Floats, angles: Floats) -> Iterator[Gaps]:
        for frames, corrections, transforms in batches(self._detector, self._poses, np.unique(tangles.frames), angles):
            samples = self._detector.samples(transforms, self._poses.key_values[frames])
            here = np.isin(tangles.frames, frames)
            columns, some = np.searchsorted(frames, tangles.frames[here]), tangles.take(here)
            yield opening_gaps(self._detector, some, directions[here], margins[here], samples, corrections, columns)

    def _advice(self, field: CollisionField, tangles: Tangles) -> Job[Floats]:
        """(G, directions) further costs, by how the field moves the two segments of each deep tangle apart."""
        is_deep = tangles.depths > _DEEP
        angles = yield from self.by_field(field, tangles.take(is_deep))
        corrections = self._poses.bend(np.arange(len(angles)), angles).corrections
        moved = transform_points(corrections[tangles.frames[:, None], tangles.segments], tangles.centres[:, None])
        return _PERSUASION * is_deep[:, None] * (1 - unit(moved[:, 0] - moved[:, 1]) @ DIRECTIONS.T)

    def _field_constraints(self, field: CollisionField, where: Bools) -> Constraints:
        def constraints(frames: Ints, bent: Bent) -> tuple[Ints, Floats, Floats, Floats]:
            rows, freedoms = np.flatnonzero(where[frames]), self._joints.freedoms
            corrections = bent.corrections[rows]
            values, gradients = field.evaluate(self._poses.local_rotations(frames[rows], corrections), lowest=4)
            parents = (corrections[..., :3, :3] @ self._poses.rotations[frames[rows]])[:, self._joints.parents]
            derivatives = (turn_vectors(parents[:, None], gradients)[:, :, freedoms] * bent.axes[rows, None]).sum(-1)
            # Scaled from radians to the lengths that other constraints are in.
            slacks, derivatives = (
                _LEVER * (values - _FIELD_MARGIN).ravel(),
                _LEVER * derivatives.reshape(-1, len(freedoms)),
            )
            return np.repeat(rows, values.shape[1]), slacks, derivatives, np.full(len(slacks), STRENGTH)

        return constraints
