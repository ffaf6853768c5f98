"""The scripted hand. Told the true future it is the expert that the policy imitates; it also acts on a forecast."""

import numpy as np

from ...core.arrays import UP, Floats, unit
from .moves import HORIZON, KEYS, REACH, STEP, GoalPath, Hand, Move, Plan, split_along
from .tuning import ARRIVAL_GAP, CLEARANCE, EASY_REACH, FEED_STEP, FUNNEL_RADII, LIFT_RADII, PACE


def plan_by_script(move: Move, goal_path: GoalPath, hand: Hand) -> Plan:
    """It keeps no state, so it can say what to do from anywhere."""
    axes, goals = goal_path.axes(move), _aimed(move, goal_path.goals)
    place, has_acted = hand.places[..., -1, :], hand.has_acted
    places, facings, acted = [], [], []
    for step in range(KEYS):
        along, aside = split_along(place - goals[..., step, :], axes[..., step, :])
        was_there = np.hypot(along - move.end, aside) < 1.5 * ARRIVAL_GAP
        wanted = move.end + (move.standoff - move.end) * np.interp(aside, FUNNEL_RADII, [0, 1])
        wanted = np.maximum(wanted, np.minimum(along, move.standoff) - FEED_STEP)
        if move.retreat:
            wanted = np.where(has_acted, np.minimum(along + FEED_STEP, move.retreat), wanted)
        offsets = wanted[..., None, None] * axes
        if move.is_radial:  # it passes over what carries the goal
            inside = np.interp(along / move.standoff, [0.4, 0.85], [1, 0]) * np.interp(aside, LIFT_RADII, [0, 1])
            offsets = offsets + CLEARANCE * inside[..., None, None] * UP
        path = (goals + offsets)[..., step + 1 :, :]
        place, meeting = _intercept(place, path, hand.speed)
        along, aside = split_along(place - goals[..., step + 1, :], axes[..., step + 1, :])
        is_there = np.hypot(along - move.end, aside) < ARRIVAL_GAP
        # What is dropped takes the hand's velocity along, so the hand must have kept pace for a step.
        has_acted = has_acted | (is_there & (was_there | (not move.is_drop)) & (move.grip != "NONE"))
        velocity = np.take_along_axis(np.gradient(path, STEP, axis=-2), meeting[..., None, None], -2)[..., 0, :]
        places.append(place)
        facing = catching_facing(velocity, -UP) if move.name == "pick" else -axes[..., step + 1, :]
        facings.append(np.broadcast_to(facing, place.shape))
        acted.append(has_acted)
    return Plan(np.stack(places, -2), np.stack(facings, -2), np.stack(acted, -1))


def catching_facing(velocity: Floats, at_rest: Floats) -> Floats:
    """A hand faces against what flies at it."""
    haste = np.interp(np.linalg.norm(velocity, axis=-1, keepdims=True), [0.8, 2.0], [0, 1])
    return unit((1 - haste) * at_rest - haste * unit(velocity))


def _aimed(move: Move, goals: Floats) -> Floats:
    """Where a hand that keeps pace with the goal must be, for what it drops to arrive with it."""
    if not move.is_drop:
        return goals
    whole, share = divmod(move.fall_time / STEP, 1)
    early, late = (goals[..., np.minimum(np.arange(HORIZON) + int(whole) + extra, HORIZON - 1), :] for extra in (0, 1))
    drifts = np.gradient(goals, STEP, axis=-2) * [1, 1, 0]
    aimed: Floats = early + share * (late - early) - drifts * move.fall_time
    return aimed


def _intercept(place: Floats, path: Floats, speed: Floats) -> tuple[Floats, np.ndarray]:
    """One step towards the first point of a (T, 3) path that can be reached in time, or else the nearest miss."""
    steps, stride = np.arange(path.shape[-2]) + 1, (PACE * STEP * np.asarray(speed))[..., None]
    distances = np.linalg.norm(path, axis=-1)
    within = path * np.minimum(1, EASY_REACH * REACH / np.maximum(distances, 1e-9))[..., None]
    late = np.maximum(np.linalg.norm(within - place[..., None, :], axis=-1) - stride * steps, 0)
    meeting = (late + np.maximum(distances - EASY_REACH * REACH, 0) + 1e-6 * steps).argmin(-1)
    way = (np.take_along_axis(within, meeting[..., None, None], -2)[..., 0, :] - place) / (meeting[..., None] + 1)
    way *= np.minimum(1, stride / np.maximum(np.linalg.norm(way, axis=-1, keepdims=True), 1e-9))
    return place + way * (distances.min(-1, keepdims=True) < 1.5 * REACH), meeting
