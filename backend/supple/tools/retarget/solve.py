"""Retarget's entry points."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from ...core.arrays import UP, Floats, Ints, runs, smoothstep, unit
from ...core.devices import on_device
from ...core.limits import check_size
from ...core.linalg.tensors import to_array, to_indices, to_tensor
from ...core.progress import Job, Progress, span
from ...humanoid.parts import ARM, LEG, SIDES, Figure, limb_bones, pair
from ...humanoid.stance import Stance, frame_from
from ...io.tracks.track import JointTrack
from ...learned.fitting.body import CONTACTS
from ...learned.fitting.denoising import denoise_motion
from ...learned.fitting.fit import FittedBody, fit_body
from ...rig.character import Motion
from ...rig.kinematics import Pose
from ...rig.rotations import rigid_transforms
from .contacts import Contact, Ground, contact_mask
from .copying import Copier
from .footing import Footing, measure_footing
from .holding import Hold, Holder
from .mapping import BoneLink, Mapping, match_bones, resolve
from .performance import Performance, prepare_performance
from .puppet import Puppet
from .settings import RetargetSettings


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
    source: Figure,
    motion: Motion,
    target: Figure,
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
    target: Figure,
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
    target: Figure,
    mapping: Mapping,
    settings: RetargetSettings,
    fps: float | None,
    contacts: list[Contact] | None,
    device: torch.device,
    notes: list[str],
) -> Job[RetargetResult]:
    yield Progress(0.2, "Copying the pose")
    motion = source.motion
    performance = prepare_performance(source.figure, mapping.source, mapping.four_legged, motion, fps or motion.fps)
    ground, stance = Ground(performance), Stance(target, mapping.target, target.skeleton.heads, mapping.four_legged)
    if contacts is None:
        judged = () if source.planted is None else source.planted[np.rint(performance.source_frames).astype(int)].T
        contacts = ground.find_contacts(dict(zip(CONTACTS, judged, strict=False)))
    copier = Copier(performance, ground, stance, mapping, settings.arm_spacing, device)
    puppet, pose = copier.puppet, _copy(performance, ground, copier)
    ends, knees = _holds(performance, ground, stance, contacts)
    if settings.contacts:
        holder = Holder(puppet, stance.floor, performance.fps)
        pose = _join_hands(holder, performance, stance, pose)
        holding = (_hold_loop if performance.is_loop else Holder.hold)(holder, pose, ends, knees)
        pose = yield from span(holding, 0.4, 0.9)
    if settings.placement == "CHARACTER":
        pose = _start_at_character(puppet, pose)
    on_floor = [end.planted & (end.levels == stance.floor) for end in ends if end.limb == LEG]
    footing = measure_footing(puppet, pose, performance.fps, on_floor)
    bones, transforms = _with_root_motion(puppet, pose, performance, settings, notes)
    return RetargetResult(
        bones, transforms, performance.source_frames, performance.is_loop, contacts, footing, notes, source.method
    )


def _scale(source: Stance, target: Stance) -> float:
    return target.leg_length / source.leg_length


def _copy(performance: Performance, ground: Ground, copier: Copier) -> Pose:
    """The pose without contacts."""
    source, device = performance.stance, copier.puppet.device
    pose = copier(to_tensor(performance.rotations, device))
    hips = performance.joints[:, pair(source.parts, "thigh")].mean(1)
    path = copier.path(hips - [*performance.origin[:2], ground.floor + source.ankle_height], source.leg_length)
    return Pose(pose.rotations, pose.joints + to_tensor(path, device)[:, None])


def _start_at_character(puppet: Puppet, pose: Pose) -> Pose:
    hips = to_array(pose.joints[0, [puppet.part(f"thigh.{side}") for side in SIDES]])
    turn = frame_from(UP, puppet.stance.body[:, 0]) @ frame_from(UP, hips[0] - hips[1]).T
    shift = (puppet.stance.middle("thigh") - turn @ hips.mean(0)) * [1, 1, 0]
    turned = to_tensor(turn, puppet.device)
    return Pose(turned @ pose.rotations, pose.joints @ turned.T + to_tensor(shift, puppet.device))


def _holds(
    performance: Performance, ground: Ground, stance: Stance, contacts: list[Contact]
) -> tuple[list[Hold], list[Hold]]:
    """Of the feet and hands, and of the knees."""
    count, scale = len(performance.joints), _scale(performance.stance, stance)

    def hold(limb: tuple[str, ...], side: str, *kinds: str) -> Hold:
        parts = [f"{kind}.{side}" for kind in kinds]
        planted, levels = contact_mask(contacts, count, *parts), np.full(count, stance.floor)
        for run in runs(planted):
            levels[run] += scale * ground.level(run, *parts)
        return Hold(limb, side, planted, levels)

    ends = [hold(LEG, side, "heel", "toe") for side in SIDES] + [hold(ARM, side, "hand") for side in SIDES]
    return ends, [hold(LEG, side, "knee") for side in SIDES]


def _join_hands(holder: Holder, performance: Performance, target: Stance, pose: Pose) -> Pose:
    """Where the source's hands meet, the target's do, whatever its shoulders and arms."""
    source = performance.stance

    def palms(stance: Stance) -> Floats:
        forearms = np.diff(stance.joints[[limb_bones(stance.parts, ARM, side)[1:] for side in SIDES]], axis=1)[:, 0]
        return 0.15 * stance.length(ARM) * unit(forearms)

    hands = pair(source.parts, "hand")
    left, right = (
        performance.joints[:, hands] + (performance.rotations[:, hands] @ palms(source)[..., None])[..., 0]
    ).swapaxes(0, 1)
    closeness = 1 - smoothstep(0.25, 0.55, np.linalg.norm(left - right, axis=1) / source.length(ARM))
    if source.four_legged or not closeness.any():
        return pose
    gaps = (left - right) * target.length(ARM) / source.length(ARM)
    return holder.join_hands(pose, gaps, closeness, palms(target))


def _hold_loop(holder: Holder, pose: Pose, ends: list[Hold], knees: list[Hold]) -> Job[Pose]:
    """Solve the cycle between two copies of itself, so that contacts carry across its seam."""
    period, device = len(pose.joints) - 1, pose.joints.device
    laps, frames = np.divmod(np.arange(3 * period + 1), period)
    travel, rows = pose.joints[-1, 0] - pose.joints[0, 0], to_indices(frames, device)
    thrice = Pose(pose.rotations[rows], pose.joints[rows] + to_tensor(laps - 1, device)[:, None, None] * travel)

    def repeated(holds: list[Hold]) -> list[Hold]:
        return [replace(hold, planted=hold.planted[frames], levels=hold.levels[frames]) for hold in holds]

    held = yield from holder.hold(thrice, repeated(ends), repeated(knees))
    rotations, joints = (values[period : 2 * period + 1].clone() for values in (held.rotations, held.joints))
    rotations[-1], joints[-1] = rotations[0], joints[0] + travel
    return Pose(rotations, joints)


def _with_root_motion(
    puppet: Puppet, pose: Pose, performance: Performance, settings: RetargetSettings, notes: list[str]
) -> tuple[Ints, Floats]:
    figure, bones = puppet.stance.figure, puppet.bones
    rotations, joints = to_array(pose.rotations).astype(np.float64), to_array(pose.joints).astype(np.float64)
    transforms = rigid_transforms(rotations, puppet.heads, joints)

    # Travel is the hips' path without their sway.
    path = (joints[:, 0] - puppet.heads[0]) * [1, 1, 0]
    straight = np.linspace(path[0], path[-1], len(path))
    padded = np.pad(path - straight, ((len(path) - 1,) * 2, (0, 0)), "reflect", reflect_type="odd")
    bends = ndimage.gaussian_filter1d(padded, 0.35 * performance.fps, axis=0)[len(path) - 1 : 2 * len(path) - 1]
    travel = straight if performance.is_loop else straight + bends
    if settings.root_motion == "IN_PLACE":
        transforms[..., :3, 3] -= travel[:, None]
    elif settings.root_motion == "ROOT":
        if above := figure.skeleton.ancestors(bones[0]):
            root = np.tile(np.eye(4), (len(path), 1, 1, 1))
            root[:, 0, :3, 3] = travel
            return np.array([above[-1], *bones]), np.concatenate([root, transforms], 1)
        notes.append(f"{figure.name!r} has no bone above its hips, so the hips carry the travel")
    return np.array(bones), transforms
