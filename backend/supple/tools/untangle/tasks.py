"""What must stay as it is while limbs are freed: contacts, touches and the floor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...core.arrays import Bools, Floats, Ints, smoothstep, unit
from ...core.progress import Job, Progress
from ...geometry.nearest import nearest_points
from ...geometry.surface import far_apart
from ...humanoid.contacts import find_planted
from ...posing.limits import Separations
from ...posing.solver import PoseSolver
from ...posing.tasks import Task
from ...posing.timeline import Timeline
from ...rig.clip import Clip
from ...rig.rotations import transform_points
from .body_clip import BodyClip
from .detector import Detector
from .intrusions import Ground
from .model import CollisionModel
from .tuning import (
    FLOOR_STRENGTH,
    HEIGHT_WEIGHT,
    NEAR_GROUND,
    PLACE_WEIGHT,
    REACH_SECONDS,
    REACH_WEIGHT,
    SCHEDULE,
    STEADY,
    STEADY_REACH_SECONDS,
    STILL_WEIGHT,
    TOUCH_WEIGHT,
    TOUCHING,
)


def keeping_solver(
    detector: Detector, clip: Clip, poses: BodyClip, timeline: Timeline, ground: Ground
) -> Job[PoseSolver]:
    """With the tasks and limits that keep what the clip means. Those that free the limbs are still to be added."""
    body, count, world = detector.body, len(poses), poses.segments.world
    own = body.sites[body.site_segments != world]
    pieces, sites = body.sample_pieces[own], np.empty((count, len(own), 3), np.float32)
    follow = detector.following(body.sampling[own])
    for start in range(0, count, detector.batch):
        yield Progress(start / count, "Finding what is planted")
        frames = slice(start, start + detector.batch)
        sites[frames] = follow(poses.transforms[frames], poses.key_values[frames])
    to_world = poses.to_world / np.median(np.cbrt(np.abs(np.linalg.det(poses.to_world))))
    levels = (sites @ to_world[:, 2, :3, None])[..., 0] + to_world[:, 2, 3:]
    axes, is_held = unit(to_world[:, :3, :3]), body.is_held[pieces]  # the world's axes, in body space
    # Without a set, the body stands on whatever its lowest point has lately been on.
    floor = ndimage.minimum_filter1d(levels[:, ~is_held].min(1), int(clip.fps) | 1, mode="nearest")
    heights, ups = levels - floor[:, None], np.broadcast_to(axes[:, None, 2], sites.shape).astype(np.float32)
    known = np.flatnonzero(is_held | bool(ground.names))
    heights[:, known] = NEAR_GROUND
    for start in range(0, count, detector.batch) if len(known) else ():
        yield Progress(start / count, "Finding the ground")
        some = np.arange(start, min(start + detector.batch, count))
        (rows, columns), gaps, normals = ground.gaps(some, sites[np.ix_(some, known)], NEAR_GROUND)
        heights[some[rows], known[columns]], ups[some[rows], known[columns]] = gaps, normals

    segments = np.where(is_held, -1, body.piece_segments[pieces])  # of the sites on the body itself
    ends = {end: some for end in body.segments.ends if len(some := np.flatnonzero(segments == end))}
    lows = {end: heights[:, some].min(1) for end, some in ends.items()}
    paths = {end: transform_points(to_world[:, None], sites.take(some, 1)) for end, some in ends.items()}
    reach_frames = clip.fps * (STEADY_REACH_SECONDS if detector.presses else REACH_SECONDS)
    tasks = _touches(body, sites, segments, clip.fps) + _reaches(poses, sites, segments, reach_frames)
    contact_parts = body.segments.contact_parts if any(not contact.on for contact in clip.contacts) else {}
    for end, is_still in _still(body, clip, paths, lows, to_world).items():
        planted = clip.planted(*contact_parts.get(end, ())) if contact_parts else is_still
        # Three corners keep their height while it is low, and their place while it is also planted.
        is_low = 1 - smoothstep(0.015, 0.04, lows[end][:, None])
        held = ndimage.binary_dilation(planted)[:, None]
        weights = held * np.hstack([np.full((count, 2), PLACE_WEIGHT), HEIGHT_WEIGHT * (0.05 + 0.95 * is_low)])
        stillness = STILL_WEIGHT * clip.fps**2 * (planted | is_still)[:, None] * (0.01 + is_low)
        corners = sites[:, ends[end][far_apart(body.folds.sites[ends[end]], 3)]].swapaxes(0, 1)
        tasks += [Task(end, each, each, weights, stillness=stillness, anchors=world, axes=axes) for each in corners]
    tasks += _knees_and_seat(poses, clip, axes)
    limit = _floor(body, poses, sites, heights, ups).limit(poses.joints, FLOOR_STRENGTH)
    schedule = replace(SCHEDULE, steady=STEADY) if detector.presses else SCHEDULE
    return PoseSolver(poses.joints, timeline, schedule, tasks, [limit])


def _knees_and_seat(poses: BodyClip, clip: Clip, axes: Floats) -> Iterator[Task]:
    """They roll on what they rest on, so it is their joints that stay."""
    segments = poses.segments
    for contact, part in (("knee.L", "shin.L"), ("knee.R", "shin.R"), ("seat", "hips")):
        if part in segments.of_parts and (planted := clip.planted(contact)[:, None]).any():
            joint = segments.of_parts[part]
            places, weights = poses.joints.pivots[:, joint], planted * [PLACE_WEIGHT, PLACE_WEIGHT, HEIGHT_WEIGHT]
            stillness = STILL_WEIGHT * clip.fps**2 * planted
            yield Task(joint, places, places, weights, stillness=stillness, anchors=segments.world, axes=axes)


def _still(
    body: CollisionModel, clip: Clip, paths: dict[int, Floats], lows: dict[int, Floats], to_world: Floats
) -> dict[int, Bools]:
    """(F,) for each end, by its (F, N, 3) skin in the world and its (F,) height above the ground.

    What is still must not slide, even without a contact.
    """
    segments, grounds, count = body.segments, [np.zeros(3)], len(to_world)
    floors = {end: path[..., 2].min(1) - lows[end] for end, path in paths.items()}
    if paths and np.linalg.norm(to_world[-1, :2, 3] - to_world[0, :2, 3]) < 0.1:  # on the spot, the floor moves
        lowest = np.argmin([path[..., 2].min(1) for path in paths.values()], axis=0)
        steps = np.array([np.diff(path.mean(1), axis=0, append=path[-1:].mean(1)) for path in paths.values()])
        grounds.append(np.arange(count)[:, None, None] * np.median(steps[lowest, range(count)], 0) * [1, 1, 0])
    return {
        end: np.any(
            [
                find_planted(path - each, floors[end], 1.0, clip.fps, is_foot=segments.kinds[end] != "hand")
                for each in grounds
            ],
            0,
        )
        for end, path in paths.items()
    }


def _reaches(poses: BodyClip, sites: Floats, segments: Ints, frames: float) -> list[Task]:
    """Wrists and ankles would rather stay, so that an elbow or knee gives way without swinging the whole limb.

    The fingertips are steadied too, for a jerk of the wrist shows most there. A move that takes so many
    `frames` costs twice.
    """
    tasks = []
    for hinge in poses.segments.hinges:
        weights = np.full((len(poses), 1), REACH_WEIGHT * poses.segments.costs[hinge.joint])
        places, stillness = poses.joints.pivots[:, hinge.end], weights * frames**2
        is_hand = poses.segments.kinds[hinge.end] == "hand"
        anchor = 0 if is_hand else poses.segments.world  # arms go along with the root
        tasks.append(Task(hinge.end, places, places, weights, stillness=stillness, anchors=anchor))
        if is_hand and len(own := np.flatnonzero(segments == hinge.end)):
            tips = sites[:, own[np.linalg.norm(sites[0, own] - places[0], axis=1).argmax()]]
            tasks.append(Task(hinge.end, tips, tips, 0 * weights, stillness=stillness))
    return tasks


def _touches(body: CollisionModel, sites: Floats, segments: Ints, fps: float) -> list[Task]:
    """A hand stays with what it rests on, and with the other hand however briefly they meet."""
    frames, tasks, hands, limbs = np.arange(len(sites)), [], body.segments.of_kind("hand"), body.segments.limbs
    after, before = np.minimum(frames + 1, frames[-1]), np.maximum(frames - 1, 0)
    for hand in hands:
        own = np.flatnonzero(segments == hand)
        is_apart = (body.folds.by_skin[own, : len(segments)] == 0).all(0)
        others = np.flatnonzero(is_apart & (segments >= 0) & (limbs[segments] != limbs[hand]))
        if not len(own) or not len(others):
            continue
        apart, nearest = nearest_points(hand_sites := sites.take(own, 1), sites.take(others, 1))
        nearest, distances, palms = others[nearest[frames, apart.argmin(1)]], apart.min(1), hand_sites.mean(1)
        steps = palms[after] - palms[before] - sites[after, nearest] + sites[before, nearest]
        speeds, touched = (
            np.linalg.norm(steps, axis=1) * fps / np.maximum(after - before, 1),
            segments[nearest],
        )
        is_resting = np.maximum(1 - smoothstep(0.05, 0.15, speeds), np.isin(touched, hands))
        weights = TOUCH_WEIGHT * is_resting * (1 - smoothstep(*TOUCHING, distances))
        tasks.append(Task(hand, palms, palms, weights[:, None], anchors=touched))
    return tasks


def _floor(body: CollisionModel, poses: BodyClip, sites: Floats, heights: Floats, ups: Floats) -> Separations:
    """The lowest site of each third of a piece goes no further down than the ground, or than it is."""
    parts, pieces = [Separations.none(poses.joints)], body.site_pieces[: sites.shape[1]]
    for piece in np.unique(pieces):
        own, segment = np.flatnonzero(pieces == piece), body.pieces[piece].segment
        points = body.folds.sites[own]
        thirds = np.linalg.norm(points[:, None] - points[far_apart(points, 3)], axis=-1).argmin(1)
        for some in (own[thirds == third] for third in np.unique(thirds)):
            frames = np.flatnonzero(heights[:, some].min(1) < NEAR_GROUND)
            at = frames, some[heights[np.ix_(frames, some)].argmin(1)]
            spare = np.maximum(heights[at] - 0.002, 2e-4)
            parts.append(Separations.from_plane(poses.joints, segment, frames, sites[at], ups[at], -spare))
    planes = Separations.joined(parts)
    segments = np.column_stack([planes.segments[:, 0], np.full(len(planes), body.segments.world)])
    return replace(planes, segments=segments, shares=np.eye(len(body.segments), dtype=np.float32)[segments])
