"""The travel of a body that is given about its hips, from the feet that it stands on. The ground is taken as level."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ...core.arrays import Floats, runs
from ...core.linalg.smoothing import differences
from .tuning import LONGEST_FLIGHT

_GRAVITY = 9.81 / 0.83  # legs a second squared


def is_centred(roots: Floats, noise: float) -> bool:
    """Whether any of (F, n, 3) candidates for the root stays put along the ground, within its noise. In legs."""
    return bool(len(roots) > 2 and roots[..., :2].std(0).max(-1).min() < 0.001 + 1.3 * noise)


def lowest_feet(feet: Floats) -> Floats:
    """(F, n) stands in for the network's contacts: how nearly each of (F, n, 3) sole points is the lowest."""
    return np.exp(-(feet[..., 2] - feet[..., 2].min(1, keepdims=True)) / 0.04)


def find_travel(feet: Floats, planted: Floats, lowest: Floats, fps: float) -> Floats:
    """(F, 3) to add, in legs, so that (F, n, 3) sole points rest where they are `planted`, (F, n) from 0 to 1.

    `lowest` (F,) is the height of the body's lowest joint.
    """
    count, weights, pace = len(feet), planted**4, fps / 30
    holds, change = np.minimum(weights[1:], weights[:-1]), differences(count - 1, 1)
    system = sparse.diags_array(holds.sum(1) + 1e-5) + 0.15 * pace**2 * change.T @ change
    steps = spsolve(system.tocsc(), -(holds[..., None] * np.diff(feet[..., :2], axis=0)).sum(1)).reshape(-1, 2)

    support, level, falling = weights.sum(1), -(weights * feet[..., 2]).sum(1), np.zeros(count)
    for run in runs(planted.max(1) < 0.5):
        if run.stop - run.start < LONGEST_FLIGHT * fps:
            falling[run] = -_GRAVITY / fps**2
        else:
            support[run], level[run] = 1.0, -lowest[run]
    bend, stiffness = differences(count, 2), 0.3 * pace**4
    system = sparse.diags_array(support + 1e-4) + stiffness * bend.T @ bend
    heights = spsolve(system.tocsc(), level - 1e-4 * lowest + stiffness * bend.T @ falling[1:-1])
    return np.column_stack([np.vstack([np.zeros(2), steps.cumsum(0)]), np.maximum(heights, -lowest)])
