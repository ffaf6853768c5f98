"""Which way each penetration opens, and the separations that must open for it to be gone."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints, dot, runs
from ...core.kernels import Kernel, in_parallel
from ...posing.limits import Separations
from .body_clip import BodyClip
from .detector import DIRECTIONS, Detector, Penetrations
from .segments import Segments
from .tuning import AGAINST_SIDE_COST, ALLOWANCE_USED, DEEPLY_CAUGHT, GIVE_USED, SIDE_CHANGE_COST

_APART = np.square(1 - DIRECTIONS @ DIRECTIONS.T)
_SQUARES = (DIRECTIONS.T[:, None] * DIRECTIONS.T).reshape(9, -1)  # so that quadratic forms are one product
_cheapest_path, _shortest_slides = Kernel(__file__, "cheapest_path"), Kernel(__file__, "shortest_slides")
_deep_openings, _strict_openings = Kernel(__file__, "deep_openings"), Kernel(__file__, "strict_openings")
_spread_choice = Kernel(__file__, "spread_choice")


class Views(NamedTuple):
    """Of G penetrations, for escape.cpp."""

    poses: Ints
    pieces: Ints
    centres: Floats
    directions: Floats
    radii: Floats


def awkwardness(clip: BodyClip, penetrations: Penetrations, twists: Floats, movable: Bools) -> Floats:
    """(G, directions) from 1 up: how much harder than the easiest a direction is for the (G, J) movable joints."""
    usable = (clip.segments.between[*penetrations.segments.T] & movable)[:, clip.joints.freedoms] / np.sqrt(
        clip.joints.costs
    )
    speeds = (np.cross(twists[..., :3], penetrations.centres[:, None]) + twists[..., 3:]) * usable[..., None]
    ease = (speeds.swapaxes(1, 2) @ speeds).reshape(-1, 9).astype(np.float32) @ _SQUARES
    factors: Floats = 1 / np.sqrt(ease / (ease.max(1, keepdims=True) + 1e-30) + 0.05)
    return factors


def _are_peers(joints: Segments, penetrations: Penetrations) -> Bools:
    """(G,) whether the second limb gives way about as readily as the first, as with two arms or two legs."""
    first, second = joints.costs[joints.limbs[penetrations.segments]].T
    is_peer: Bools = second < 2 * first
    return is_peer


def in_turn(joints: Segments, penetrations: Penetrations) -> Penetrations:
    """Those to open now. Two arms, or two legs, are parted once both are out of the body, which moves them far."""
    limbs = joints.limbs[penetrations.segments]
    is_mutual = _are_peers(joints, penetrations) & limbs.all(1) & (limbs[:, 0] != limbs[:, 1])
    on_frames = penetrations.frames[:, None] * len(joints) + limbs
    caught = on_frames[~is_mutual & (penetrations.depths > DEEPLY_CAUGHT), 0]
    return penetrations.take(~(is_mutual & np.isin(on_frames, caught).any(1)))


def choose_directions(joints: Segments, penetrations: Penetrations, efforts: Floats, fps: float) -> tuple[Floats, Ints]:
    """(G, 3) directions, and the side that each one's limb takes, as one of DIRECTIONS.

    Over a run of frames a limb takes the sides of least effort that it need not cross the body to get between.
    """
    first, second = joints.limbs[penetrations.segments].T
    is_peer = _are_peers(joints, penetrations)
    tracks = first * len(joints) + np.where(penetrations.segments[:, 1] == joints.world, joints.world, second * is_peer)
    sides, stakes = np.zeros(len(penetrations), int), np.zeros(len(penetrations))
    for track in np.unique(tracks):
        members = np.flatnonzero(tracks == track)
        members = members[np.argsort(penetrations.frames[members])]
        frames = penetrations.frames[members] - penetrations.frames[members].min()
        costs = np.zeros((frames.max() + 1, len(DIRECTIONS)), np.float32)
        caught, firsts = np.unique(frames, return_index=True)
        costs[caught] = np.maximum.reduceat(efforts[members], firsts)
        path = np.zeros(len(costs), int)
        for run in runs(np.convolve(np.bincount(frames), np.ones(5))[2:-2] > 0):
            path[run] = _cheapest_path(costs[run], SIDE_CHANGE_COST * fps * _APART)
        sides[members], stakes[members] = path[frames], costs[frames, path[frames]]
    # While a limb is only lightly caught, each of its penetrations may open its own way.
    against = AGAINST_SIDE_COST * np.maximum(stakes / DEEPLY_CAUGHT, 0.5) ** 2
    return _shortest_slides(penetrations.slides + against[:, None] * _APART[sides], DIRECTIONS), sides


def opening_separations(
    detector: Detector,
    poses: BodyClip,
    penetrations: Penetrations,
    directions: Floats,
    margins: Floats,
    angles: Floats,
) -> Separations:
    """Under the clip's (F, D) angles, which the penetrations were found with."""
    body, (frames, rows) = detector.body, np.unique(penetrations.frames, return_inverse=True)
    corrections = poses.joints.corrections(frames, angles[frames])
    posed = detector.poses(poses.corrected(frames, corrections), poses.key_values[frames])
    views = Views(rows, penetrations.pieces, penetrations.centres, directions, penetrations.radii)
    look = _deep_openings.given(detector.depth_maps, detector.skin, posed, views, ALLOWANCE_USED, GIVE_USED)
    by_pose = np.argsort(rows, kind="stable")
    deep = in_parallel(lambda some: look(by_pose[some]), len(rows))
    crossings, owners = penetrations.crossings.take(penetrations.is_strict), penetrations.owners[penetrations.is_strict]
    strict = _strict_openings(crossings, owners, directions, body.tree.tables.triangles)

    owners, needs, *sides = map(np.concatenate, zip(*deep, strict, strict=True))
    corners, barycentric, points = (each.reshape(-1, 2, 3) for each in sides)
    shares = (barycentric[:, :, None] @ body.shares[corners])[:, :, 0]
    normals = directions[owners].astype(float)
    targets = dot(points[:, 0] - points[:, 1], normals) + needs + margins[owners]
    frames, segments = penetrations.frames[owners], penetrations.segments[owners]
    return Separations.between(frames, segments, points, shares, normals, targets, corrections[rows[owners]])


def spread_choice(groups: Ints, needs: Floats, places: Floats) -> Ints:
    """In each group the neediest entry, then others that are needy and far from those already chosen."""
    order = np.argsort(groups, kind="stable")
    chosen: Ints = order[_spread_choice(groups[order], needs[order], places[order])]
    return chosen
