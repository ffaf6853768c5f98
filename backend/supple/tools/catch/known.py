"""The approach to an object whose whole path is known."""

import numpy as np

from ...core.arrays import UP, Floats, unit
from .meeting import PEAK, Approach, Encounter, curve, ease
from .script import catching_facing
from .tuning import LATENESS_COST, LEAD_TIME, MATCHED_SPEED, PRESS_TIME


def meeting_frames(encounter: Encounter) -> np.ndarray:
    """The frames of the window, from the one on which the arm would best act to the worst."""
    times, arm, (first, last) = encounter.times, encounter.arm, encounter.window
    places = _goals(encounter, times, 1.0)
    out_of_reach = (np.linalg.norm(places - arm.shoulders, axis=1) / arm.length - 0.95).clip(0)
    in_time = encounter.speed * (times - first) / PEAK
    late = (np.linalg.norm(places - encounter.hands, axis=1) - in_time).clip(0) / arm.length
    rushed = 2 * (1 - (times - first) / LEAD_TIME).clip(0) ** 2 + 10 * (times + encounter.move.fall_time > times[-1])
    rushed += (1 - (times[-1] - times) / LEAD_TIME).clip(0)
    # Something that has come to rest, or has yet to start, is the lesser catch.
    is_still = np.linalg.norm(encounter.velocity(times), axis=1) < 0.01 * arm.length
    costs = arm.discomfort(places).clip(max=4) + 100 * (out_of_reach + late) + rushed + LATENESS_COST * times + is_still
    costs += 20 * ((places[:, 2] < encounter.floor) & (arm.shoulders[:, 2] > encounter.floor))
    allowed = np.flatnonzero((times > first) & (times <= last + 1e-9))
    ranked: np.ndarray = allowed[np.argsort(costs[allowed], kind="stable")]
    return ranked


def approach_known(encounter: Encounter, frame: int) -> Approach:
    move, time = encounter.move, float(encounter.times[frame])
    available = time - encounter.window[0]
    velocity = encounter.velocity(time + move.fall_time)
    share = min(1.0, MATCHED_SPEED * encounter.speed / max(float(np.linalg.norm(velocity)), 1e-9))
    goal, hand = _goals(encounter, np.array([time]), share)[0], encounter.hands[frame]
    distance = float(np.linalg.norm(goal - hand))
    axis = _pressed_axis(encounter, frame) if move.grip == "NONE" else UP
    facing = -axis
    if move.grip == "CLOSE":
        at_rest = unit(unit(goal - encounter.arm.shoulders[frame]) - 0.8 * UP)
        facing = catching_facing(velocity / encounter.metre, at_rest)
    # A hand that has too little time gets as far as it can.
    shortfall = (goal - hand) * max(0.0, 1 - encounter.speed * available / max(PEAK * distance, 1e-9))
    paced = 0.12 if move.grip == "CLOSE" else 0.3  # seconds of the object's way that it goes along with
    feed = min(PRESS_TIME, available / 3) * (move.grip != "CLOSE")

    def places(times: Floats) -> Floats:
        along = _goals(encounter, time + share * paced * np.tanh((times - time) / paced), share)
        standoff = (move.standoff - move.end) * encounter.metre * ease((time - times) / (1.5 * PRESS_TIME))
        aims: Floats = along + standoff[:, None] * axis - shortfall
        return aims

    start = max(encounter.window[0], time - feed - max(LEAD_TIME, 1.3 * PEAK * distance / encounter.speed))
    return Approach(start, time - feed / 2, time, places, curve(np.arange(3.0), np.tile(facing, (3, 1))))


def _goals(encounter: Encounter, times: Floats, share: float) -> Floats:
    """For a drop, where a hand with that share of the object's speed must let go."""
    move, landing = encounter.move, times + encounter.move.fall_time
    drift = share * encounter.velocity(landing) * move.fall_time
    return encounter.path(landing) - drift + move.is_drop * move.end * encounter.metre * UP


def _pressed_axis(encounter: Encounter, frame: int) -> Floats:
    """Through a flat object, or else along its Z; out on the side of the shoulder, or upwards."""
    sides = encounter.prop.half_sides
    axis = unit(encounter.prop.placement(frame)[:3, sides.argmin() if sides.min() < 0.7 * np.median(sides) else 2])
    towards = unit(encounter.arm.shoulders[frame] - encounter.centres[frame]) + 1.2 * UP
    return axis if axis @ towards > 0 else -axis
