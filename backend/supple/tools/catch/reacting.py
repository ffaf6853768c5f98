"""A hand that decides, moves and decides again, within its reach and speed. All is in arm space."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...core.arrays import Floats, unit
from ...core.progress import Job, Progress
from .moves import KEYS, REACH, STEP, Hand, Plan
from .tuning import TURN_RATE

Decide: TypeAlias = Callable[[int, Hand], Plan]  # at a step


def resting(place: Floats, facing: Floats, speed: Floats | float) -> Hand:
    still = np.repeat(place[..., None, :], 3, -2)
    return Hand(still, facing, np.zeros(place.shape[:-1], bool), np.broadcast_to(speed, place.shape[:-1]))


def react(
    hand: Hand, decide: Decide, first: int, last: int, is_over: Callable[[Plan], bool] = lambda track: False
) -> Job[Plan]:
    """The hand's key poses at each step from 0, until `last` or until they are enough for `is_over`."""
    states = [hand] * (first + 1)
    for step in range(first, last, KEYS):
        yield Progress(step / last, "Watching and reacting")
        plan = decide(step, states[-1])
        for key in range(KEYS):
            states.append(_advanced(states[-1], plan, key))
        if is_over(_track(states)):
            break
    return _track(states)


def _advanced(hand: Hand, plan: Plan, key: int) -> Hand:
    place = hand.places[..., -1, :]
    place = place + _at_most(_at_most(plan.places[..., key, :], REACH) - place, STEP * hand.speed[..., None])
    wanted = unit(plan.facings[..., key, :])
    cosine = (wanted * hand.facing).sum(-1, keepdims=True).clip(-1, 1)
    angle = np.minimum(np.arccos(cosine), TURN_RATE * STEP)
    facing = unit(np.cos(angle) * hand.facing + np.sin(angle) * unit(wanted - cosine * hand.facing + 1e-9))
    places = np.concatenate([hand.places[..., 1:, :], place[..., None, :]], -2)
    return Hand(places, facing, hand.has_acted | plan.has_acted[..., key], hand.speed)


def _track(states: list[Hand]) -> Plan:
    places, facings, acted = zip(*((s.places[..., -1, :], s.facing, s.has_acted) for s in states), strict=True)
    return Plan(np.stack(places, -2), np.stack(facings, -2), np.stack(acted, -1))


def _at_most(vectors: Floats, length: Floats | float) -> Floats:
    short: Floats = vectors * np.minimum(1, length / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))
    return short
