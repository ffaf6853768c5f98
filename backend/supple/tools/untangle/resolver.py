"""Freeing a clip: the detector finds penetrations, they become separations to open, and the detector looks again."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.arrays import Bools, Floats, Ints, unit
from ...core.progress import Job, span
from ...posing.articulation import Configuration
from ...posing.limits import Limit, Separations
from ...posing.solver import PoseSolver
from ...rig.rotations import transform_points, turn_vectors
from .body_clip import BodyClip
from .detector import DIRECTIONS, Detector, Penetrations
from .escape import awkwardness, choose_directions, opening_separations
from .field import CollisionField
from .scanning import batches, scan
from .tabu import TabuList
from .tuning import (
    AGAINST_FIELD_COST,
    FIELD_DEPTH,
    FIELD_LEVER,
    FIELD_MARGIN,
    FIELD_ROUNDS,
    FIRST_MARGIN,
    FOLD_IN_CLIP,
    FOLD_IN_POSE,
    LAST_TRY,
    MARGIN_GROWTH,
    MOST_ROUNDS,
    MOST_SHORTFALL,
    SEPARATION_STRENGTH,
    WIDEST_MARGIN,
)

_STRETCH = 1000  # frames
_STAGE = "Freeing the limbs"


class Resolver:
    def __init__(self, detector: Detector, poses: BodyClip, solver: PoseSolver, movable: Bools, wanted: Bools) -> None:
        """`movable` is (F, J): which joints may turn when. `wanted` is (F,): the frames that must end free."""
        self._detector, self._solver, self._movable, self._wanted = detector, solver, movable, wanted
        self._poses, self._segments, self._joints, self._timeline = poses, poses.segments, poses.joints, solver.timeline

    def by_field(self, field: CollisionField, penetrations: Penetrations) -> Job[Floats]:
        """PoseShield's method: (F, D) angles that bring the field above a margin on the frames of the penetrations."""
        penetrations, angles = self._open(penetrations), self._no_angles()
        where = self._timeline.mask(penetrations.frames)
        free = (self._timeline.widen(where)[:, None] & self._movable)[:, self._joints.freedoms]
        for number in range(FIELD_ROUNDS):
            before, limit = angles.copy(), self._field_limit(field, where)
            improving = self._improve(angles, free, where, limit)
            yield from span(improving, number / FIELD_ROUNDS, (number + 1) / FIELD_ROUNDS)
            if np.abs(angles - before).max() < 0.03:
                break
        return angles

    def by_geometry(self, penetrations: Penetrations, field: CollisionField | None) -> Job[tuple[Floats, Penetrations]]:
        """(F, D) angles, and the penetrations that remain. A field says which way the deep ones open.

        A penetration that will not open is left as it was: that looks better than a contortion that still fails.
        """
        timeline, tabu = self._timeline, TabuList(self._segments, self._timeline, penetrations)
        angles, separations, failures = self._no_angles(), Separations.none(self._joints), np.zeros(self._movable.shape)
        margin = FIRST_MARGIN * (2 if timeline.count > 1 else 1)  # a round saved is worth more in a clip
        for number in range(MOST_ROUNDS):
            start, solved, stop = 1 - 0.7 ** (number + np.array([0.0, 0.5, 1.0]))
            open_ones = self._open(penetrations.take(tabu.is_allowed(penetrations)))
            if number == LAST_TRY:
                tabu.give_up(open_ones)
                open_ones = open_ones.take(tabu.is_allowed(open_ones))
            hopeless = ~tabu.is_allowed(separations)
            where, separations = (
                timeline.mask(np.append(open_ones.frames, separations.frames[hopeless])),
                separations.take(~hopeless),
            )
            if not where.any():
                break
            efforts = self._efforts(open_ones, angles) + tabu.costs(open_ones)
            if field and number == 0:
                efforts += yield from span(self._advice(field, open_ones), start, start)
            directions, sides = choose_directions(self._segments, open_ones, efforts, timeline.fps)
            margins = np.minimum(margin * MARGIN_GROWTH ** failures[tabu.limbs(open_ones)], WIDEST_MARGIN)
            failures[tabu.limbs(open_ones)] += 1
            separations = Separations.joined([separations, *self._separations(open_ones, directions, margins, angles)])

            before, free = angles.copy(), self._free(separations)
            angles[~free] = 0.0
            limit = separations.limit(self._joints, self._firmness(separations)[0])
            yield from span(self._improve(angles, free, where, limit), start, solved)
            recent = separations.take(where[separations.frames])
            unmet = recent.take(recent.slacks(self._joints, angles) < -self._firmness(recent)[1])
            stuck = tabu.record(unmet, open_ones, sides)
            separations, failures[stuck] = (
                separations.take(~(stuck[tabu.limbs(separations)] & tabu.is_allowed(separations))),
                0,
            )
            changed = (angles != before).any(1) | where
            found = yield from span(scan(self._detector, self._poses, np.flatnonzero(changed), angles), solved, stop)
            penetrations = Penetrations.joined([penetrations.take(~changed[penetrations.frames]), found])
        return angles, penetrations

    def _improve(self, angles: Floats, free: Bools, where: Bools, limit: Limit) -> Job[None]:
        return replace(self._solver, limits=[limit, *self._solver.limits]).improve(angles, free, where, _STAGE)

    def _efforts(self, penetrations: Penetrations, angles: Floats) -> Floats:
        """(G, directions) what it would take to open each penetration that way."""
        if not len(penetrations):
            return penetrations.slides
        frames, rows = np.unique(penetrations.frames, return_inverse=True)
        twists, movable = (
            self._joints.configure(frames, angles[frames]).twists[rows],
            self._movable[penetrations.frames],
        )
        efforts: Floats = penetrations.slides * awkwardness(self._poses, penetrations, twists, movable)
        return efforts

    def _firmness(self, separations: Separations) -> Floats:
        """(2, n) each separation's strength, and how far it may fall short."""
        is_hip_or_knee = (
            self._segments.fold_over[*separations.segments.T] & ~self._segments.is_trunk[separations.segments[:, 0]]
        )
        of_fold = FOLD_IN_CLIP if self._timeline.count > 1 else FOLD_IN_POSE
        return np.where(is_hip_or_knee[:, None], of_fold, (SEPARATION_STRENGTH, MOST_SHORTFALL)).T

    def _no_angles(self) -> Floats:
        return np.zeros((self._timeline.count, len(self._joints.freedoms)))

    def _open(self, penetrations: Penetrations) -> Penetrations:
        """Those that are to be fixed, and have a joint between their segments that may turn."""
        between = self._segments.between[*penetrations.segments.T]
        can_move = (between & self._movable[penetrations.frames]).any(1)
        return penetrations.take(can_move & self._wanted[penetrations.frames])

    def _free(self, separations: Separations) -> Bools:
        """(F, D) the joints between the segments of a separation, and those below them, around its frame."""
        segments, needed = self._segments, np.zeros(self._movable.shape, bool)
        frames, first, second = np.unique(np.column_stack([separations.frames, separations.segments]), axis=0).T
        np.logical_or.at(needed, frames, segments.between[first, second] @ segments.tree.lineage.T)
        free: Bools = (self._timeline.widen(needed) & self._movable)[:, self._joints.freedoms]
        return free

    def _separations(
        self, penetrations: Penetrations, directions: Floats, margins: Floats, angles: Floats
    ) -> Iterator[Separations]:
        """A stretch at a time, or else every batch would search all of a long clip's penetrations."""
        for stretch in np.unique(penetrations.frames // _STRETCH):
            here = penetrations.frames // _STRETCH == stretch
            yield from self._stretch_separations(penetrations.take(here), directions[here], margins[here], angles)

    def _stretch_separations(
        self, penetrations: Penetrations, directions: Floats, margins: Floats, angles: Floats
    ) -> Iterator[Separations]:
        for frames, corrections, transforms in batches(
            self._detector, self._poses, np.unique(penetrations.frames), angles
        ):
            samples = self._detector.samples(transforms, self._poses.key_values[frames])
            here = np.isin(penetrations.frames, frames)
            columns, some = np.searchsorted(frames, penetrations.frames[here]), penetrations.take(here)
            yield opening_separations(
                self._detector, some, directions[here], margins[here], samples, corrections, columns
            )

    def _advice(self, field: CollisionField, penetrations: Penetrations) -> Job[Floats]:
        """(G, directions) further costs, by how the field moves the two segments of each deep penetration apart."""
        is_deep = penetrations.depths > FIELD_DEPTH
        angles = yield from self.by_field(field, penetrations.take(is_deep))
        corrections = self._joints.corrections(np.arange(len(angles)), angles)
        moved = transform_points(
            corrections[penetrations.frames[:, None], penetrations.segments], penetrations.centres[:, None]
        )
        return AGAINST_FIELD_COST * is_deep[:, None] * (1 - unit(moved[:, 0] - moved[:, 1]) @ DIRECTIONS.T)

    def _field_limit(self, field: CollisionField, where: Bools) -> Limit:
        def linearise(frames: Ints, pose: Configuration) -> tuple[Ints, Floats, Floats, Floats]:
            rows, freedoms = np.flatnonzero(where[frames]), self._joints.freedoms
            corrections = pose.corrections[rows]
            values, gradients = field.evaluate(self._poses.local_rotations(frames[rows], corrections), lowest=4)
            parents = (corrections[..., :3, :3] @ self._poses.rotations[frames[rows]])[:, self._joints.parents]
            derivatives = (
                turn_vectors(parents[:, None], gradients)[:, :, freedoms] * pose.twists[rows, None, :, :3]
            ).sum(-1)
            # Scaled from radians to the lengths that other limit are in.
            slacks, derivatives = (
                FIELD_LEVER * (values - FIELD_MARGIN).ravel(),
                FIELD_LEVER * derivatives.reshape(-1, len(freedoms)),
            )
            return np.repeat(rows, values.shape[1]), slacks, derivatives, np.full(len(slacks), SEPARATION_STRENGTH)

        return linearise
