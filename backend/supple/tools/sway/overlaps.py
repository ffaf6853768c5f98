"""How deep swaying skin has got into the body, and what of that shows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ...core.arrays import Floats, Ints, Table, dot, unit
from ...core.progress import Job, Progress
from ...rig.clip import Clip
from .colliders import Colliders, nearest_spheres, skinning_matrix
from .preparing import SwayRig
from .probes import Probes
from .tuning import PROBE_SPACING

_NOTICED = 0.01  # m: skin that is deeper in the body counts as colliding
_HAND = 5e-4  # m³ of spheres, about a hand: a thumb or a fingertip is not missed in a fold
_OFTEN = 0.05  # share of the frames from which something is worth a note
_BLOCK = 100  # frames that are measured at once


@dataclass(frozen=True, eq=False)
class Overlaps(Table):
    """A row for each frame. Cloth gives way to a leg before a hand, which hides what it sinks into until it is lost."""

    depths: Floats  # (F,) metres
    showing: Ints  # (F,) the bone whose skin comes furthest through, or -1
    lost: Ints  # (F,) the bone that belongs in front of cloth and has most of itself behind it, or -1

    def figures(self) -> dict[str, float]:
        return {"deepest_cm": 100 * float(self.depths.max()), "colliding_share": float((self.depths > _NOTICED).mean())}

    def notes(self, names: tuple[str, ...], *, only_springs: bool) -> list[str]:
        def note(fault: str, bones: Ints, remedy: str) -> list[str]:
            if (share := (bones >= 0).mean()) <= _OFTEN:
                return []
            name = names[np.bincount(bones[bones >= 0]).argmax()]
            return [f"{fault} on {share:.0%} of the frames, mostly at {name!r}: {remedy}"]

        remedy = "it may be pinched between two limbs, or need more bones"
        if only_springs:
            remedy = "a file's own springs keep only their tips out. Untick File's Spring to let all of it collide"
        return [
            *note("Swaying skin is in the body", self.showing, remedy),
            *note("A limb is lost in cloth", self.lost, "run Untangle, and raise its Clearance if that is not enough"),
        ]


def find_overlaps(rig: SwayRig, clip: Clip) -> Job[Overlaps | None]:
    """Of the probes in the body's spheres, beyond where they are at rest. Those at a root are attached."""
    if not any((each.firmness == 1).any() for each in rig.probes):
        return None
    probes, colliders = Probes.joined([each.take(each.firmness == 1) for each in rig.probes]), rig.colliders
    skinnings = (
        skinning_matrix(probes.points, probes.weights),
        skinning_matrix(probes.normals, probes.weights, are_vectors=True),
        skinning_matrix(colliders.spheres.centres, colliders.spheres.weights),
    )
    blocks = []
    for first in range(0, len(clip.transforms), _BLOCK):
        yield Progress(first / len(clip.transforms), "Measuring")
        poses = clip.transforms[first : first + _BLOCK]
        blocks.append(_overlaps(probes, colliders, *(_skinned(each, poses) / colliders.metre for each in skinnings)))
    return Overlaps.joined(blocks)


def _overlaps(probes: Probes, colliders: Colliders, places: Floats, normals: Floats, centres: Floats) -> Overlaps:
    """For (F, P, 3) places and normals of the probes, and (F, S, 3) centres of the spheres."""
    frames, bones = np.arange(len(places))[:, None], colliders.spheres.weights.argmax(axis=1)
    nearest = np.array(list(map(colliders.nearest, places, centres)))
    arms = places - centres[frames, nearest]
    depths = colliders.radii[nearest] + probes.margins.clip(max=0.0) - np.sqrt(dot(arms, arms))
    showing = _worst((depths - _NOTICED) * ~probes.is_outside[np.arange(len(probes)), nearest], bones[nearest])

    limbs = np.flatnonzero(probes.is_outside.any(0))
    over = np.array(list(map(partial(nearest_spheres, radii=np.zeros(len(probes))), centres[:, limbs], places)))
    arms = places[frames, over] - centres[:, limbs]
    behind = dot(arms, unit(normals[frames, over]))
    is_covered = probes.is_outside[over, limbs] & (dot(arms, arms) - behind**2 < PROBE_SPACING**2)
    volumes = 4 / 3 * np.pi * colliders.radii[limbs] ** 3 * (is_covered & (behind > colliders.radii[limbs]))
    lost = _worst(volumes * (volumes.sum(1, keepdims=True) > _HAND), np.broadcast_to(bones[limbs], over.shape))
    return Overlaps(depths.max(1, initial=0.0), showing, lost)


def _worst(excesses: Floats, bones: Ints) -> Ints:
    """(F,) of (F, n) bones the one with the largest excess, or -1 where none is above zero."""
    columns = np.pad(excesses, [(0, 0), (1, 0)]).argmax(1)
    worst: Ints = np.pad(bones, [(0, 0), (1, 0)], constant_values=-1)[np.arange(len(bones)), columns]
    return worst


def _skinned(skinning: sparse.csr_array, poses: Floats) -> Floats:
    """(F, P, 3) for (F, B, 4, 4) poses."""
    points: Floats = skinning @ poses[:, :, :3].transpose(1, 3, 0, 2).reshape(skinning.shape[1], -1)
    return points.reshape(len(points), len(poses), 3).swapaxes(0, 1)
