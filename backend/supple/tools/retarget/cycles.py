"""Cutting the best cycle out of a performance, and closing it."""

import numpy as np

from ...core.arrays import Floats
from ...core.errors import SuppleError
from ...humanoid.parts import ARM, LEG, SIDES, pair
from ...humanoid.stance import Stance
from ...rig.rotations import nearest_rotations, turn_vectors
from .heading import find_headings, yaws

# Two moments differ by the root mean square distance of their joints, in legs.
_LOOKING_RATE = 30  # frames a second at which moments are compared
_AHEAD = 0.1  # seconds: velocities count as the distance that they cover in this time
_FOOT_WEIGHT = 2.0  # a foot's height and speed say whether it is planted, and both ends must agree on that
_SHORTEST, _LONGEST = 0.25, 10.0  # seconds that a cycle may last
_WHOLE = 0.6  # of the distance that the clip's lively parts go from a pose: a cycle that goes less far stands about
_LIVELY = 90  # percentile
_TURN_COST = 0.15  # legs for a radian that has to be straightened out
_BREVITY = 0.5  # power of the length by which a seam counts for more: one stride is preferred to two
_ROUGH, _NO_CYCLE = 0.25, 0.5  # the seam, as a share of how far the cycle goes from its first pose
_STILL = 1e-3  # a clip that goes no further is one pose
_HELD, _NEARLY_CLOSED = 0.1, 1.5  # of a usual step: a last frame that only repeats, and a seam that was meant to close
_CREEP = 0.1  # legs in a cycle: a loop that travels less is meant to stay where it is
_EASE = 0.25  # seconds on each side of the seam, in which the two velocities are brought together


def find_cycle(
    stance: Stance, rotations: Floats, joints: Floats, fps: float, *, name: str, notes: list[str]
) -> tuple[float, float]:
    """Its first frame in (F, B, 3, 3) and (F, B, 3) poses, and the one that repeats it: perhaps just after the end."""
    remedy = "choose a clip or a frame range with a whole cycle in it, or turn Make Loop off"
    stride = max(1, round(fps / _LOOKING_RATE))
    rate, headings = fps / stride, find_headings(stance, rotations[::stride, stance.parts["hips"]])
    shortest, longest = max(3, round(_SHORTEST * rate)), min(len(headings) - 1, round(_LONGEST * rate))
    if longest < shortest:
        raise SuppleError(f"{name!r} is too short to hold a cycle: {remedy}")
    poses, velocities = _moments(stance, joints[::stride], headings, rate)
    moments, is_short = np.hstack([poses, velocities]), longest == len(poses) - 1
    apart = np.full((len(moments), longest + 1), np.nan, np.float32)  # by first frame and length
    for length in range(longest + 1):
        apart[: len(moments) - length, length] = np.linalg.norm(moments[length:] - moments[: -length or None], axis=1)
    if is_short:  # it may have been keyed as one cycle, and at the ends of a clip velocities are guesses
        apart[0, -1] = min(apart[0, -1], np.sqrt(2) * np.linalg.norm(poses[-1] - poses[0]))
    reach = np.fmax.accumulate(apart, axis=1)
    if reach.max() < _STILL:
        return 0, len(joints) - 1

    lively = np.percentile(reach[:, -1], _LIVELY)
    firsts, lengths = np.nonzero(np.isfinite(apart) & (reach > _WHOLE * lively) & (np.arange(longest + 1) >= shortest))
    seams = apart[firsts, lengths] / reach[firsts, lengths]
    turns = _TURN_COST * np.abs(headings[firsts + lengths] - headings[firsts]) / reach[firsts, lengths]
    if not (seams < _NO_CYCLE).any():
        raise SuppleError(f"{name!r} never comes back to a pose that it had: {remedy}")
    best = np.where(seams < _NO_CYCLE, (seams + turns) * lengths**_BREVITY, np.inf).argmin()
    first, last = int(firsts[best]), int(firsts[best] + lengths[best])
    if seams[best] > _ROUGH:
        notes.append(f"{name!r} does not quite repeat, so its loop differs from it: look at it, or choose other frames")
    return stride * first, stride * _return_of(poses, first, last)


def whole_cycle(stance: Stance, rotations: Floats, joints: Floats, fps: float) -> tuple[float, float] | None:
    """The same for a clip that was keyed as one cycle, and stops up to a frame short of it. None for any other."""
    poses = _moments(stance, joints, find_headings(stance, rotations[:, stance.parts["hips"]]), fps)[0]
    steps = np.linalg.norm(np.diff(poses, axis=0), axis=1)
    last = int(np.flatnonzero(steps >= _HELD * steps.mean())[-1]) + 1
    is_closed = np.linalg.norm(poses[last] - poses[0]) < _NEARLY_CLOSED * max(steps[0], steps.mean())
    return (0, _return_of(poses[: last + 1], 0, last)) if is_closed else None


def _return_of(poses: Floats, first: int, last: int) -> float:
    """When the first pose comes again, near to the last frame, for a cycle seldom lasts a whole number of them."""
    step = np.gradient(poses[last - 1 : last + 2], axis=0)[1]
    return last + float(np.clip((poses[first] - poses[last]) @ step / (step @ step + 1e-12), -1.0, 1.0))


def close_cycle(stance: Stance, rotations: Floats, joints: Floats, fps: float) -> tuple[Floats, Floats]:
    """The poses of one cycle, straightened, and ending on the first apart from their travel along the floor."""
    hips, skeleton = stance.parts["hips"], stance.figure.skeleton
    headings, path = (
        find_headings(stance, rotations[:, hips]),
        joints[:, pair(stance.parts, "thigh")].mean(1) * [1, 1, 0],
    )
    turn = (headings[-1] - headings[0] + np.pi) % (2 * np.pi) - np.pi  # a whole pirouette stays
    unturned = np.linspace(turn / 2, -turn / 2, len(path))
    steps = turn_vectors(yaws((unturned[1:] + unturned[:-1]) / 2), np.diff(path, axis=0))
    straightened = path[0] + np.vstack([np.zeros(3), steps.cumsum(0)])
    travel, back = np.linspace(straightened[0], straightened[-1], len(path)), yaws(unturned)[:, None]
    rotations, joints = back @ rotations, turn_vectors(back, joints - path[:, None]) + (straightened - travel)[:, None]

    # Each bone of the body is closed in its parent's frame, so that limbs keep their lengths.
    parents = skeleton.parents
    hangs = (parents >= 0) & skeleton.lineage[parents, hips]
    above = np.where(hangs[:, None, None], rotations[:, parents], np.eye(3)).swapaxes(-1, -2)
    offsets = turn_vectors(above, joints - joints[:, parents] * hangs[:, None])
    rotations, joints = nearest_rotations(_closed(above @ rotations, fps)), _closed(offsets, fps)
    for bone in skeleton.order[hangs[skeleton.order]]:
        joints[:, bone] = joints[:, parents[bone]] + turn_vectors(rotations[:, parents[bone]], joints[:, bone])
        rotations[:, bone] = rotations[:, parents[bone]] @ rotations[:, bone]
    creeps = np.linalg.norm(travel[-1] - travel[0]) < _CREEP * stance.leg_length
    return rotations, joints + (travel[:1] if creeps else travel)[:, None]


def _moments(stance: Stance, joints: Floats, headings: Floats, fps: float) -> list[Floats]:
    """(F, D) poses and (F, D) velocities, as seen from above the hips and facing as they do."""
    ends = [f"{limb[2]}.{side}" for limb in (LEG, ARM)[: 1 + stance.four_legged] for side in SIDES]
    limbs = (f"{part}.{side}" for part in (*ARM, *LEG, "toe") for side in SIDES)
    parts = [part for part in (*limbs, "head") if part in stance.parts]
    weights = np.array([_FOOT_WEIGHT if part in ends or part.startswith("toe") else 1.0 for part in parts])
    points, back = joints[:, [stance.parts[part] for part in parts]], yaws(-headings)[:, None]
    under = joints[:, pair(stance.parts, "thigh")].mean(1, keepdims=True) * [1, 1, 0]
    seen = [turn_vectors(back, each) for each in (points - under, np.gradient(points, axis=0) * fps * _AHEAD)]
    weights /= np.linalg.norm(weights) * stance.leg_length
    return [(each * weights[:, None]).reshape(len(joints), -1) for each in seen]


def _closed(track: Floats, fps: float) -> Floats:
    """(F, ...) with the gap between its ends spread over it all, and no more kick at the seam than beside it."""
    period = len(track) - 1
    track = track - np.multiply.outer(np.linspace(-0.5, 0.5, len(track)), track[-1] - track[0])
    apart = np.minimum(np.arange(period + 1), np.arange(period, -1, -1))  # frames from the seam
    ease = apart * np.square(np.maximum(1 - apart / max(min(_EASE * fps, period / 2), 1.5), 0.0))

    def kick(values: Floats) -> Floats:
        return np.diff(values[np.arange(-2, 3) % period], 4, axis=0)[0]

    closed: Floats = track - np.multiply.outer(ease, kick(track) / kick(ease))
    return closed
