"""Turning the head and the hands by the landmarks that some layouts have on them."""

import numpy as np

from ...core.arrays import Floats, unit
from ...core.linalg.smoothing import without_noise
from ...humanoid.parts import SIDES
from .body import JOINTS
from .tuning import LEAST_LANDMARK_GAP


def with_extremities(axes: Floats, joints: Floats, roles: dict[str, int], noise: float) -> Floats:
    """(F, J, 2, 3) axes, given a track's (F, N, 3) joints. Lengths are in legs."""
    axes = axes.copy()

    def line(starts: tuple[str, ...], stops: tuple[str, ...]) -> Floats | None:
        """None unless its landmarks are there, and far enough apart to stand out of the noise."""
        if not roles.keys() >= {*starts, *stops}:
            return None
        start, stop = (joints[:, [roles[role] for role in ends]].mean(1) for ends in (starts, stops))
        steady = without_noise((stop - start)[:, None])[:, 0]
        return unit(steady) if np.median(np.linalg.norm(steady, axis=1)) > LEAST_LANDMARK_GAP + 2 * noise else None

    left, forward = line(("ear.R",), ("ear.L",)), line(("ear.L", "ear.R"), ("nose",))
    if left is not None and forward is not None:
        head, up = axes[:, JOINTS.index("head")], unit(np.cross(forward, left))
        # A nose lies below the ears' level by an angle of its own, so the head is taken as level on the whole.
        tilt = np.median(np.arctan2((unit(head[:, 0]) * forward).sum(1), (unit(head[:, 0]) * up).sum(1)))
        head[:, 0], head[:, 1] = np.cos(tilt) * up + np.sin(tilt) * forward, left
    for side in SIDES:
        hand, wrist = axes[:, JOINTS.index(f"hand.{side}")], (f"hand.{side}",)
        along = line(wrist, (f"index.{side}", f"little.{side}"))
        along = line(wrist, (f"palm.{side}",)) if along is None else along
        if along is not None:
            hand[:, 0] = along
            if (across := line((f"little.{side}",), (f"index.{side}",))) is not None:
                hand[:, 1] = np.cross(along, across)
    return axes
