"""Bending a tail out of the ground, which would otherwise lift the whole body. A length is in legs."""

import numpy as np

from ...core.arrays import Bools, Floats, Ints, ranks
from ...core.progress import Job, span
from ...geometry.scenery import Scenery
from ...posing.articulation import Articulation, articulate
from ...posing.limits import Separations
from ...posing.solver import PoseSolver, Schedule
from ...posing.timeline import Timeline
from ...rig.rotations import transform_points
from .proxy import Proxy

_SCHEDULE = Schedule(ease=0.1, damping=0.1, settled=0.01, most_steps=3)
_PASSES = 5  # each measures the skin anew, for another part of it is lowest once the tail has bent
_RANGE = 1.5  # radians, of each joint about each axis
_STRENGTH = 1e4  # far above what a bend costs
_NEAR = 0.15  # skin that is further from the ground does not reach it within one pass
_CLEARANCE = 0.002  # that is aimed for, so that a pass which falls a little short is still enough
_POINTS = 3  # of each bone in each frame
_LEVER = 1.5  # skin that is nearer to the tail's root than this many times its depth cannot be swung out


def tail_bones(proxy: Proxy) -> Bools:
    """(n,) the proxy's bones that bend out of the ground by themselves, so that the body need not rise for them."""
    has_tail = proxy.stance.parts.get("tail") in proxy.bones[1:]
    return proxy.below("tail") if has_tail else np.zeros(len(proxy.bones), bool)


def lift_tail(proxy: Proxy, transforms: Floats, scenery: Scenery, timeline: Timeline) -> Job[Floats]:
    """From the proxy's (F, n, 4, 4) transforms to those with the least, smoothest bend that keeps the tail clear."""
    is_tail = tail_bones(proxy)
    if not is_tail.any() or not is_tail[proxy.owners].any():
        return transforms
    bones, leg, frames = np.flatnonzero(is_tail), proxy.stance.leg_length, np.arange(len(transforms))
    tree, carriers = proxy.tree.reduced(bones)
    bones = np.append(proxy.tree.parents[bones[0]], bones)  # the first joint stands for the rest of the body
    pivots = transform_points(transforms[:, bones], proxy.tree.heads[bones]) / leg
    rotations, ones = transforms[:, bones, :3, :3], np.ones(len(bones))
    joints = articulate(np.append(-1, tree.parents + 1), pivots, rotations, [], _RANGE * ones, ones, np.pi)

    coordinates, posed = np.zeros((timeline.count, len(joints.freedoms))), transforms
    for number in range(_PASSES):
        limits, sunk = _clearances(proxy, posed[: timeline.count], scenery, joints, coordinates, carriers + 1)
        if not sunk.any():
            break
        free = np.broadcast_to(timeline.widen(sunk)[:, None], coordinates.shape) | (coordinates != 0)
        solver = PoseSolver(joints, timeline, _SCHEDULE, [], [limits.limit(joints, _STRENGTH)])
        improving = solver.improve(coordinates, free, sunk, "Lifting the tail")
        yield from span(improving, number / _PASSES, (number + 1) / _PASSES)
        moves = joints.corrections(frames, coordinates[frames % timeline.count])  # a loop ends as it starts
        moves[..., :3, 3] *= leg
        posed = transforms.copy()
        posed[:, bones] = moves @ transforms[:, bones]
    return posed


def _clearances(
    proxy: Proxy, posed: Floats, scenery: Scenery, joints: Articulation, coordinates: Floats, carriers: Ints
) -> tuple[Separations, Bools]:
    """Limits on the lowest skin of each bone, and (F,) whether any is in the ground. `carriers` are bones' joints."""
    leg, owners = proxy.stance.leg_length, carriers[proxy.owners]
    skin = np.flatnonzero(owners)
    points = proxy.skin.posed(posed, owners > 0).reshape(-1, 3).astype(np.float64)
    frames, skin = np.arange(len(posed)).repeat(len(skin)), np.tile(skin, len(posed))
    gaps, normals = scenery.gaps(frames, points)
    gaps, points = gaps / leg, points / leg
    levers = np.linalg.norm(points - joints.pivots[frames, 1], axis=1)
    near = np.flatnonzero((gaps < _NEAR) & (levers > -_LEVER * gaps))
    near = near[ranks(frames[near] * len(joints.parents) + owners[skin[near]], -gaps[near]) < _POINTS]
    frames, skin, points, gaps, normals = frames[near], skin[near], points[near], gaps[near], normals[near]
    still = np.eye(len(joints.parents))[np.zeros(len(near), int)]
    limits = Separations.between(
        frames,
        np.column_stack([owners[skin], np.zeros_like(skin)]),
        np.stack([points, points - gaps[:, None] * normals], 1),
        np.stack([proxy.skin.weights[skin] @ np.eye(len(joints.parents))[carriers], still], 1),
        normals,
        np.full(len(near), _CLEARANCE),
        joints.corrections(frames, coordinates[frames]),
    )
    return limits, np.isin(np.arange(len(posed)), frames[gaps < 0])
