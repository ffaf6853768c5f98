"""Which way each penetration opens, and the separations that must open for it to be gone."""

import numpy as np

from ...core.arrays import Bools, Floats, Ints, ranks, runs
from ...posing.limits import Separations
from .body_clip import BodyClip
from .detector import DIRECTIONS, Detector, Penetrations, shortest_slides
from .segments import Segments
from .tuning import AGAINST_SIDE_COST, ALLOWANCE_USED, DEEPLY_CAUGHT, GIVE_USED, SIDE_CHANGE_COST

_APART = 1 - DIRECTIONS @ DIRECTIONS.T
_OF_EACH = 3  # separations that a penetration gets from its depth map, and from its crossings


def awkwardness(clip: BodyClip, penetrations: Penetrations, twists: Floats, movable: Bools) -> Floats:
    """(G, directions) from 1 up: how much harder than the easiest a direction is for the (G, J) movable joints."""
    usable = (clip.segments.between[*penetrations.segments.T] & movable)[:, clip.joints.freedoms] / np.sqrt(
        clip.joints.costs
    )
    speeds = (np.cross(twists[..., :3], penetrations.centres[:, None]) + twists[..., 3:]) * usable[..., None]
    ease = ((DIRECTIONS @ (speeds.swapaxes(1, 2) @ speeds)) * DIRECTIONS).sum(-1)
    factors: Floats = (ease / (ease.max(1, keepdims=True) + 1e-30) + 0.05) ** -0.5
    return factors


def choose_directions(joints: Segments, penetrations: Penetrations, efforts: Floats, fps: float) -> tuple[Floats, Ints]:
    """(G, 3) directions, and the side that each one's limb takes, as one of DIRECTIONS.

    Over a run of frames a limb takes the sides of least effort that it need not cross the body to get between.
    """
    first, second = joints.limbs[penetrations.segments].T
    is_peer = joints.costs[second] < 2 * joints.costs[first]  # two arms, or two legs
    tracks = first * len(joints) + np.where(penetrations.segments[:, 1] == joints.world, joints.world, second * is_peer)
    sides, stakes = np.zeros(len(penetrations), int), np.zeros(len(penetrations))
    for track in np.unique(tracks):
        members = np.flatnonzero(tracks == track)
        frames = penetrations.frames[members] - penetrations.frames[members].min()
        costs = np.zeros((frames.max() + 1, len(DIRECTIONS)), np.float32)
        np.maximum.at(costs, frames, efforts[members])
        path = np.zeros(len(costs), int)
        for run in runs(np.convolve(np.bincount(frames), np.ones(5))[2:-2] > 0):
            path[run] = _cheapest_path(costs[run], SIDE_CHANGE_COST * fps * _APART**2)
        sides[members], stakes[members] = path[frames], costs[frames, path[frames]]
    # While a limb is only lightly caught, each of its penetrations may open its own way.
    against = AGAINST_SIDE_COST * np.maximum(stakes / DEEPLY_CAUGHT, 0.5) ** 2
    return shortest_slides(penetrations.slides + against[:, None] * _APART[sides] ** 2), sides


def _cheapest_path(costs: Floats, transitions: Floats) -> Ints:
    """Viterbi's, through (F, K) states."""
    totals, origins = costs[0], []
    for row in costs[1:]:
        options = transitions + totals
        origins.append(options.argmin(1))
        totals = row + options[np.arange(len(row)), origins[-1]]
    path = [totals.argmin()]
    for origin in origins[::-1]:
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def opening_separations(
    detector: Detector,
    penetrations: Penetrations,
    directions: Floats,
    margins: Floats,
    samples: Floats,
    corrections: Floats,
    columns: Ints,
) -> Separations:
    """`columns` says where each penetration's frame is in the (S, f, 3) samples and the (f, J, 4, 4) corrections."""
    body, overlaps = detector.body, detector.overlaps(samples, columns, penetrations, directions)
    needs = overlaps.depths - np.maximum(ALLOWANCE_USED * overlaps.allowed, GIVE_USED * overlaps.give)
    places = samples[overlaps.samples[:, 0], columns[overlaps.owners]]
    deep = spread_choice(overlaps.owners, needs, places, needs > 0)
    pairs = overlaps.samples[deep]
    deep_shares = (body.sampling[pairs.ravel()] @ body.shares).reshape(-1, 2, len(body.segments))

    steps = np.minimum(0.6 * penetrations.crossings.separations(directions[penetrations.owners]), 0.004)
    strict = spread_choice(penetrations.owners, steps, penetrations.crossings.points, penetrations.is_strict)
    crossings = penetrations.crossings.take(strict)
    shares = np.einsum("ctk,ctkj->ctj", crossings.barycentric, body.shares[body.triangles[crossings.triangles]])

    owners = np.concatenate([overlaps.owners[deep], penetrations.owners[strict]])
    points = np.concatenate(
        [samples[pairs, columns[overlaps.owners[deep], None]], crossings.points[:, None].repeat(2, 1)]
    )
    now = ((points[:, 0] - points[:, 1]) * directions[owners]).sum(1)
    targets = now + np.concatenate([needs[deep], steps[strict]]) + margins[owners]
    shares = np.concatenate([deep_shares, shares])
    frames, segments = penetrations.frames[owners], penetrations.segments[owners]
    return Separations.between(
        frames, segments, points, shares, directions[owners], targets, corrections[columns[owners]]
    )


def spread_choice(owners: Ints, needs: Floats, places: Floats, usable: Floats) -> Ints:
    """For each penetration the neediest entry, then others that are needy and far from those already chosen."""
    candidates, chosen = np.flatnonzero(usable), []
    apart = np.full(len(candidates), 1.0)
    for _ in range(_OF_EACH):
        best = candidates[ranks(owners[candidates], needs[candidates] * apart) == 0]
        chosen.append(best)
        latest = np.zeros(owners.max(initial=0) + 1, int)
        latest[owners[best]] = best
        apart = np.minimum(apart, np.linalg.norm(places[candidates] - places[latest[owners[candidates]]], axis=1))
        candidates, apart = candidates[apart > 0.015], apart[apart > 0.015]
    return np.concatenate(chosen)
