"""What must stay as it is while limbs are freed: contacts, touches and the floor."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from ...core.arrays import Bools, Floats, smoothstep, unit
from ...core.progress import Job, Progress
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
from .model import CollisionModel
from .tuning import (
    FLOOR_STRENGTH,
    HEIGHT_WEIGHT,
    PLACE_WEIGHT,
    REACH_SECONDS,
    REACH_WEIGHT,
    SCHEDULE,
    STILL_WEIGHT,
    TOUCH_WEIGHT,
    TOUCHING,
)


def keeping_solver(detector: Detector, clip: Clip, poses: BodyClip, timeline: Timeline) -> Job[PoseSolver]:
    """With the tasks and limits that keep what the clip means. Those that free the limbs are still to be added."""
    body, count = detector.body, len(poses)
    sites = np.empty((count, len(body.sites), 3), np.float32)
    for start in range(0, count, detector.batch):
        yield Progress(start / count, "Finding what is planted")
        frames = slice(start, start + detector.batch)
        sites[frames] = detector.samples(poses.transforms[frames], poses.key_values[frames])[body.sites].swapaxes(0, 1)
    to_world = poses.to_world / np.median(np.cbrt(np.abs(np.linalg.det(poses.to_world))))
    heights = (sites @ to_world[:, 2, :3, None])[..., 0] + to_world[:, 2, 3:]
    floor = ndimage.minimum_filter1d(heights.min(1), int(clip.fps) | 1, mode="nearest")
    heights, axes = heights - floor[:, None], unit(to_world[:, :3, :3])  # the world's axes, in body space

    ends = {end: own for end in body.segments.ends if len(own := np.flatnonzero(body.site_segments == end))}
    paths = {end: transform_points(to_world[:, None], sites[:, own]) for end, own in ends.items()}
    tasks = _touches(body, sites, clip.fps) + _reaches(body, poses, sites, clip.fps)
    contact_parts = body.segments.contact_parts
    for end, is_still in _still(body, clip, paths, floor, to_world).items():
        planted = clip.planted(*contact_parts.get(end, ())) if clip.contacts and contact_parts else is_still
        # Three corners keep their height while it is low, and their place while it is also planted.
        own, is_low = ends[end], 1 - smoothstep(0.015, 0.04, heights[:, ends[end]].min(1, keepdims=True))
        held = ndimage.binary_dilation(planted)[:, None]
        weights = held * np.hstack([np.full((count, 2), PLACE_WEIGHT), HEIGHT_WEIGHT * (0.05 + 0.95 * is_low)])
        stillness = STILL_WEIGHT * clip.fps**2 * (planted | is_still)[:, None] * (0.01 + is_low)
        corners = sites[:, own[far_apart(body.folds.sites[own], 3)]].swapaxes(0, 1)
        tasks += [Task(end, corner, corner, weights, stillness=stillness, axes=axes) for corner in corners]
    limit = _floor(body, poses, sites, heights, axes[:, 2]).limit(poses.joints, FLOOR_STRENGTH)
    return PoseSolver(poses.joints, timeline, SCHEDULE, tasks, [limit])


def _still(
    body: CollisionModel, clip: Clip, paths: dict[int, Floats], floor: Floats, to_world: Floats
) -> dict[int, Bools]:
    """(F,) for each end, by its (F, N, 3) skin in the world. What is still must not slide, even without a contact."""
    segments, grounds = body.segments, [np.zeros(3)]
    if paths and np.linalg.norm(to_world[-1, :2, 3] - to_world[0, :2, 3]) < 0.1:  # on the spot, the floor moves
        lowest = np.argmin([path[..., 2].min(1) for path in paths.values()], axis=0)
        steps = np.array([np.diff(path.mean(1), axis=0, append=path[-1:].mean(1)) for path in paths.values()])
        grounds.append(
            np.arange(len(floor))[:, None, None] * np.median(steps[lowest, range(len(floor))], 0) * [1, 1, 0]
        )
    return {
        end: np.any(
            [
                find_planted(path - each, floor, 1.0, clip.fps, is_foot=segments.kinds[end] != "hand")
                for each in grounds
            ],
            0,
        )
        for end, path in paths.items()
    }


def _reaches(body: CollisionModel, poses: BodyClip, sites: Floats, fps: float) -> list[Task]:
    """Wrists and ankles would rather stay, so that an elbow or knee gives way without swinging the whole limb.

    The fingertips are steadied too, for a jerk of the wrist shows most there.
    """
    tasks = []
    for hinge in poses.segments.hinges:
        weights = np.full((len(poses), 1), REACH_WEIGHT * poses.segments.costs[hinge.joint])
        places, stillness = poses.joints.pivots[:, hinge.end], weights * (REACH_SECONDS * fps) ** 2
        tasks.append(Task(hinge.end, places, places, weights, stillness=stillness))
        if body.segments.kinds[hinge.end] == "hand" and len(own := np.flatnonzero(body.site_segments == hinge.end)):
            tips = sites[:, own[np.linalg.norm(sites[0, own] - places[0], axis=1).argmax()]]
            tasks.append(Task(hinge.end, tips, tips, 0 * weights, stillness=stillness))
    return tasks


def _touches(body: CollisionModel, sites: Floats, fps: float) -> list[Task]:
    """A hand stays with what it rests on, and with the other hand however briefly they meet."""
    frames, tasks, hands, limbs = np.arange(len(sites)), [], body.segments.of_kind("hand"), body.segments.limbs
    after, before = np.minimum(frames + 1, frames[-1]), np.maximum(frames - 1, 0)
    for hand in hands:
        own = body.site_segments == hand
        others = np.flatnonzero((body.folds.by_skin[own] == 0).all(0) & (limbs[body.site_segments] != limbs[hand]))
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
        weights = TOUCH_WEIGHT * is_resting * (1 - smoothstep(*TOUCHING, distances))
        tasks.append(Task(hand, palms, palms, weights[:, None], anchors=touched))
    return tasks


def _floor(body: CollisionModel, poses: BodyClip, sites: Floats, heights: Floats, ups: Floats) -> Separations:
    """The lowest site of each third of a segment goes no further down than the floor, or than it is."""
    parts = [Separations.none(poses.joints)]
    for segment in np.unique(body.site_segments[body.site_segments > 0]):
        own = np.flatnonzero(body.site_segments == segment)
        points = body.folds.sites[own]
        thirds = np.linalg.norm(points[:, None] - points[far_apart(points, 3)], axis=-1).argmin(1)
        for some in (own[thirds == third] for third in np.unique(thirds)):
            frames = np.flatnonzero(heights[:, some].min(1) < 0.1)
            lowest = some[heights[np.ix_(frames, some)].argmin(1)]
            spare = np.maximum(heights[frames, lowest] - 0.002, 2e-4)
            parts.append(
                Separations.from_plane(poses.joints, segment, frames, sites[frames, lowest], ups[frames], -spare)
            )
    return Separations.joined(parts)
