"""Untangle's entry points."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch

from ...core.arrays import Bools, Floats, Ints
from ...core.devices import on_device
from ...core.errors import SuppleError
from ...core.limits import check_untangle_size
from ...core.progress import Job, span
from ...rig.character import Character, Motion, ShapeKeys
from .body import Body, prepare_body
from .detector import Detector, Tangles
from .field import CollisionField
from .holds import find_holds
from .nearest import Nearest
from .poses import Poses
from .resolver import Resolver
from .scanning import Collisions, scan, summarise
from .settings import UntangleSettings
from .timeline import Timeline


@dataclass(frozen=True)
class UntangleResult:
    motion: Motion
    joints: Ints  # (J,) the bones that may have turned, parents first; the first is the root, which has not
    corrections: Floats  # (F, J, 4, 4) in the world: from where each joint's bone was to where it is
    before: Collisions
    after: Collisions
    used_field: bool
    notes: list[str]


def find_collisions(
    character: Character,
    motion: Motion,
    *,
    excluded: Bools | None = None,
    shape_keys: ShapeKeys | None = None,
    device: str = "auto",
) -> Job[Collisions]:
    """`excluded` is (V,): vertices that collide with nothing."""
    body, poses = yield from span(_prepare(character, motion, excluded, shape_keys), 0.0, 0.1)

    def find(on: torch.device) -> Job[Collisions]:
        detector = Detector(body, on, shape_keys.offsets if shape_keys else None)
        angles = np.zeros(poses.lowest.shape)
        return summarise(body, poses, (yield from scan(detector, poses, np.arange(len(poses)), angles)))

    return (yield from span(on_device(device, find, []), 0.1, 1.0))


def untangle_motion(
    character: Character,
    motion: Motion,
    settings: UntangleSettings | None = None,
    *,
    frames: slice = slice(None),
    locked: Collection[str] = (),
    excluded: Bools | None = None,
    shape_keys: ShapeKeys | None = None,
    field: bytes | None = None,
    device: str = "auto",
) -> Job[UntangleResult]:
    """Of a clip, or of a single pose. The world has Z up.

    Only `frames` are changed or looked at, and the `locked` bones keep their pose. `field` is `LearnedField.data`.
    """
    settings, notes = settings or UntangleSettings(), list[str]()
    if unknown := set(locked) - set(character.skeleton.names):
        raise SuppleError(f"{character.name!r} has no bone {min(unknown)!r} to lock: check its name")
    body, poses = yield from span(_prepare(character, motion, excluded, shape_keys), 0.0, 0.04)
    chosen = np.arange(len(poses))[frames]
    if not len(chosen):
        raise SuppleError(f"The frame range holds no frame of {motion.name!r}: widen it")
    timeline = (
        Timeline.of(poses.pivots, motion.fps) if len(chosen) == len(poses) else Timeline(len(poses), motion.fps, False)
    )
    is_free = [character.skeleton.names[bone] not in locked for bone in body.joints.bones]
    movable, offsets = timeline.mask(chosen)[:, None] & is_free, shape_keys.offsets if shape_keys else None

    def solve(on: torch.device) -> Job[UntangleResult]:
        network = _load_field(field, body, on, settings.method, notes)
        plain = Detector(body, on, offsets)
        detector = Detector(body, on, offsets, settings.clearance / 100) if settings.clearance else plain
        angles = no_angles = np.zeros(poses.lowest.shape)
        before = yield from span(scan(detector, poses, chosen, angles), 0.0, 0.12)
        after: Tangles | None = before
        if len(before):
            nearest = Nearest(poses, (yield from span(find_holds(plain, poses, motion.fps), 0.12, 0.15)), timeline)
            resolver = Resolver(detector, nearest, movable, timeline.mask(_without_ramps(chosen, timeline)))
            tangles = before.take(before.frames < timeline.count)
            if network and settings.method == "FIELD":
                angles, after = (yield from span(resolver.by_field(network, tangles), 0.15, 0.9)), None
            else:
                angles, after = yield from span(resolver.by_geometry(tangles, network), 0.15, 0.97)
            angles = settings.strength * angles[np.arange(len(poses)) % timeline.count]
        if detector is not plain:
            before = yield from span(scan(plain, poses, chosen, no_angles), 0.97, 0.98)
        if (
            after is None
            or (len(after) and timeline.count < len(poses))
            or detector is not plain
            or settings.strength < 1
        ):
            after = yield from span(scan(plain, poses, chosen, angles), 0.98, 1.0)
        return _result(body, motion, poses, angles, before, after, bool(network), notes)

    return (yield from span(on_device(device, solve, notes), 0.04, 1.0))


def _prepare(
    character: Character, motion: Motion, excluded: Bools | None, keys: ShapeKeys | None
) -> Job[tuple[Body, Poses]]:
    count, bones = motion.transforms.shape[:2]
    motion.check_moves(character.name, character.skeleton)
    check_untangle_size(repr(motion.name), count, bones)
    body = yield from prepare_body(character, excluded)
    return body, Poses(body, motion, keys.values if keys else None)


def _load_field(
    data: bytes | None, body: Body, device: torch.device, method: str, notes: list[str]
) -> CollisionField | None:
    """One that will not do is only a note, unless it is all that may be used."""
    if method == "FIELD" and data is None:
        raise SuppleError(f"{body.character.name!r} has no learned field: press Learn Character, or change the Method")
    try:
        return None if data is None or method == "GEOMETRY" else CollisionField.from_bytes(data, body, device)
    except SuppleError as error:
        if method == "FIELD":
            raise
        notes.append(str(error))
        return None


def _without_ramps(frames: Ints, timeline: Timeline) -> Ints:
    """Where a range begins or ends within the clip, the correction needs some frames to rise from nothing."""
    ramp = min(timeline.reach // 2, len(frames) // 4)
    return frames[ramp * (frames[0] > 0) : len(frames) - ramp * (frames[-1] < timeline.count - 1)]


def _result(
    body: Body,
    motion: Motion,
    poses: Poses,
    angles: Floats,
    before: Tangles,
    after: Tangles,
    used_field: bool,
    notes: list[str],
) -> UntangleResult:
    joints, to_world = body.joints, poses.to_world[:, None]
    corrections = to_world @ poses.bend(np.arange(len(poses)), angles).corrections @ np.linalg.inv(to_world)
    corrections[~((angles != 0) @ joints.lineage[:, joints.freedoms].T)] = np.eye(4)  # exactly, without rounding
    corrected = Motion(motion.name, corrections[:, joints.segments] @ motion.transforms, motion.fps)
    summaries = summarise(body, poses, before), summarise(body, poses, after)
    return UntangleResult(corrected, joints.bones, corrections, *summaries, used_field, notes)
