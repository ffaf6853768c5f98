"""A hand's way to an object and back, as a blend between its clip and an aim."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from ...core.arrays import Floats, unit
from ...learned.world.filming import Prop
from ...rig.clip import Clip
from ...rig.rotations import transform_points, turn_vectors
from .arms import Arm, Reach
from .moves import GRAVITY, REACH, Move
from .tuning import GIVE_TIME, GRIP_TIME, LEAST_RETURN_TIME

PEAK = 1.875  # of an ease's speed, over its mean


def ease(shares: Floats) -> Floats:
    """From 0 to 1 with the least jerk."""
    shares = np.clip(shares, 0, 1)
    eased: Floats = shares**3 * (10 - 15 * shares + 6 * shares**2)
    return eased


def curve(times: Floats, values: Floats) -> Callable[[Floats | float], Floats]:
    """Through the values, without overshoot at a bounce, and still beyond the ends."""
    through = Akima1DInterpolator(times, values, method="makima")
    return lambda asked: through(np.clip(asked, times[0], times[-1]))


@dataclass(frozen=True, eq=False)
class Encounter:
    """An arm and an object over the same frames. Times are seconds from the first."""

    arm: Arm
    motion: Clip
    prop: Prop
    move: Move
    speed: float  # of the hand, in the world's unit
    window: tuple[float, float]  # within which the hand sets out and acts
    floor: float

    @cached_property
    def times(self) -> Floats:
        return np.arange(len(self.motion.transforms)) / self.motion.fps

    @cached_property
    def hands(self) -> Floats:
        """(F, 3) as the clip has them."""
        return transform_points(self.motion.transforms[:, self.arm.hand], self.arm.point)

    @cached_property
    def facings(self) -> Floats:
        return unit(turn_vectors(self.motion.transforms[:, self.arm.hand], self.arm.facing))

    @cached_property
    def centres(self) -> Floats:
        return np.array([self.prop.centre(frame) for frame in range(len(self.times))])

    @cached_property
    def path(self) -> Callable[[Floats | float], Floats]:
        return curve(self.times, self.centres)

    def velocity(self, time: Floats | float) -> Floats:
        """Of the object, on its way there."""
        step = 0.25 / self.motion.fps
        return (self.path(time) - self.path(time - step)) / step

    @property
    def metre(self) -> float:
        """Of arm space, in the world's unit."""
        return self.arm.length / REACH

    @property
    def gravity(self) -> float:
        return GRAVITY * self.metre


@dataclass(frozen=True)
class Approach:
    """Where the hand aims, from when it sets out until it acts."""

    start: float
    arrival: float  # from when it follows the aim wholly
    time: float  # at which it acts
    places: Callable[[Floats], Floats]  # at any times up to then
    facings: Callable[[Floats], Floats]
    is_met: bool = True


def with_return(encounter: Encounter, approach: Approach, hold: float) -> Reach:
    """The hand gives way, stays for a while, and goes back to its clip."""
    times, move, met = encounter.times, encounter.move, np.array([approach.time])
    before, after = np.minimum(times, approach.time), (times - approach.time).clip(0)
    velocity = (approach.places(met) - approach.places(met - 1e-3)) / 1e-3
    aims = approach.places(before) + velocity * GIVE_TIME * np.tanh(after / GIVE_TIME)[:, None]
    if move.grip == "NONE" and approach.is_met:  # it keeps pace while it lets go
        along = encounter.path(approach.time + 2 * GIVE_TIME * np.tanh(after / (2 * GIVE_TIME))) - encounter.path(met)
        share = np.linalg.norm(velocity) / max(float(np.linalg.norm(encounter.velocity(met))), 1e-9)
        lift = ease(after / (3 * GIVE_TIME))[:, None] * move.standoff * encounter.metre
        aims = approach.places(before) + min(float(share), 1.0) * along - lift * approach.facings(met)
    # After the meeting it goes along with the body.
    shoulders = encounter.arm.shoulders
    drift = shoulders - curve(times, shoulders)(before)
    aims = aims + drift * ease(after / (3 * GIVE_TIME))[:, None]
    leaving = approach.time + GIVE_TIME + hold
    way_back = np.linalg.norm(aims - encounter.hands, axis=1)[min(np.searchsorted(times, leaving), len(times) - 1)]
    rising = ease((times - approach.start) / max(approach.arrival - approach.start, 1e-6))
    weights = rising * (1 - ease((times - leaving) / max(LEAST_RETURN_TIME, 2 * PEAK * way_back / encounter.speed)))
    acted = ease((times - approach.time) / GRIP_TIME + 0.4)
    grips = {
        "CLOSE": -rising * (1 - acted) + acted * (1 if approach.is_met else weights),
        "OPEN": 1 - acted * (1 + weights),
    }
    places = shoulders + _arc(encounter.hands - shoulders, aims - shoulders, weights[:, None])
    meeting = int(np.abs(times - approach.time).argmin())
    return Reach(places, unit(approach.facings(before)), weights, grips.get(move.grip, -weights), meeting)


def _arc(starts: Floats, stops: Floats, shares: Floats) -> Floats:
    """Round the shoulder: a straight way can pass so near to it that the arm whips."""
    near, far = (np.linalg.norm(each, axis=1, keepdims=True) for each in (starts, stops))
    cosines = (unit(starts) * unit(stops)).sum(1, keepdims=True).clip(-1, 1)
    angles, aside = shares * np.arccos(cosines), unit(unit(stops) - cosines * unit(starts))
    arc: Floats = (near + shares * (far - near)) * (np.cos(angles) * unit(starts) + np.sin(angles) * aside)
    return arc
