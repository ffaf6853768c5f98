"""Holding contacts over a whole clip, as tasks and limits on the pelvis and the four limbs.

A planted foot keeps the rotation that it was given, and rolls on its real sole without slipping.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ...core.arrays import UP, Bools, Floats, runs, unit
from ...core.linalg.smoothing import envelope
from ...core.progress import Job, span
from ...humanoid.parts import ARM, LEG, SIDES
from ...posing.articulation import Hinge, articulate
from ...posing.limits import Separations
from ...posing.solver import PoseSolver
from ...posing.tasks import Task
from ...posing.timeline import Timeline
from ...rig.rotations import transform_points
from .proxy import Proxy
from .tuning import (
    FLEXION_COST,
    FLOOR_STRENGTH,
    HANDS_WEIGHT,
    KNEE_WEIGHT,
    LIMB_RANGE,
    MOST_DRIFT,
    MOST_FLEXION,
    NEAR_THE_FLOOR,
    OUT_OF_REACH,
    PASSES,
    PATH_STILLNESS,
    PELVIS_COST,
    PLANTED_SLACK,
    PLANTED_WEIGHT,
    SCHEDULE,
    SWING_COST,
)

LIMBS = tuple(product((LEG, ARM), SIDES))
_PELVIS = 1  # the joint after the world's. Each of LIMBS then has three
_PARENTS = np.array([-1, 0, *(joint for top in range(2, 14, 3) for joint in (_PELVIS, top, top + 1))])


@dataclass(frozen=True)
class Goals:
    """What the source does, for the target's size."""

    levels: Floats  # (F, 6) the height that the end of each of LIMBS rests on, then each knee; NaN while it does not
    closeness: Floats  # (F,) of the hands, from 0 to 1
    hand_moves: Floats  # (F, 3) that bring the left hand to the right, and the other way


def hold_contacts(proxy: Proxy, transforms: Floats, goals: Goals, fps: float) -> Job[Floats]:
    """From the proxy's (F, n, 4, 4) transforms to those that meet the goals and keep out of the floor."""
    leg, frames, timeline = proxy.stance.leg_length, np.arange(len(transforms)), Timeline(len(transforms), fps)
    bones = [0, 0, *(proxy.part(f"{part}.{side}") for limb, side in LIMBS for part in limb)]
    carriers = _PELVIS + proxy.tree.reduced(bones[_PELVIS:])[1]
    skins = _skins(proxy, bones, carriers[proxy.owners])
    transforms = _grounded(proxy, transforms, skins[[4, 7]], goals.levels)
    pivots = transform_points(transforms[:, bones], proxy.tree.heads[bones]) / leg
    rotations = transforms[:, bones, :3, :3]
    rotations[:, 0] = np.eye(3)
    hinges = [Hinge(3 * index + 3, 3 * index + 4, proxy.stance.hinge(*limb)) for index, limb in enumerate(LIMBS)]
    ranges = np.array([0, np.inf, *[LIMB_RANGE, np.pi, 0] * 4])
    costs = np.array([0, PELVIS_COST, *[SWING_COST, FLEXION_COST, 0] * 4])
    joints = articulate(_PARENTS, pivots, rotations, hinges, ranges, costs, MOST_FLEXION, sliding=[_PELVIS])

    def corrected(coordinates: Floats) -> tuple[Floats, Floats]:
        """The joints' corrections, and the proxy's transforms. Hands and feet move without turning."""
        corrections = joints.corrections(frames, coordinates)
        moves = corrections.copy()
        moves[:, 4::3, :3, 3] = transform_points(moves[:, 4::3], pivots[:, 4::3]) - pivots[:, 4::3]
        moves[:, 4::3, :3, :3] = np.eye(3)
        moves[..., :3, 3] *= leg
        return corrections, moves[:, carriers] @ transforms

    coordinates, is_down = np.zeros(joints.lowest.shape), np.isfinite(goals.levels)
    for number, firmness in enumerate(PASSES):
        corrections, posed = corrected(coordinates)
        places, needed = transform_points(corrections, pivots), np.zeros(pivots.shape[:2], bool)
        tasks, floors = [], [Separations.none(joints)]
        for column, (joint, weight) in enumerate(
            [*((end, PLANTED_WEIGHT) for end in (4, 7, 10, 13)), (3, KNEE_WEIGHT), (6, KNEE_WEIGHT)]
        ):
            skin = skins[joint] | skins[joint - 1] & (column > 3)
            if is_down[:, column].any() and skin.any():
                moves = _planting(proxy.skin.posed(posed, skin) / leg, goals.levels[:, column] / leg, fps)
                weights = firmness * weight * is_down[:, [column]] / (1 + bool(number) * (moves / OUT_OF_REACH) ** 2)
                tasks.append(Task(joint, pivots[:, joint], places[:, joint] + moves, weights))
                needed[:, joint] |= is_down[:, column]
        for column, joint in enumerate((4, 7)):
            is_swinging = ~(is_down[:, column] & np.roll(is_down[:, column], -1))
            path, stillness = pivots[:, joint], np.outer(is_swinging, PATH_STILLNESS)
            tasks.append(Task(joint, path, path, np.zeros((len(frames), 1)), stillness=stillness))
        for joint, sign in ((10, 1), (13, -1)):
            weights, moves = HANDS_WEIGHT * goals.closeness[:, None] ** 2, sign * goals.hand_moves / leg
            tasks.append(Task(joint, pivots[:, joint], pivots[:, joint] + moves, weights, anchors=_PELVIS))
            needed[:, joint] |= goals.closeness > 0
        for joint in np.flatnonzero(skins.any(1)).tolist():
            heights = (proxy.skin.posed(posed, skins[joint], slice(2, 3))[..., 0] - proxy.stance.floor) / leg
            is_end = joint > _PELVIS and joint % 3 == 1
            heights += (is_end and is_down[:, joint // 3 - 1, None]) * PLANTED_SLACK
            near = np.flatnonzero(heights.min(1) < NEAR_THE_FLOOR)
            lowest = np.flatnonzero(skins[joint])[heights[near].argmin(1)]
            points = transform_points(transforms[near, proxy.owners[lowest]], proxy.skin.points[lowest]) / leg
            points = pivots[near, joint] if is_end else points
            risen = transform_points(corrections[near, joint], points)[:, 2] - points[:, 2]
            floors.append(Separations.from_plane(joints, joint, near, points, UP, risen - heights[near].min(1)))
            needed[near, joint] |= heights[near].min(1) < 0
        # A limb is free where it has something to do, and so is the pelvis.
        limbs = np.equal.outer((joints.freedoms + 1) // 3, (joints.freedoms + 1) // 3)
        free = timeline.widen(needed @ (joints.carries > 0) @ limbs) | (coordinates != 0)
        solver = PoseSolver(
            joints, timeline, SCHEDULE, tasks, [Separations.joined(floors).limit(joints, FLOOR_STRENGTH)]
        )
        improving = solver.improve(coordinates, free, free.any(1), "Holding contacts")
        yield from span(improving, number / len(PASSES), (number + 1) / len(PASSES))
    # Where nothing could meet every goal, the body at least rises out of the floor.
    posed = corrected(coordinates)[1]
    lowest = proxy.skin.posed(posed, proxy.owners >= 0, slice(2, 3)).min((1, 2))
    depths = np.maximum(proxy.stance.floor - 2 * PLANTED_SLACK * leg - lowest, 0.0)
    posed[..., 2, 3] += envelope(depths, SCHEDULE.ease * fps)[:, None]
    return posed


def hold_loop(proxy: Proxy, transforms: Floats, goals: Goals, fps: float) -> Job[Floats]:
    """Solve the cycle between two copies of itself, so that contacts carry across its seam."""
    period, travel = len(transforms) - 1, np.zeros((4, 4))
    laps, frames = np.divmod(np.arange(3 * period + 1), period)
    travel[:3, 3] = np.subtract(*transform_points(transforms[[-1, 0], 0], proxy.tree.heads[0]))
    thrice = transforms[frames] + (laps - 1)[:, None, None, None] * travel
    held = yield from hold_contacts(proxy, thrice, Goals(*(each[frames] for each in vars(goals).values())), fps)
    return np.concatenate([held[period : 2 * period], held[period : period + 1] + travel])


def _skins(proxy: Proxy, bones: list[int], joints: np.ndarray) -> Bools:
    """(J, N) the points that go with each joint. An end has the near half of the bone above, as heels often need."""
    apart = np.linalg.norm(proxy.skin.points - proxy.tree.heads[bones, None], axis=-1)
    is_nearer_the_end = (joints % 3 == 0) & (
        np.take_along_axis(np.diff(apart, axis=0, append=0), joints[None], 0)[0] < 0
    )
    skins: Bools = np.arange(len(bones))[:, None] == joints + is_nearer_the_end
    return skins


def _grounded(proxy: Proxy, transforms: Floats, feet: Bools, levels: Floats) -> Floats:
    """Moved up or down as a whole by what its planted feet usually need, or the knees would take a share of that."""
    gaps = [
        levels[:, column] - proxy.skin.posed(transforms, foot, slice(2, 3)).min((1, 2))
        for column, foot in enumerate(feet)
        if foot.any()
    ]
    grounded = transforms.copy()
    grounded[..., 2, 3] += np.nanmedian(gaps) if np.isfinite(gaps).any() else 0.0
    return grounded


def _planting(points: Floats, levels: Floats, fps: float) -> Floats:
    """(F, 3) how far to move (F, N, 3) points where they have a level, so that the lowest stays put on it."""
    moves, heights = np.zeros((len(levels), 3)), points[..., 2] - points[..., 2].min(1, keepdims=True)
    moves[:, 2] = np.nan_to_num(levels - points[..., 2].min(1))
    # The pivot is the point of skin nearest to the middle of what touches.
    touching = np.exp(-heights[1:] / 0.002)
    aside = points[1:] - np.einsum("fn,fni->fi", touching / touching.sum(1, keepdims=True), points[1:])[:, None]
    pivots = (np.sqrt(np.einsum("fni,fni->fn", aside, aside)) + 5 * heights[1:]).argmin(1)
    frames = np.arange(len(pivots))
    slips = points[frames + 1, pivots, :2] - points[frames, pivots, :2]
    for run in runs(np.isfinite(levels)):
        drift = np.vstack([np.zeros(2), np.cumsum(slips[run.start : run.stop - 1], axis=0)])
        drift -= drift.mean(0)
        slow = ndimage.gaussian_filter1d(drift, 4 * SCHEDULE.ease * fps, axis=0, mode="nearest")
        moves[run, :2] = np.maximum(np.linalg.norm(slow, axis=1, keepdims=True) - MOST_DRIFT, 0.0) * unit(slow) - drift
    return moves
