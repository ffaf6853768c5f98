"""Bringing a performance onto a set: each support gets a foothold, and the body goes along. Lengths are in legs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ...core.arrays import UP, Floats, interpolate, smoothstep, unit
from ...core.linalg.smoothing import envelope
from ...core.progress import Job
from ...geometry.scenery import Scenery
from ...posing.tasks import Task
from ...rig.clip import Contact
from ...rig.rotations import rigid_transforms
from .proxy import Proxy
from .puppet import ENDS, LIMBS, MIDDLES, PELVIS, SPINE, Puppet
from .supports import BEARERS, Support
from .tuning import (
    FOLLOWING_SECONDS,
    FOLLOWING_WEIGHT,
    FOOTHOLD_REACH,
    HIGHEST_STEP,
    LEAST_STEP,
    RESTING_REACH,
    SEATING_SECONDS,
    STEP_CLEARANCE,
)

_AROUND = np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])
_SOLE, _SEAT = 0.1, 0.09  # the height of what makes a footprint; the radius of a seat's
_EDGE = 0.05  # ground that is further from a foothold's plane is another step
_STEEPEST = np.radians(40)  # that an ankle follows
_SCALES = np.geomspace(0.5, 2.0, 81)  # of the set that a clip was made on, over what the character's size would make it
# Costs of a foothold, as lengths to shift it by: of being all in a riser, all over an edge, and a leg too high or low.
_IN_A_RISER, _OVER_AN_EDGE, _ANOTHER_LEVEL = 4.0, 0.4, 2.0
_IN_THE_WAY, _RIDERS = 2.0, 60  # the same, of a whole shin or trunk in the set; the points of each that are tried
_UNFOUNDED = 0.5  # share of a raised support's height that the set must lack for it to have nothing to rest on


@dataclass(frozen=True)
class Foothold:
    support: Support
    move: Floats  # (3,) in the world, from where the plain copy has it
    tilt: Floats  # (3,) rotation vector


def follow_set(
    proxy: Proxy, transforms: Floats, supports: Sequence[Support], scenery: Scenery, fps: float, notes: list[str]
) -> Job[tuple[Floats, list[Support]]]:
    """The proxy's (F, n, 4, 4) transforms with the supports about on the set; and those that found one, at level 0."""
    puppet = Puppet(proxy, transforms, fps)
    skins, leg = puppet.skins(proxy.skin), puppet.leg
    supports = [support for support in supports if skins[support.joint].any()]
    prints = np.array([_footprint(puppet, skins[each.joint], each, scenery.floor) for each in supports])
    if not len(prints):  # it still belongs on the ground that is under it
        under = leg * puppet.pivots[:, PELVIS] * [1, 1, 0] + scenery.floor * UP
        rises = ndimage.gaussian_filter1d(
            scenery.ground(under) - scenery.floor, FOLLOWING_SECONDS * fps, mode="nearest"
        )
        return _moved(transforms, np.outer(rises, UP)), []
    shifts, holds, rise = _registration(puppet, supports, prints, scenery, notes), list[Foothold](), 0.0
    shifts = shifts + _seating(puppet, supports, prints, shifts, scenery)
    for support, footprint, shift in zip(supports, prints, shifts, strict=True):
        hold = _foothold(puppet, support, footprint, np.append(shift, rise), scenery)
        if holds and hold.move[2] - rise > HIGHEST_STEP * leg:
            hold = Foothold(support, np.append(shift, rise), np.zeros(3))
        is_unfounded = support.level > 0 and (rise - hold.move[2]) / leg > _UNFOUNDED * support.level
        if is_unfounded and support.joint == PELVIS:
            notes.append("The set has nothing to sit on where the clip sits: move the seat under the hips")
        elif not (is_unfounded and _is_spare(support, supports, len(transforms))):
            holds.append(hold)
            rise = hold.move[2] if support.joint in ENDS[:2] else rise
    body = _body_moves(holds, len(transforms), fps)
    posed = yield from _stepping(Puppet(proxy, _moved(transforms, body), fps), holds, body, scenery)
    return posed, [replace(hold.support, level=0.0) for hold in holds]


def on_the_set(puppet: Puppet, rests: Sequence[Contact], scenery: Scenery) -> list[Contact]:
    """Those of some hands and knees that have a top of the set just above or below them."""
    skins, kept = puppet.skins(puppet.proxy.skin), []
    for rest in rests:
        if (skin := skins[next(joint for joint, parts in BEARERS.items() if rest.part in parts)]).any():
            points = puppet.proxy.skin.posed(puppet.posed[[(rest.first + rest.last) // 2]], skin)[0]
            low = points[points[:, 2] < points[:, 2].min() + _SOLE * puppet.leg]
            kept += [rest] * bool(abs(np.median(scenery.ground(low)) - low[:, 2].min()) < RESTING_REACH * puppet.leg)
    return kept


def _moved(transforms: Floats, moves: Floats) -> Floats:
    moved = transforms.copy()
    moved[..., :3, 3] += moves[:, None]
    return moved


def _is_spare(support: Support, supports: Sequence[Support], count: int) -> bool:
    """Others bear the body all the while, so it may be a foot that is only held up."""
    is_borne = np.zeros(count, bool)
    for other in supports:
        is_borne[other.frames] |= other is not support and (other.level < support.level or other.joint == PELVIS)
    return bool(is_borne[support.frames].all())


def _footprint(puppet: Puppet, skin: Floats, support: Support, floor: float) -> Floats:
    """(17, 3) its middle and two rings, at the height that the plain copy would rest on."""
    points, leg = puppet.proxy.skin.posed(puppet.posed[[support.middle]], skin)[0], puppet.leg
    height = floor + support.level * leg
    if support.joint == PELVIS:
        hips = puppet.pivots[support.middle, np.subtract(ENDS[:2], 2), :2].mean(0)
        outline, height = leg * (hips + _SEAT * _AROUND), points[:, 2].min()
    else:
        low = points[points[:, 2] < points[:, 2].min() + _SOLE * leg, :2]
        outline = low[(low @ _AROUND.T).argmax(0)]
    middle = outline.mean(0, keepdims=True)
    places = np.concatenate([middle, (middle + outline) / 2, outline + STEP_CLEARANCE * leg * _AROUND])
    return np.column_stack([places, np.full(len(places), height)])


def _registration(
    puppet: Puppet, supports: Sequence[Support], prints: Floats, scenery: Scenery, notes: list[str]
) -> Floats:
    """(S, 2) shifts that bring the clip's steps and seats onto the set's, if that is of another size than the body.

    Only the way across them is stretched. Before and after it the body keeps its own stride.
    """
    levels, origin = np.array([each.level for each in supports]), puppet.proxy.stance.figure.origin[:2]
    if not (is_raised := levels > LEAST_STEP).any():
        return np.zeros((len(prints), 2))
    levels, raised, scales = levels[is_raised, None], prints[is_raised], _SCALES[:, None, None, None]
    places = np.tile(raised, (len(_SCALES), 1, 1, 1))
    places[..., :2] += (scales - 1) * (raised[:, :1, :2] - origin)
    places[..., 2] = scenery.floor + scales[..., 0] * levels * puppet.leg
    heights = (scenery.ground(places) - scenery.floor) / puppet.leg
    stretches = np.median(heights / levels, axis=(1, 2), keepdims=True).clip(_SCALES[0], _SCALES[-1])
    misfits = (np.abs(heights / stretches - levels) / levels.max()).clip(max=0.3).mean((1, 2))
    best = int((misfits + 0.03 * np.abs(np.log(_SCALES))).argmin())
    if misfits[best] > 0.5 * misfits[len(_SCALES) // 2] or misfits[best] > 0.1:
        return np.zeros((len(prints), 2))
    within = prints[:, 0, :2].clip(raised[:, 0, :2].min(0), raised[:, 0, :2].max(0))
    shifts: Floats = (_SCALES[best] - 1) * (within - origin)
    if np.linalg.norm(shifts, axis=1).max() > FOOTHOLD_REACH * puppet.leg:
        notes.append("The performance was moved to meet the steps or seats of the set")
    return shifts


def _seating(puppet: Puppet, supports: Sequence[Support], prints: Floats, shifts: Floats, scenery: Scenery) -> Floats:
    """(S, 2) further shifts that bring each sit well onto its seat, and with it the steps round about."""
    moves, nearness = np.zeros_like(shifts), np.zeros(len(shifts))
    starts, stops = np.transpose([(each.frames.start, each.frames.stop) for each in supports])
    for index, seat in enumerate(supports):
        if seat.joint == PELVIS:
            move = (
                _foothold(puppet, seat, prints[index], np.append(shifts[index], 0.0), scenery).move[:2] - shifts[index]
            )
            apart = np.maximum(starts - seat.frames.stop, seat.frames.start - stops) / puppet.timeline.fps
            shares = 1 - smoothstep(0.0, SEATING_SECONDS, apart)
            moves[shares > nearness], nearness = np.outer(shares, move)[shares > nearness], np.maximum(nearness, shares)
    return moves


def _in_the_way(puppet: Puppet, support: Support, moves: Floats, scenery: Scenery) -> Floats:
    """(M,) the share of what stands on a support that each of (M, 3) moves brings into the set.

    That is the shin over a foot, and the trunk and both shins with a seat. Those shins stay on the floor.
    """
    skin, is_seat, shares = puppet.proxy.whole_skin, support.joint == PELVIS, np.zeros(len(moves))
    skins, pose = puppet.skins(skin), puppet.posed[[support.middle]]
    for joint in [SPINE, PELVIS, *MIDDLES[:2]] if is_seat else [support.joint - 1] * (support.joint in ENDS[:2]):
        points = skin.posed(pose, skins[joint])[0]
        points = points[points[:, 2] > points[:, 2].min(initial=np.inf) + _SOLE * puppet.leg * (joint == PELVIS)]
        places = points[:: len(points) // _RIDERS + 1] + moves[:, None] * [1, 1, not (is_seat and joint in MIDDLES)]
        if len(points):
            shares += scenery.meets(places.reshape(-1, 3), STEP_CLEARANCE * puppet.leg).reshape(len(moves), -1).mean(1)
    return shares


def _foothold(puppet: Puppet, support: Support, footprint: Floats, move: Floats, scenery: Scenery) -> Foothold:
    """The nearest place to `move` where the whole footprint has one plane to rest on, and room above it."""
    leg, steps = puppet.leg, np.linspace(-1, 1, 21) * FOOTHOLD_REACH * (2 if support.joint == PELVIS else 1)
    shifts = np.stack([*np.meshgrid(steps, steps), np.zeros((len(steps),) * 2)], -1).reshape(-1, 3)
    places = footprint + move + leg * shifts[:, None]
    heights, arms = scenery.ground(places), footprint[:, :2] - footprint[0, :2]
    on_ground = np.column_stack([places[:, 0, :2], heights[:, 0] + 1e-4 * leg])
    normals = scenery.gaps(np.zeros(len(places), int), on_ground)[1]
    above = (heights - heights[:, :1] + (normals[:, :2] / normals[:, 2:].clip(0.3)) @ arms.T) / leg
    costs = np.linalg.norm(shifts, axis=1) + _IN_A_RISER * (above > _EDGE).mean(1)
    costs += _OVER_AN_EDGE * (above < -_EDGE).mean(1) + _IN_A_RISER * (normals[:, 2] < np.cos(_STEEPEST))
    # What is to be expected of a slope does not count against it.
    costs += _ANOTHER_LEVEL * np.maximum(np.abs(heights[:, 0] - places[:, 0, 2]) / leg - 0.3, 0.0) * bool(support.level)
    costs += 0.3 * np.abs(heights[:, 0] - places[:, 0, 2]) / leg
    moves = np.column_stack([places[:, 0, :2], heights[:, 0]]) - footprint[0]
    best = int(costs.argmin())
    if _in_the_way(puppet, support, moves[[best]], scenery).any():
        best = int((costs + _IN_THE_WAY * _in_the_way(puppet, support, moves, scenery)).argmin())
    on_plane = np.abs(above[best]) <= _EDGE
    plane = np.column_stack([arms, np.full(len(arms), leg)])[on_plane]
    *slopes, height = np.linalg.lstsq(plane, heights[best, on_plane] - heights[best, 0], rcond=1e-2)[0]
    axis = np.cross(UP, unit(np.append(np.negative(slopes), 1.0)))
    tilt = unit(axis) * min(np.arcsin(np.linalg.norm(axis)), _STEEPEST)
    return Foothold(support, np.append(places[best, 0, :2], heights[best, 0] + height * leg) - footprint[0], tilt)


def _body_moves(holds: Sequence[Foothold], count: int, fps: float) -> Floats:
    """(F, 3) the mean of its footholds' moves, smoothed; a seat's alone while it sits."""
    frames, sums = np.arange(count), np.zeros((count, 4))
    for hold in holds:
        sums[hold.support.frames] += np.append(hold.move, 1.0) * (1e3 if hold.support.joint == PELVIS else 1.0)
    if not (is_held := sums[:, 3] > 0).any():
        return np.zeros((count, 3))
    moves = interpolate(frames, frames[is_held], sums[is_held, :3] / sums[is_held, 3:])
    smooth: Floats = ndimage.gaussian_filter1d(moves, FOLLOWING_SECONDS * fps, axis=0, mode="nearest")
    return smooth


def _stepping(puppet: Puppet, holds: Sequence[Foothold], body: Floats, scenery: Scenery) -> Job[Floats]:
    """Each foot goes from one foothold to the next, tilted to them, and over whatever lies between."""
    proxy, leg, frames = puppet.proxy, puppet.leg, puppet.frames
    skins, tasks, needed = puppet.skins(proxy.skin), list[Task](), puppet.nobody()
    for joint, (limb, side) in list(zip(ENDS, LIMBS, strict=True))[: 4 if proxy.stance.four_legged else 2]:
        values = np.full((len(frames), 6), np.nan)
        for hold in (hold for hold in holds if hold.support.joint == joint):
            values[hold.support.frames] = np.append(hold.move, hold.tilt)
        if not (is_down := np.isfinite(values[:, 0])).any():
            continue
        values[:, :3] -= body
        moves, tilts = np.split(_eased(values, is_down), 2, axis=1)
        ankles, foot = leg * puppet.pivots[:, joint], proxy.below(f"{limb[2]}.{side}")
        turns = rigid_transforms(Rotation.from_rotvec(tilts).as_matrix(), ankles, ankles)
        puppet.transforms[:, foot] = turns[:, None] @ puppet.transforms[:, foot]
        points = proxy.skin.posed(puppet.transforms, skins[joint])[:, ::3] + moves[:, None]
        depths = (scenery.ground(points) - points[..., 2]).max(1) + STEP_CLEARANCE * leg
        swung = smoothstep(0.0, 0.1 * puppet.timeline.fps, ndimage.distance_transform_edt(~is_down))
        moves[:, 2] += swung * envelope(swung * depths.clip(0.0, 0.4 * leg), 0.08 * puppet.timeline.fps)
        weights = np.full((len(frames), 1), FOLLOWING_WEIGHT)
        tasks.append(Task(joint, puppet.pivots[:, joint], puppet.pivots[:, joint] + moves / leg, weights))
        needed[:, joint] = True
    yield from puppet.improve(tasks, [], needed, puppet.nobody())
    return puppet.posed


def _eased(values: Floats, is_known: Floats) -> Floats:
    """(F, D) with the frames in between filled in, starting and ending at rest."""
    frames = np.arange(len(values))
    known = frames[is_known]
    steps, shares = np.divmod(np.interp(frames, known, np.arange(len(known))), 1)
    return interpolate(steps + smoothstep(0.0, 1.0, shares), np.arange(len(known)), values[known])
