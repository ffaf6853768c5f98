"""Retarget's entry points."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from ...core.arrays import Floats, Ints, runs, smoothstep, unit
from ...core.devices import on_device
from ...core.limits import check_size
from ...core.progress import Job, Progress, span
from ...humanoid.parts import ARM, SIDES, pair
from ...humanoid.stance import Stance
from ...io.tracks.track import JointTrack
from ...learned.fitting.denoising import denoise_motion
from ...learned.fitting.fit import FittedBody, fit_body
from ...rig.character import Character
from ...rig.clip import Clip, Contact
from ...rig.rotations import transform_points
from .copying import copy_pose
from .footing import Footing, measure_footing
from .ground import Ground
from .holding import Goals, hold_contacts, hold_loop
from .mapping import BoneLink, Mapping, match_bones, resolve
from .performer import Performer
from .proxy import Proxy
from .root_motion import with_root_motion
from .settings import RetargetSettings
from .tuning import HANDS_MEETING


@dataclass(frozen=True)
class RetargetResult:
    bones: Ints  # (n,) of the target, parents first; its other bones follow their parents
    transforms: Floats  # (F, n, 4, 4): from rest to posed, in the world
    source_frames: Floats  # (F,) where each frame lies in the source's motion
    is_loop: bool
    contacts: list[Contact]
    footing: Footing
    notes: list[str]
    method: str = "DIRECT"  # or NEURAL: the one that was used


def retarget_motion(
    source: Character,
    motion: Clip,
    target: Character,
    settings: RetargetSettings | None = None,
    *,
    fps: float | None = None,
    links: list[BoneLink] | None = None,
    contacts: list[Contact] | None = None,
    device: str = "auto",
) -> Job[RetargetResult]:
    """Put the source's motion onto the target, at `fps`. `links` and `contacts` replace those that would be found."""
    settings, notes = settings or RetargetSettings(), list[str]()
    motion.check_moves(source.name, source.skeleton)
    bones = max(len(source.skeleton.names), len(target.skeleton.names))
    _check_size(motion.name, len(motion.transforms), motion.fps, fps, bones)
    yield Progress(0.0, "Matching the skeletons")
    mapping = resolve(links or match_bones(source, target, motion), source, target)

    def solve(on: torch.device) -> Job[RetargetResult]:
        body = FittedBody(source, motion, None, "DIRECT")
        if settings.solver == "NEURAL":
            mapping.check_two_legged(source)
            body = yield from span(denoise_motion(source, mapping.source, motion, on, notes), 0.0, 0.2)
        return (yield from _retarget(body, target, mapping, settings, fps, contacts, on, notes))

    return (yield from on_device(device, solve, notes))


def retarget_joints(
    track: JointTrack,
    target: Character,
    settings: RetargetSettings | None = None,
    *,
    fps: float | None = None,
    links: list[BoneLink] | None = None,
    contacts: list[Contact] | None = None,
    device: str = "auto",
) -> Job[RetargetResult]:
    """The same from the positions of joints. In `links`, the source's bones are named as the parts are."""
    settings, notes = settings or RetargetSettings(), list[str]()
    _check_size(track.name, len(track.positions), track.fps, fps, len(target.skeleton.names))

    def solve(on: torch.device) -> Job[RetargetResult]:
        body = yield from span(fit_body(track, settings.solver, on, notes), 0.0, 0.2)
        mapping = resolve(links or match_bones(body.figure, target), body.figure, target)
        return (yield from _retarget(body, target, mapping, settings, fps, contacts, on, notes))

    return (yield from on_device(device, solve, notes))


def _check_size(name: str, frame_count: int, own_fps: float, fps: float | None, bones: int) -> None:
    check_size(repr(name), frames=round((frame_count - 1) * (fps or own_fps) / own_fps) + 1, bones=bones)


def _retarget(
    source: FittedBody,
    target: Character,
    mapping: Mapping,
    settings: RetargetSettings,
    fps: float | None,
    contacts: list[Contact] | None,
    device: torch.device,
    notes: list[str],
) -> Job[RetargetResult]:
    yield Progress(0.2, "Copying the pose")
    copy = copy_pose(source, target, mapping, settings, fps, contacts, device, notes)
    performer, ground, proxy, clip, pose = copy.performer, copy.ground, copy.proxy, copy.clip, copy.clip.transforms
    stance, contacts = proxy.stance, list(clip.contacts)
    goals = Goals(_levels(clip, ground, performer.stance, stance), *_meeting_hands(performer, proxy, pose))
    if settings.contacts:
        pose = yield from span((hold_loop if clip.is_loop else hold_contacts)(proxy, pose, goals, clip.fps), 0.4, 0.9)
    footing = measure_footing(proxy, pose, clip.fps, list(goals.levels.T[:2] == stance.floor))
    bones, transforms = with_root_motion(copy, pose, settings, notes)
    return RetargetResult(
        bones, transforms, performer.source_frames, clip.is_loop, contacts, footing, notes, source.method
    )


def _levels(clip: Clip, ground: Ground, source: Stance, target: Stance) -> Floats:
    """As `Goals` has them."""
    levels = np.full((len(clip.transforms), 6), np.nan)
    for column, (kinds, side) in enumerate(product((("heel", "toe"), ("hand",), ("knee",)), SIDES)):
        parts = [f"{kind}.{side}" for kind in kinds]
        for run in runs(clip.planted(*parts)):
            levels[run, column] = target.floor + ground.level(run, *parts) * target.leg_length / source.leg_length
    return levels


def _meeting_hands(performer: Performer, proxy: Proxy, transforms: Floats) -> tuple[Floats, Floats]:
    """Where the source's hands meet, the target's do, whatever its shoulders and arms."""
    source, target = performer.stance, proxy.stance

    def between_palms(stance: Stance, hands: Floats) -> Floats:
        elbows, wrists = (stance.joints[pair(stance.parts, part)] for part in ARM[1:])
        palms = transform_points(hands, wrists + 0.15 * stance.length(ARM) * unit(wrists - elbows))
        return (palms[:, 0] - palms[:, 1]) / stance.length(ARM)

    theirs = between_palms(source, performer.clip.transforms[:, pair(source.parts, "hand")])
    ours = between_palms(target, transforms[:, [proxy.part(f"hand.{side}") for side in SIDES]])
    closeness = (1 - smoothstep(*HANDS_MEETING, np.linalg.norm(theirs, axis=1))) * (not source.four_legged)
    return closeness, closeness[:, None] * (theirs - ours) * target.length(ARM) / 2
