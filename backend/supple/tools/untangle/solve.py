"""Untangle's entry points."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...core.arrays import Bools, Floats, Ints
from ...core.devices import on_device
from ...core.errors import SuppleError
from ...core.limits import check_untangle_size
from ...core.progress import Job, span
from ...posing.timeline import Timeline
from ...rig.character import Character
from ...rig.clip import Clip, ShapeKeys, find_period
from .body_clip import BodyClip
from .detector import Detector, Penetrations
from .field import CollisionField
from .model import CollisionModel, prepare_collisions
from .resolver import Resolver
from .scanning import Collisions, scan, summarise
from .settings import UntangleSettings
from .tasks import keeping_solver


@dataclass(frozen=True)
class UntangleResult:
    motion: Clip
    joints: Ints  # (J,) the bones that may have turned, parents first; the first is the root, which has not
    corrections: Floats  # (F, J, 4, 4) in the world: from where each joint's bone was to where it is
    before: Collisions
    after: Collisions
    used_field: bool
    notes: list[str]


def find_collisions(
    character: Character,
    motion: Clip,
    *,
    excluded: Bools | None = None,
    shape_keys: ShapeKeys | None = None,
    device: str = "auto",
) -> Job[Collisions]:
    """`excluded` is (V,): vertices that collide with nothing."""
    body, poses = yield from span(_prepare(character, motion, excluded, shape_keys), 0.0, 0.1)

    def find(on: torch.device) -> Job[Collisions]:
        detector = Detector(body, on, shape_keys.offsets if shape_keys else None)
        angles = np.zeros(poses.joints.lowest.shape)
        return summarise(body, poses, (yield from scan(detector, poses, np.arange(len(poses)), angles)))

    return (yield from span(on_device(device, find, []), 0.1, 1.0))


def untangle_motion(
    character: Character,
    motion: Clip,
    settings: UntangleSettings | None = None,
    *,
    frames: slice = slice(None),
    locked: Collection[str] = (),
    excluded: Bools | None = None,
    shape_keys: ShapeKeys | None = None,
    field: bytes | None = None,
    device: str = "auto",
) -> Job[UntangleResult]:
    """Of a clip, or of a single pose. The world has Z up, and the clip's contacts are kept.

    Only `frames` are changed or looked at, and the `locked` bones keep their pose. `field` is `LearnedField.data`.
    """
    settings, notes = settings or UntangleSettings(), list[str]()
    if unknown := set(locked) - set(character.skeleton.names):
        raise SuppleError(f"{character.name!r} has no bone {min(unknown)!r} to lock: check its name")
    body, poses = yield from span(_prepare(character, motion, excluded, shape_keys), 0.0, 0.04)
    chosen = np.arange(len(poses))[frames]
    if not len(chosen):
        raise SuppleError(f"The frame range holds no frame of {motion.name!r}: widen it")
    period = find_period(poses.rotations, poses.joints.pivots, is_loop=motion.is_loop) * (len(chosen) == len(poses))
    timeline = Timeline(period or len(poses), motion.fps, bool(period))
    is_free = [character.skeleton.names[bone] not in locked for bone in body.segments.bones]
    movable, offsets = timeline.mask(chosen)[:, None] & is_free, shape_keys.offsets if shape_keys else None

    def solve(on: torch.device) -> Job[UntangleResult]:
        network = _load_field(field, body, on, settings.method, notes)
        plain = Detector(body, on, offsets)
        detector = Detector(body, on, offsets, settings.clearance / 100) if settings.clearance else plain
        angles = no_angles = np.zeros(poses.joints.lowest.shape)
        before = yield from span(scan(detector, poses, chosen, angles), 0.0, 0.12)
        after: Penetrations | None = before
        if len(before):
            solver = yield from span(keeping_solver(plain, motion, poses, timeline), 0.12, 0.15)
            resolver = Resolver(detector, poses, solver, movable, timeline.mask(_without_ramps(chosen, timeline)))
            penetrations = before.take(before.frames < timeline.count)
            if network and settings.method == "FIELD":
                angles, after = (yield from span(resolver.by_field(network, penetrations), 0.15, 0.9)), None
            else:
                angles, after = yield from span(resolver.by_geometry(penetrations, network), 0.15, 0.97)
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
    character: Character, motion: Clip, excluded: Bools | None, keys: ShapeKeys | None
) -> Job[tuple[CollisionModel, BodyClip]]:
    count, bones = motion.transforms.shape[:2]
    motion.check_moves(character.name, character.skeleton)
    check_untangle_size(repr(motion.name), count, bones)
    body = yield from prepare_collisions(character, excluded)
    return body, BodyClip(body, motion, keys.values if keys else None)


def _load_field(
    data: bytes | None, body: CollisionModel, device: torch.device, method: str, notes: list[str]
) -> CollisionField | None:
    """One that will not do is only a note, unless it is all that may be used."""
    if method == "FIELD" and data is None:
        raise SuppleError(f"{body.character.name!r} has no learned field: learn one, or choose another method")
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
    body: CollisionModel,
    motion: Clip,
    poses: BodyClip,
    angles: Floats,
    before: Penetrations,
    after: Penetrations,
    used_field: bool,
    notes: list[str],
) -> UntangleResult:
    joints, to_world = body.segments, poses.to_world[:, None]
    corrections = to_world @ poses.joints.corrections(np.arange(len(poses)), angles) @ np.linalg.inv(to_world)
    corrections[~((angles != 0) @ (poses.joints.carries.T > 0))] = np.eye(4)  # exactly, without rounding
    corrected = replace(motion, transforms=corrections[:, joints.of_bones] @ motion.transforms)
    summaries = summarise(body, poses, before), summarise(body, poses, after)
    return UntangleResult(corrected, joints.bones, corrections, *summaries, used_field, notes)
