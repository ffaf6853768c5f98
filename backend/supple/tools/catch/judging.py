"""The benchmark's geometric tests of success. A hand has one try: its first grip, or its first touch, decides."""

import numpy as np

from ...core.arrays import Floats, interpolate
from .moves import GRAVITY, STEP, GoalPath, Plan, split_along
from .tasks import Episode
from .tuning import DEPTH_SLACK, MOST_TILT, RIM_RADIUS


def succeeds(episode: Episode, track: Plan) -> bool:
    task, move, count = episode.task, episode.task.move, len(track.places)
    truth = GoalPath(episode.truth.goals[:count], episode.truth.hubs[:count])
    axes = truth.axes(move)
    along, aside = split_along(track.places - truth.goals, axes)
    is_aligned = -(track.facings * axes).sum(1) > np.cos(np.radians(MOST_TILT))
    is_in = (along < task.goal.length / 2) & (along > move.end - 0.05) & (aside < RIM_RADIUS)
    has_hit = np.cumsum(is_in & ((aside > task.tolerance) | ~is_aligned)) > 0
    if move.grip == "NONE":
        return bool((is_in & (along < move.end + DEPTH_SLACK) & ~has_hit).any())
    if not track.has_acted.any():
        return False
    step = int(track.has_acted.argmax())
    if move.is_drop:
        return _landing_miss(track.places[step - 1 : step + 1], episode.truth.goals[step:]) < task.tolerance
    is_there = np.hypot(along[step], aside[step]) < task.tolerance
    if not move.is_radial:
        return bool(is_there)
    is_out = along[step:] >= 0.7 * move.retreat if move.retreat else np.ones(1, bool)
    return bool(is_there and is_out.any() and not has_hit[step + is_out.argmax()])


def _landing_miss(last_places: Floats, goals: Floats) -> float:
    """Of what is let go with the hand's velocity, as it falls through the goal's height."""
    place, velocity = last_places[1], (last_places[1] - last_places[0]) / STEP
    if (height := place[2] - goals[0, 2]) <= 0:
        return np.inf
    time = (velocity[2] + np.sqrt(velocity[2] ** 2 + 2 * GRAVITY * height)) / GRAVITY
    goal = interpolate(time / STEP, np.arange(len(goals)), goals[:, :2])
    return float(np.linalg.norm((place + time * velocity)[:2] - goal))
