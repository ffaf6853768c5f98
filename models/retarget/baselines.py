"""The classical rivals: a causal filter on the joints, then analytic IK."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.linalg import solve_discrete_are
from scipy.special import factorial

from supple.core.arrays import Floats
from supple.core.linalg.tensors import to_array, to_tensor
from supple.learned.fitting.analytic import solve_analytically
from supple.learned.fitting.body import POINTS
from supple.learned.fitting.network import FPS

Filter = Callable[[Floats], Floats]


def kalman(points: Floats, order: int, agility: float, damping: float) -> Floats:
    """With a state of `order` derivatives, of which the last decays by `damping` and is driven by white noise."""
    steps = np.arange(order) - np.arange(order)[:, None]
    advance = np.triu(1 / factorial(np.abs(steps)))
    advance[-1, -1] = damping if order > 1 else 1.0
    drive, sight = 1 / factorial(np.arange(order, 0, -1)), np.eye(order)[:1]
    doubt = solve_discrete_are(advance.T, sight.T, agility**2 * np.outer(drive, drive), np.eye(1))
    gain, state, filtered = doubt[:, 0] / (doubt[0, 0] + 1), np.outer(sight, points[0]), []
    for frame in points.reshape(len(points), -1):
        state = advance @ state
        state += np.outer(gain, frame - state[0])
        filtered.append(state[0])
    return np.reshape(filtered, points.shape)


def one_euro(points: Floats, cutoff: float, slope: float, speed_cutoff: float) -> Floats:
    """Casiez et al. 2012, with one speed for each joint."""

    def share(hertz: Floats | float) -> Floats | float:
        return 1 / (1 + FPS / (2 * np.pi * hertz))

    filtered, velocity = [points[0]], np.zeros_like(points[0])
    for frame in points[1:]:
        velocity += share(speed_cutoff) * ((frame - filtered[-1]) * FPS - velocity)
        speed = np.linalg.norm(velocity, axis=-1, keepdims=True)
        filtered.append(filtered[-1] + share(cutoff + slope * speed) * (frame - filtered[-1]))
    return np.array(filtered)


def candidate_filters() -> dict[str, Filter]:
    filters: dict[str, Filter] = {"none": lambda points: points}
    for order in (1, 2, 3):
        for agility in (0.05, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5):
            for damping in (1.0, 0.9, 0.75)[: 3 if order > 1 else 1]:
                filters[f"Kalman {order} {agility} {damping}"] = partial(
                    kalman, order=order, agility=agility, damping=damping
                )
    for cutoff in (0.3, 1.0, 2.0):
        for slope in (1.5, 3.0, 6.0, 12.0):
            for speed_cutoff in (0.5, 1.0, 2.0):
                filters[f"One Euro {cutoff} {slope} {speed_cutoff}"] = partial(
                    one_euro, cutoff=cutoff, slope=slope, speed_cutoff=speed_cutoff
                )
    return filters


def analytic_joints(points: Floats, own_lengths: Floats, lengths: Floats) -> Floats:
    """(F, J, 3) of a body of `lengths`. It is even told the true lengths of the source."""
    cpu = torch.device("cpu")
    seen = torch.ones(1, len(POINTS), dtype=torch.bool)
    inputs = (to_tensor(values, cpu)[None] for values in (points, own_lengths, lengths))
    return to_array(solve_analytically(next(inputs), seen, *inputs)[0].joints[0])
