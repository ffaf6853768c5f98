"""Bending a tail out of the ground, and an animal's neck and wings: each would otherwise lift the whole body.

A length is in legs.
"""

import numpy as np

from ...core.arrays import Bools, Floats, Ints, ranks
from ...core.progress import Job, span
from ...geometry.scenery import Scenery
from ...humanoid.parts import ESSENTIAL_PARTS
from ...posing.articulation import Articulation, articulate
from ...posing.limits import Separations
from ...posing.solver import PoseSolver, Schedule
from ...posing.timeline import Timeline
from ...rig.rotations import transform_points
from .proxy import Proxy

_SCHEDULE = Schedule(ease=0.1, damping=0.1, settled=0.01, most_steps=3)
_PASSES = 5  # each measures the skin anew, for another part of it is lowest after a bend
_RANGE = 1.5  # radians, of each joint about each axis
_STRENGTH = 1e4  # far above what a bend costs
_NEAR = 0.15  # skin that is further from the ground is left alone, until something bends
_CLEARANCE = 0.002  # that is aimed for, so that a pass which falls a little short is still enough
_POINTS = 3  # of each bone in each frame
_LEVER = 1.5  # skin that is nearer to the root than this many times its depth cannot be swung out


def tail_bones(proxy: Proxy) -> Bools:
    """(n,) the proxy's bones that bend out of the ground by themselves, so that the body need not rise for them."""
    bending: Bools = proxy.tree.lineage[:, _roots(proxy)].any(1)
    return bending


def lift_tail(proxy: Proxy, transforms: Floats, scenery: Scenery, timeline: Timeline) -> Job[Floats]:
    """From the proxy's (F, n, 4, 4) transforms to those with the least bends that keep `tail_bones` clear."""
    roots = [root for root in _roots(proxy) if proxy.tree.lineage[proxy.owners, root].any()]
    for number, root in enumerate(roots):
        lifting = _lift(proxy, np.flatnonzero(proxy.tree.lineage[:, root]), transforms, scenery, timeline)
        transforms = yield from span(lifting, number / len(roots), (number + 1) / len(roots))
    return transforms


def _roots(proxy: Proxy) -> list[int]:
    """The first bone of each. One that carries a leg is none, whatever the bone list says."""
    stance = proxy.stance
    bones = [stance.parts.get(part) for part in ("tail", "neck")[: 1 + stance.four_legged]]
    roots = [proxy.index[bone] for bone in (*bones, *(wing[0] for wing in stance.wings)) if bone in proxy.index]
    limbs = [proxy.part(part) for part in ESSENTIAL_PARTS]
    return [root for root in roots if not proxy.tree.lineage[limbs, root].any()]


def _lift(proxy: Proxy, bones: Ints, transforms: Floats, scenery: Scenery, timeline: Timeline) -> Job[Floats]:
    leg, frames = proxy.stance.leg_length, np.arange(len(transforms))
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
    is_bent = coordinates.any(1)[frames]  # without its limits, it would spring back
    near = np.flatnonzero(((gaps < _NEAR) | is_bent & np.isfinite(gaps)) & (levers > -_LEVER * gaps))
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
