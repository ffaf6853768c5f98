"""Freeing a clip: the detector finds penetrations, they become separations to open, and the detector looks again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...core.arrays import Bools, Floats, Ints
from ...core.progress import Job, span
from ...posing.limits import Limit, Separations
from ...posing.solver import PoseSolver
from ...posing.tasks import Task
from .detector import Penetrations
from .escape import awkwardness, choose_directions, in_turn, opening_separations
from .intrusions import FLOOR, Intrusions
from .scanning import Found, Scanner
from .tabu import TabuList
from .tuning import (
    FIRST_MARGIN,
    FLOOR_STRENGTH,
    FOLD_IN_CLIP,
    FOLD_IN_POSE,
    LAST_TRY,
    MARGIN_GROWTH,
    MOST_ROUNDS,
    MOST_SHORTFALL,
    ROOT_AFTER,
    ROUNDS_WITH_GIVE,
    SEPARATION_STRENGTH,
    SET_STRENGTH,
    SHALLOW,
    TOUCH_GIVE,
    TOUCH_MARGIN,
    WELL_APART,
    WIDEST_MARGIN,
)

_STRETCH = 250  # frames
_STAGE = "Freeing the limbs"


def _joined_by(touch: Task, frames: Ints) -> Ints:
    """(n, 2) the hand and what it touches, in ascending order."""
    return np.sort(np.column_stack([np.full(len(frames), touch.joint), np.take(touch.anchors, frames)]))


def _frames_left(outcome: tuple[Floats, Found]) -> int:
    return len(np.unique(outcome[1].frames))


class Resolver:
    def __init__(
        self,
        scanner: Scanner,
        solver: PoseSolver,
        touches: Sequence[Task],
        movable: Bools,
        wanted: Bools,
        seated: Bools,
    ) -> None:
        """`movable` is (F, J): which joints may move when. `wanted` frames must end free, and `seated` ones seated."""
        self._scanner, self._detector, self._poses = scanner, scanner.detector, scanner.poses
        self._solver = solver
        self._touches, self._movable, self._wanted, self._seated = touches, movable, wanted, seated
        self._segments, self._joints, self._timeline = self._poses.segments, self._poses.joints, solver.timeline
        self._turns = np.arange(len(self._segments)) != self._segments.world

    def by_geometry(self, found: Found, led: tuple[Floats, Separations] | None = None) -> Job[tuple[Floats, Found]]:
        """(F, D) angles, and what remains. It goes on from where a first pass has `led` the limbs.

        A penetration that will not open is left as it was: that looks better than a contortion that still fails.
        But a round that left only a few grazes is not thrown away for a later one that leaves more.
        """
        timeline, tabu = self._timeline, TabuList(self._segments, self._timeline, found.penetrations)
        angles, separations, failures = self._no_angles(), Separations.none(self._joints), np.zeros(self._movable.shape)
        if led:
            angles, separations = led
            if (changed := angles.any(1)).any():
                found = yield from span(self._rescanned(found, changed, angles), 0.0, 0.0)
        rooted = np.zeros(self._movable.shape, bool)  # the limbs that the root helps
        margin = FIRST_MARGIN * (2 if timeline.count > 1 else 1)  # a round saved is worth more in a clip
        nearly_free = list[tuple[Floats, Found]]()  # the best round that left nothing deep, if any
        for number in range(MOST_ROUNDS):
            start, solved, stop = 1 - 0.7 ** (number + np.array([0.0, 0.5, 1.0]))
            open_ones = found.only(lambda entries: tabu.is_allowed(entries) & self._is_open(entries))
            if self._detector.presses and number >= ROUNDS_WITH_GIVE:
                strict = open_ones.penetrations.strict()  # the pass after the dents takes out the shallow ones
                open_ones = replace(open_ones, penetrations=strict.take(strict.depths > SHALLOW))
            if number == LAST_TRY:
                tabu.give_up(open_ones.penetrations)
                tabu.give_up(open_ones.intrusions)
                open_ones = open_ones.only(tabu.is_allowed)
            hopeless = ~tabu.is_allowed(separations)
            where = timeline.mask(np.append(open_ones.frames, separations.frames[hopeless]))
            if not where.any():
                break
            penetrations, intrusions = in_turn(self._segments, open_ones.penetrations), open_ones.intrusions
            for entries in (penetrations, intrusions):
                rooted[tabu.limbs(entries.take(self._needs_root(entries, tabu.failures(entries))))] = True
            efforts = self._efforts(penetrations, angles, rooted[tabu.limbs(penetrations)]) + tabu.costs(penetrations)
            directions, sides = choose_directions(self._segments, penetrations, efforts, timeline.fps)
            margins = np.minimum(
                margin * MARGIN_GROWTH ** failures[tabu.limbs(penetrations)], self._widest(penetrations)
            )
            failures[tabu.limbs(penetrations)] += 1
            separations = Separations.joined(
                [
                    separations.take(~hopeless),
                    *self._separations(penetrations, directions, margins, angles),
                    intrusions.separations(self._joints, angles),
                ]
            )

            before, free = angles.copy(), self._free(separations, rooted[tabu.limbs(separations)])
            angles[~free] = 0.0
            limit = separations.limit(self._joints, self._firmness(separations)[0])
            yield from span(self._improve(angles, free, where, limit), start, solved)
            earlier, changed = found, (angles != before).any(1) | where
            found = yield from span(self._rescanned(earlier, changed, angles), solved, stop)
            separations, unmet = self._judged(separations, where, angles, earlier, found)
            self._touches = [self._loosened(touch, unmet) for touch in self._touches]
            stuck = tabu.record(unmet, penetrations, sides)
            separations, failures[stuck] = (
                separations.take(~(stuck[tabu.limbs(separations)] & tabu.is_allowed(separations))),
                0,
            )
            if (found.depths < SHALLOW).all():
                nearly_free = [min([(angles.copy(), found), *nearly_free], key=_frames_left)]
        return min([(angles, found), *nearly_free], key=_frames_left)

    def _rescanned(self, found: Found, changed: Bools, angles: Floats) -> Job[Found]:
        again = yield from self._scanner.scan(np.flatnonzero(changed), angles, with_presses=False)
        return Found.joined([found.outside(changed), again])

    def _improve(self, angles: Floats, free: Bools, where: Bools, limit: Limit) -> Job[None]:
        tasks, limits = [*self._solver.tasks, *self._touches], [limit, *self._solver.limits]
        return replace(self._solver, tasks=tasks, limits=limits).improve(angles, free, where, _STAGE)

    def _judged(
        self, separations: Separations, solved: Bools, angles: Floats, earlier: Found, found: Found
    ) -> tuple[Separations, Separations]:
        """Those to go on with, and those that have failed on the frames that were `solved`.

        One that falls short while its two segments come well apart has not failed: it asked for too much, and now
        asks for what it has got.
        """
        slacks, is_recent = np.zeros(len(separations)), solved[separations.frames]
        slacks[is_recent] = separations.take(is_recent).slacks(self._joints, angles)
        is_short = slacks < -self._firmness(separations)[1]
        short, is_eased = separations.take(is_short), is_short.copy()
        is_eased[is_short] = found.depths_at(short) <= WELL_APART * earlier.depths_at(short)
        eased = replace(separations, targets=separations.targets + slacks * is_eased)
        return eased, separations.take(is_short & ~is_eased)

    def _loosened(self, touch: Task, unmet: Separations) -> Task:
        """A touch gives way around the frames on which it keeps its two sides, or their limbs, in each other.

        A hold does not, for the partner may still make room.
        """
        limbs, pairs, touching = self._segments.limbs, unmet.segments, _joined_by(touch, unmet.frames)
        in_limbs = (np.sort(limbs[pairs]) == np.sort(limbs[touching])).all(1) & limbs[pairs].all(1)
        is_opposed = in_limbs | (np.sort(pairs) == touching).all(1) & (pairs[:, 1] != self._segments.world)
        around = self._timeline.widen(self._timeline.mask(unmet.frames[is_opposed]))
        mode = "wrap" if self._timeline.is_loop else "nearest"
        eased = ndimage.uniform_filter1d(around.astype(float), self._timeline.reach | 1, mode=mode)
        return replace(touch, weights=touch.weights * TOUCH_GIVE ** np.resize(eased, touch.weights.shape))

    def _efforts(self, penetrations: Penetrations, angles: Floats, rooted: Bools) -> Floats:
        """(G, directions) what it would take to open each penetration that way, the `rooted` ones with the root."""
        if not len(penetrations):
            return penetrations.slides
        frames, rows = np.unique(penetrations.frames, return_inverse=True)
        twists, movable = (
            self._joints.configure(frames, angles[frames]).twists[rows],
            self._movable[penetrations.frames] & (self._turns | rooted[:, None]),
        )
        efforts: Floats = penetrations.slides * awkwardness(self._poses, penetrations, twists, movable)
        return efforts

    def _firmness(self, separations: Separations) -> Floats:
        """(2, n) each separation's strength, and how far it may fall short."""
        (first, second), segments = separations.segments.T, self._segments
        is_hip_or_knee = segments.fold_over[first, second] & ~segments.is_trunk[first]
        of_fold = FOLD_IN_CLIP if self._timeline.count > 1 else FOLD_IN_POSE
        own = np.where(is_hip_or_knee[:, None], of_fold, (SEPARATION_STRENGTH, MOST_SHORTFALL))
        # A prop that is caught between the body and the floor must find another way round the body.
        is_armed = np.isin(first, self._detector.body.piece_segments[self._detector.body.is_held])
        outer = np.where(is_armed[:, None], (FLOOR_STRENGTH, MOST_SHORTFALL), (SET_STRENGTH, MOST_SHORTFALL))
        return np.where((second == segments.world)[:, None], outer, own).T

    def _widest(self, penetrations: Penetrations) -> Floats:
        """(G,) margins. One that parts a hand from what it touches would stay as a gap."""
        frames, pairs = penetrations.frames, np.sort(penetrations.segments)
        widest = np.full(len(penetrations), WIDEST_MARGIN)
        for touch in self._touches:
            widest[(_joined_by(touch, frames) == pairs).all(1) & (touch.weights[frames, 0] > 0)] = TOUCH_MARGIN
        return widest

    def _no_angles(self) -> Floats:
        return np.zeros((self._timeline.count, len(self._joints.freedoms)))

    def _is_open(self, entries: Penetrations | Intrusions) -> Bools:
        """Those that are to be fixed, and have a joint between their segments that may move."""
        between = self._segments.between[*entries.segments.T]
        is_open: Bools = (between & self._movable[entries.frames]).any(1) & self._wanted[entries.frames]
        if isinstance(entries, Intrusions):  # a back is not arched to lift its cape off the floor
            is_open &= (entries.obstacles != FLOOR) | self._detector.body.is_held[entries.pieces]
        return is_open

    def _needs_root(self, entries: Penetrations | Intrusions, failures: Ints) -> Bools:
        """Only the root takes a trunk out of something. A limb tries alone first. Nobody rises but out of the set."""
        segments, (first, second) = self._segments, entries.segments.T
        # Within the body, the root helps only by working against a planted foot.
        has_leg = np.isin(segments.limbs[entries.segments], segments.limbs[segments.of_kind("foot")]).any(1)
        is_own = has_leg & (failures >= ROOT_AFTER)
        needs = np.where(second == segments.world, (segments.limbs[first] == 0) | (failures > 0), is_own)
        may_move = entries.obstacles != FLOOR if isinstance(entries, Intrusions) else ~self._seated[entries.frames]
        is_helped: Bools = needs & may_move
        return is_helped

    def _free(self, separations: Separations, rooted: Bools) -> Bools:
        """(F, D) the joints between the segments of a separation, and those below them, around its frame.

        A touch brings in the joints on its other side, and the root brings in all, so that contacts can be held.
        """
        segments, needed = self._segments, np.zeros(self._movable.shape, bool)
        ways = (segments.between & self._turns) @ segments.lineage.T
        rows, joints = np.nonzero(ways[*separations.segments.T])
        needed[separations.frames[rows], joints] = True
        needed[separations.frames[rooted]] = True
        needed = self._timeline.widen(needed)
        for touch in self._touches:
            way = ways[touch.joint, touch.anchors][: len(needed)] & (touch.weights[: len(needed)] > 0)
            needed |= self._timeline.widen(way & (way & needed).any(1, keepdims=True))
        free: Bools = (needed & self._movable)[:, self._joints.freedoms]
        return free

    def _separations(
        self, penetrations: Penetrations, directions: Floats, margins: Floats, angles: Floats
    ) -> Iterator[Separations]:
        """A stretch at a time, to bound the memory."""
        for stretch in np.unique(penetrations.frames // _STRETCH):
            here = penetrations.frames // _STRETCH == stretch
            some = penetrations.take(here)
            yield opening_separations(self._detector, self._poses, some, directions[here], margins[here], angles)
