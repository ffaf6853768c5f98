"""What must stay as it is while limbs are freed: planted feet, the floor, and touches."""

from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from ...core.arrays import Floats, Ints, smoothstep, unit
from ...core.progress import Job, Progress
from ...geometry.surface import far_apart
from ...rig.rotations import transform_points
from .body import Body
from .detector import Detector
from .gaps import Gaps
from .poses import Poses

# Weights of a squared length, beside 1 for a squared radian of a shoulder.
_PLACE, _HEIGHT, _STILL = 3000.0, 40_000.0, 15_000.0  # the last is of a squared speed
_TOUCH, _REACH = 60.0, 140.0  # the latter times the cost of the elbow or knee
_TOUCHING = 0.012, 0.03  # from surely to surely not

Held: TypeAlias = tuple[Gaps, Floats, Floats]  # one gap on every frame, with its weights and stillness


@dataclass(frozen=True)
class Holds:
    """H gaps on every frame, frame by frame, that should stay at their targets."""

    gaps: Gaps  # F · H
    weights: Floats  # (F, H)
    stillness: Floats  # (F, H) weights of their change on the way to the next frame
    floors: Gaps  # that must not close


def find_holds(detector: Detector, poses: Poses, fps: float) -> Job[Holds]:
    body, count = detector.body, len(poses)
    sites = np.empty((count, len(body.sites), 3), np.float32)
    for start in range(0, count, detector.batch):
        yield Progress(start / count, "Finding what is planted")
        frames = slice(start, start + detector.batch)
        sites[frames] = detector.samples(poses.transforms[frames], poses.key_values[frames])[body.sites].swapaxes(0, 1)
    scales = np.cbrt(np.abs(np.linalg.det(poses.to_world)))
    to_world = poses.to_world / np.median(scales)
    heights = (sites @ to_world[:, 2, :3, None])[..., 0] + to_world[:, 2, 3:]
    heights -= ndimage.minimum_filter1d(heights.min(1), int(fps) | 1, mode="nearest")[:, None]
    axes = unit(to_world[:, :3, :3])  # the world's, in body space

    parts = [
        *_planted_ends(body, sites, heights, to_world, axes, fps),
        *_touches(body, sites, fps),
        *_reaches(body, poses, fps),
    ]
    floors = _floors(body, sites, heights, axes[:, 2])
    if not parts:
        return Holds(Gaps.none(body.joints), np.zeros((count, 0)), np.zeros((count, 0)), floors)
    gaps, weights, stillness = zip(*parts, strict=True)
    joined = Gaps.joined(list(gaps))
    return Holds(
        joined.take(np.argsort(joined.frames, kind="stable")), np.stack(weights, 1), np.stack(stillness, 1), floors
    )


def _rigid_gaps(body: Body, frames: Ints, segments: Ints, points: Floats, normals: Floats, targets: Floats) -> Gaps:
    """Of (n, 3) points on a first segment against the same places on a second."""
    segments = np.broadcast_to(segments, (len(frames), 2))
    shares = np.eye(len(body.joints.bones), dtype=np.float32)[segments]
    return Gaps(frames, segments, points[:, None].repeat(2, 1), shares, normals, targets)


def _planted_ends(body: Body, sites: Floats, heights: Floats, to_world: Floats, axes: Floats, fps: float) -> list[Held]:
    """Three corners of each foot or hand keep their height while it is low, and their place while it is also still."""
    ends = {end: own for end in body.joints.ends if len(own := np.flatnonzero(body.site_segments == end))}
    if not ends:
        return []
    frames, lows = np.arange(len(sites)), np.array([heights[:, own].min(1) for own in ends.values()])
    paths = [transform_points(to_world[:, None], sites[:, own]) for own in ends.values()]
    velocities = [np.diff(path, axis=0, append=path[-1:]) * fps for path in paths]
    # A walk on the spot has a moving floor.
    floor_velocity = np.median(np.array([each.mean(1) for each in velocities])[lows.argmin(0), frames], axis=0)
    floor_velocity *= np.linalg.norm(to_world[-1, :2, 3] - to_world[0, :2, 3]) < 0.1
    held = []
    for (end, own), low, velocity in zip(ends.items(), lows, velocities, strict=True):
        speed = np.minimum(*(np.linalg.norm(velocity - ground, axis=-1).min(1) for ground in (0.0, floor_velocity)))
        speed[-1] = speed[max(-2, -len(speed))]
        is_still, is_low = 1 - smoothstep(0.08, 0.25, speed), 1 - smoothstep(0.015, 0.04, low)
        # A still foot above the floor may be on a step; a still hand is probably just idle.
        is_planted = is_still * (1.0 if body.joints.kinds[end] == "foot" and len(sites) > 1 else is_low)
        staying = is_planted**2
        is_planted = np.maximum(is_planted, np.append(0.0, is_planted[:-1])) ** 2
        for corner in own[far_apart(body.folds.sites[own], 3)]:
            for axis in range(3):
                gaps = _rigid_gaps(body, frames, np.array([end, 0]), sites[:, corner], axes[:, axis], 0.0 * frames)
                weights = _HEIGHT * is_planted * (0.05 + 0.95 * is_low) if axis == 2 else _PLACE * is_planted
                held.append((gaps, weights, _STILL * fps**2 * staying * (0.01 + is_low)))
    return held


def _reaches(body: Body, poses: Poses, fps: float) -> list[Held]:
    """Wrists and ankles would rather stay, so that an elbow or knee gives way without swinging the whole limb."""
    frames, held = np.arange(len(poses)), []
    for hinge, axis in product(body.joints.hinges, np.eye(3)):
        normals = np.tile(axis, (len(poses), 1))
        weights = np.full(len(poses), _REACH * body.joints.costs[hinge.joint])
        gaps = _rigid_gaps(body, frames, np.array([hinge.end, 0]), poses.pivots[:, hinge.end], normals, 0.0 * frames)
        held.append((gaps, weights, weights * (0.15 * fps) ** 2))
    return held


def _touches(body: Body, sites: Floats, fps: float) -> list[Held]:
    """A hand stays with what it rests on, and with the other hand however briefly they meet."""
    frames, held, hands = np.arange(len(sites)), [], body.joints.of_kind("hand")
    after, before = np.minimum(frames + 1, frames[-1]), np.maximum(frames - 1, 0)
    for hand in hands:
        own, is_other_limb = (
            body.site_segments == hand,
            body.joints.limbs[body.site_segments] != body.joints.limbs[hand],
        )
        others = np.flatnonzero((body.folds.by_skin[own] == 0).all(0) & is_other_limb)
        if not own.any() or not len(others):
            continue
        apart = np.array([cdist(points[own], points[others]).min(0) for points in sites])
        nearest, distances, palms = others[apart.argmin(1)], apart.min(1), sites[:, own].mean(1)
        steps = palms[after] - palms[before] - sites[after, nearest] + sites[before, nearest]
        speeds, touched = (
            np.linalg.norm(steps, axis=1) * fps / np.maximum(after - before, 1),
            body.site_segments[nearest],
        )
        is_resting = np.maximum(1 - smoothstep(0.05, 0.15, speeds), np.isin(touched, hands))
        weights = _TOUCH * is_resting * (1 - smoothstep(*_TOUCHING, distances))
        segments = np.column_stack([np.full(len(sites), hand), touched])
        for axis in np.eye(3):
            gaps = _rigid_gaps(body, frames, segments, palms, np.tile(axis, (len(sites), 1)), 0.0 * frames)
            held.append((gaps, weights, 0.0 * weights))
    return held


def _floors(body: Body, sites: Floats, heights: Floats, ups: Floats) -> Gaps:
    """The lowest site of each third of a segment goes no further down than the floor, or than it is."""
    floors = [Gaps.none(body.joints)]
    for segment in np.unique(body.site_segments[body.site_segments > 0]):
        own = np.flatnonzero(body.site_segments == segment)
        points = body.folds.sites[own]
        thirds = np.linalg.norm(points[:, None] - points[far_apart(points, 3)], axis=-1).argmin(1)
        for some in (own[thirds == third] for third in np.unique(thirds)):
            frames = np.flatnonzero(heights[:, some].min(1) < 0.1)
            lowest = some[heights[np.ix_(frames, some)].argmin(1)]
            spare = np.maximum(heights[frames, lowest] - 0.002, 2e-4)
            floors.append(_rigid_gaps(body, frames, np.array([segment, 0]), sites[frames, lowest], ups[frames], -spare))
    return Gaps.joined(floors)
