"""Telling when a part of the body is planted. Heights are in body heights, and speeds in those a second."""

import numpy as np
from scipy import ndimage

from ..core.arrays import Bools, Floats, runs

SLOW = 0.11  # a rolling foot's slowest point is slower, even in capture
ON_THE_FLOOR = 0.045  # what a skeleton's guessed sole can be off by
_STILL = 0.04  # a foot above the floor must be this still to be on a stair
_LEAPING = 0.5  # upwards: a foot this fast has left the floor, or has yet to land, however low it is
_TREMBLE = 0.025  # a part that comes down this near to where it lifted a moment ago has not left
_SHORTEST_HOLD = 0.25  # seconds, for anything but a foot on the floor
_FLUTTER = 0.04  # the height of a toe that is on the floor, at the worst of its noise
_DOWN = 0.012  # above its lowest: a paw that is keyed by hand does not keep one level
_TOUCHING = 0.006  # above the floor
_LONGEST_SKATE = 0.2  # in one step, that a leg can make up for by reaching
_BRIEF = 0.12  # seconds: a galloping paw is down no longer


def slowest_speeds(points: Floats, height: float, fps: float) -> Floats:
    """(F,) horizontal speed of the slowest of (F, N, 3) points, on the slower side of each frame."""
    steps = np.linalg.norm(np.diff(points[..., :2], axis=0), axis=-1).min(1) * fps / height
    steps = np.pad(steps, 1, constant_values=np.inf if len(steps) else 0.0)
    return np.minimum(steps[:-1], steps[1:])


def find_planted(
    points: Floats,
    floor: Floats | float,
    height: float,
    fps: float,
    *,
    is_foot: bool,
    sole: Floats | None = None,
    judged: Bools | bool = False,
) -> Bools:
    """(F,) from the (F, N, 3) points with which a part would touch, with Z up.

    `sole` is the (F,) lowest Z of the whole foot, if the part is its heel or toe. `judged` frames count in any case.
    """
    speed, lowest = slowest_speeds(points, height, fps), points[..., 2].min(1)
    clearance, shortest = (lowest - floor) / height, max(2, round(_SHORTEST_HOLD * fps))
    planted = (speed < SLOW * (1 if is_foot else 1.5)) & (clearance < ON_THE_FLOOR)
    if len(points) == 1:
        return planted
    if is_foot:
        rises = np.pad(np.diff(lowest), 1) * fps / height
        planted &= np.maximum(rises[:-1], -rises[1:]) < _LEAPING
        is_up = (lowest if sole is None else sole) - floor >= ON_THE_FLOOR * height
        on_a_stair = (speed < _STILL) & (np.abs(np.gradient(lowest)) * fps < _STILL * height) & is_up
        planted |= ndimage.binary_opening(on_a_stair, np.ones(shortest)) | judged
    else:
        planted = ndimage.binary_opening(planted, np.ones(max(2, shortest // 3)))
    for gap in runs(~planted):
        if gap.start and gap.stop < len(planted) and gap.stop - gap.start <= shortest:
            places = points[gap.start - 1 : gap.stop + 1]
            planted[gap] = np.linalg.norm(places - places[0], axis=-1).max(0).min() < _TREMBLE * height
    return planted


def whole_steps(planted: Bools, is_aloft: Bools, points: Floats, fps: float) -> Bools:
    """(F,) a foot's planted frames, completed by all its (F, N, 3) points, with the floor at 0.

    A step lasts while any of the foot is slow, for a captured toe can flutter under a steady ankle. And while the body
    `is_aloft`, with nothing else planted, a foot need not be quite still to be on raised ground.
    """
    if len(points) < 2:
        return planted
    is_slow, lowest = slowest_speeds(points, 1.0, fps) < SLOW, points[..., 2].min(1)
    rises = np.abs(np.gradient(points[..., 2], axis=0)).min(1) * fps
    is_low = is_slow & (lowest < _FLUTTER) & (rises < _LEAPING)
    resting = ndimage.binary_opening(is_slow & (rises < SLOW), np.ones(max(2, round(_SHORTEST_HOLD * fps))))
    steps: Bools = ndimage.binary_propagation(planted, mask=planted | is_low)
    steps |= ndimage.binary_propagation(resting & is_aloft, mask=resting)
    return steps


def footfalls(planted: Bools, points: Floats, hips: Floats, fps: float) -> Bools:
    """(F,) a paw's planted frames, corrected by its (F, N, 3) points and the (F, 3) hips, with the floor at 0.

    Speed alone misleads: a paw comes down at the speed of the ground, skates where it is keyed by hand, and in a gallop
    is down for a frame or two.
    """
    planted, clearance = planted.copy(), points[..., 2].min(1)
    for run in runs(planted):  # less where it is still landing, or has left
        near = np.flatnonzero(clearance[run] < max(clearance[run].min(), 0.0) + _DOWN) + run.start
        planted[run.start : near[0]] = planted[near[-1] + 1 : run.stop] = False
    planted = _with_skates(planted, points, hips)
    for gap in runs(~planted):
        is_brief = gap.start and gap.stop < len(planted) and gap.stop - gap.start <= _BRIEF * fps
        planted[gap] = is_brief and (clearance[gap] < _DOWN).all()
    # It may strike the ground between two frames, and be seen only on its way down and up.
    slopes = np.diff(clearance)
    is_lowest = (slopes[:-1] < 0) & (slopes[1:] >= 0)
    deepest = clearance[1:-1] - np.maximum(-slopes[:-1], slopes[1:]) / 2
    strikes = np.pad(is_lowest & (deepest < _DOWN), 1)[: len(planted)]
    for dip in runs(clearance < ON_THE_FLOOR):
        if dip.stop - dip.start <= 2 * _BRIEF * fps and not planted[dip].any():
            planted[dip] = strikes[dip]
    return planted


def _with_skates(planted: Bools, points: Floats, hips: Floats) -> Bools:
    """A step lasts while the paw is on the floor, unless it overtakes the body: then it is dragged to the next."""
    heights, frames = points[..., 2], np.arange(len(points) - 1)
    slips = np.diff(points[..., :2], axis=0)[frames, np.maximum(heights[1:], heights[:-1]).argmin(1)]
    travel, path = np.diff(hips[:, :2], axis=0), np.vstack([np.zeros(2), slips.cumsum(0)])
    stays, is_touching = ((slips - travel) * travel).sum(1) < 0, heights.min(1) < _TOUCHING
    stays &= np.linalg.norm(travel, axis=1) > 0.25 * np.linalg.norm(slips, axis=1)  # a body that stands may scrape
    grown = planted.copy()
    for run in runs(planted):
        first, last = run.start, run.stop - 1
        while True:
            longer = [(first - 1, last)] * bool(first and stays[first - 1] and is_touching[first - 1])
            longer += [(first, last + 1)] * bool(last < len(stays) and stays[last] and is_touching[last + 1])
            skates = [np.linalg.norm(np.ptp(path[start : end + 1], axis=0)) for start, end in longer]
            if min(skates, default=np.inf) > _LONGEST_SKATE:
                break
            first, last = longer[int(np.argmin(skates))]
        grown[first : last + 1] = True
    return grown
