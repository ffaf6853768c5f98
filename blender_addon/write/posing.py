"""Turning bones' motion in the world into the keys that make a rig move so."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import bpy
import numpy as np
from bpy.types import Action, Object, PoseBone
from scipy.spatial.transform import Rotation

from supple.core.arrays import Floats, Ints
from supple.core.progress import Job, span
from supple.rig.rotations import nearest_rotations

from ..blender.actions import Assignment, animated_channels, assigned, channelbag
from ..blender.control_rigs import controls, follows_its_parents
from ..blender.curves import new_curve, write_keyframes
from ..blender.objects import ObjectRef
from ..blender.sampling import Reader, pose_reader, sample
from ..read.figures import read_placement

_MOST_CORRECTIONS = 6
_CLOSE_ENOUGH = 1e-3  # radians, or shares of the rig's size
AT_REST = {
    "location": (0, 0, 0),
    "scale": (1, 1, 1),
    "rotation_quaternion": (1, 0, 0, 0),
    "rotation_euler": (0, 0, 0),
    "rotation_axis_angle": (0, 0, 1, 0),
}


@dataclass(frozen=True)
class BoneKeys:
    names: list[str]
    bases: Floats  # (F, n, 4, 4): each bone's `matrix_basis`

    @classmethod
    def none(cls, frames: Floats) -> "BoneKeys":
        return cls([], np.zeros((len(frames), 0, 4, 4)))

    def updated(self, newer: "BoneKeys") -> "BoneKeys":
        columns = dict(zip(self.names + newer.names, np.hstack([self.bases, newer.bases]).swapaxes(0, 1), strict=True))
        return BoneKeys(list(columns), np.stack(list(columns.values()), 1))


# Makes a throwaway copy of a rig move with these keys, and returns the action that it made for that, if any.
Dress: TypeAlias = Callable[[Object, BoneKeys], Action | None]


@dataclass(frozen=True)
class Trial:
    """A way to see what keys would do. A copy, whose constraints and drivers Blender points at itself, plays them."""

    rig: ObjectRef
    frames: Floats
    dress: Dress

    def over(self, keys: BoneKeys) -> "Trial":
        """One that plays these keys under whichever it is given."""
        return Trial(self.rig, self.frames, lambda copy, newer: self.dress(copy, keys.updated(newer)))

    def play(self, keys: BoneKeys, label: str) -> Job[tuple[Floats, Floats]]:
        """(F, B + 1, 4, 4) world poses as `pose_reader` gives them, and the bones' bases likewise."""

        @contextmanager
        def stage() -> Iterator[tuple[list[Object], Reader]]:
            copy, action = self.rig.get().copy(), None
            try:
                action = self.dress(copy, keys)
                readers = pose_reader(copy), pose_reader(copy, bases=True)
                yield [copy], lambda depsgraph: np.stack([read(depsgraph) for read in readers])
            finally:
                bpy.data.batch_remove({copy, action} - {None})

        poses, bases = (yield from sample(stage, self.frames, label)).swapaxes(0, 1)
        return poses, bases


def keys_alone(frames: Floats) -> Dress:
    """Play nothing but the keys."""

    def dress(copy: Object, keys: BoneKeys) -> Action | None:
        assignment = write_keys(copy, "Supple trial", keys, frames)
        assignment.apply(copy)
        return assignment.action

    return dress


@contextmanager
def playing_keys(rig: Object, keys: BoneKeys, frames: Floats) -> Iterator[None]:
    """On the rig itself for a moment, for what a copy cannot show: its meshes."""
    assignment, had_animation = write_keys(rig, "Supple trial", keys, frames), bool(rig.animation_data)
    try:
        with assigned(rig, assignment):
            yield
    finally:
        bpy.data.actions.remove(assignment.action)
        if not had_animation:
            rig.animation_data_clear()


def find_keys(ref: ObjectRef, driven: list[str], transforms: Floats, notes: list[str]) -> Job[BoneKeys]:
    """For (F, driven, 4, 4) motions from rest to posed, in the world."""
    world = yield from span(read_placement(ref), 0.0, 0.0)
    rig, frames = ref.get(), np.arange(len(transforms), dtype=float)
    names, rest, wanted = _wanted_poses(rig, world, driven, transforms)
    at_rest = BoneKeys(names, np.broadcast_to(np.eye(4), wanted.shape))
    return (yield from fit_keys(Trial(ref, frames, keys_alone(frames)), at_rest, rest[None], wanted, notes))


def pose_now(rig: Object, driven: list[str], transforms: Floats) -> None:
    """The same for (driven, 4, 4), set as the pose without any key."""
    world = np.array(rig.matrix_world)
    names, poses, wanted = _wanted_poses(rig, world, driven, transforms[None])
    bases, parents, is_plain = np.eye(4), _keyed_parents(rig, names), follows_its_parents(rig, names)
    for is_last in [False] * (0 if is_plain else 2) + [True]:
        bases = bases @ _corrections(poses[None], wanted, parents)[0]
        for name, basis in zip(names, bases, strict=True):
            rig.pose.bones[name].matrix_basis = basis.T.tolist()
        if not is_last:
            bpy.context.view_layer.update()
            poses = world @ np.array([rig.pose.bones[name].matrix for name in names])


def _wanted_poses(
    rig: Object, world: Floats, driven: list[str], transforms: Floats
) -> tuple[list[str], Floats, Floats]:
    """The bones to key, parents first, with their (n, 4, 4) rest and (F, n, 4, 4) wanted poses in the world."""
    followers = controls(rig, driven)
    names = sorted(followers, key=lambda name: len(rig.data.bones[name].parent_recursive))
    rest = world @ np.array([rig.data.bones[name].matrix_local for name in names])
    return names, rest, transforms[:, [driven.index(followers[name]) for name in names]] @ rest


def _keyed_parents(rig: Object, names: list[str]) -> Ints:
    above = ([bone.name for bone in rig.data.bones[name].parent_recursive if bone.name in names] for name in names)
    return np.array([names.index(keyed[0]) if keyed else -1 for keyed in above])


def corrected_keys(
    trial: Trial, joints: list[str], corrections: Floats, poses: Floats, bases: Floats, notes: list[str]
) -> Job[BoneKeys]:
    """For (F, joints, 4, 4) changes, in the world, to the poses and bases that a trial has played."""
    rig, has_moved = trial.rig.get(), (corrections != np.eye(4)).any((0, 2, 3))
    if not has_moved.any():
        return BoneKeys.none(trial.frames)
    followers = {control: joints.index(joint) for control, joint in controls(rig, list(filter(None, joints))).items()}
    moved = [name for name, joint in followers.items() if has_moved[joint]]
    names = sorted(moved, key=lambda name: len(rig.data.bones[name].parent_recursive))
    rows = [rig.pose.bones.find(name) for name in names]
    wanted = corrections[:, [followers[name] for name in names]] @ poses[:, rows]
    return (yield from fit_keys(trial, BoneKeys(names, bases[:, rows]), poses[:, rows], wanted, notes))


def fit_keys(trial: Trial, keys: BoneKeys, poses: Floats, wanted: Floats, notes: list[str]) -> Job[BoneKeys]:
    """Change keys that give these (F, n, 4, 4) world poses into keys that give the wanted ones."""
    rig, names = trial.rig.get(), keys.names
    parents = _keyed_parents(rig, names)
    keys = BoneKeys(names, keys.bases @ _corrections(poses, wanted, parents))
    if follows_its_parents(rig, names):
        return keys

    # Constraints move the controls' parents, in ways that only Blender knows. Each round settles one more level.
    size, rows = np.ptp(poses[0, :, :3, 3], axis=0).max() or 1.0, [rig.pose.bones.find(name) for name in names]
    overruled = np.array([any(c.enabled and c.influence for c in rig.pose.bones[name].constraints) for name in names])
    for number in range(_MOST_CORRECTIONS):
        trying = trial.play(keys, "Fitting the controls")
        poses = (yield from span(trying, number / _MOST_CORRECTIONS, (number + 1) / _MOST_CORRECTIONS))[0][:, rows]
        turned = np.abs(nearest_rotations(poses[..., :3, :3]) - nearest_rotations(wanted[..., :3, :3])).max((0, 2, 3))
        errors = np.maximum(turned, np.abs(poses - wanted)[..., :3, 3].max((0, 2)) / size) * ~overruled
        if errors.max() < _CLOSE_ENOUGH:
            break
        corrections = _corrections(poses, np.where(overruled[:, None, None], poses, wanted), parents)
        keys = BoneKeys(names, keys.bases @ corrections)
    if errors.max() > 0.05:
        notes.append(f"The constraints of {trial.rig.name!r} keep {names[errors.argmax()]!r} from following the clip")
    return keys


def write_keys(
    rig: Object, name: str, keys: BoneKeys, frames: Floats, thin: Callable[[Floats], Ints] | None = None
) -> Assignment:
    """A new action, not yet played. `thin` chooses the frames to keep of (F, D) tracks in radians or rig sizes."""
    action = bpy.data.actions.new(name)
    slot = action.slots.new("OBJECT", rig.name)
    bag, size = channelbag(action, slot), rig_size(rig)
    animated = {path for path, _ in animated_channels(rig, muted_too=True)}
    columns = {name: column for column, name in enumerate(keys.names)}
    for bone in rig.pose.bones:
        moving = bone_tracks(bone, keys.bases[:, columns[bone.name]], size) if bone.name in columns else {}
        for channel in ("location", rotation_channel(bone), "scale"):
            path, tracks, kept = bone.path_from_id(channel), moving.get(channel), np.arange(len(frames))
            if tracks is None:
                # What other clips or the user have posed must not show through.
                if path not in animated and np.allclose(getattr(bone, channel), AT_REST[channel], atol=1e-6):
                    continue
                tracks, kept = np.array([AT_REST[channel]], float), kept[:1]
            elif thin:
                kept = thin(tracks / {"location": size, "rotation_quaternion": 0.5}.get(channel, 1.0))
            for index, values in enumerate(tracks.T):
                write_keyframes(new_curve(bag, path, index, bone.name), frames[kept], values[kept])
    return Assignment(action, slot.handle)


def rig_size(rig: Object) -> float:
    return max(bone.head_local.length for bone in rig.data.bones) or 1.0


def read_pose(rig: Object) -> dict[str, list[float]]:
    """Every bone's channels, as they are now."""
    pose = {}
    for channel, rest in AT_REST.items():
        flat = np.empty(len(rest) * len(rig.pose.bones), np.float32)
        rig.pose.bones.foreach_get(channel, flat)
        pose[channel] = flat.tolist()
    return pose


def write_pose(rig: Object, pose: dict[str, list[float]]) -> None:
    for channel, values in pose.items():
        if len(values) == len(AT_REST[channel]) * len(rig.pose.bones):  # unless bones were added since
            rig.pose.bones.foreach_set(channel, np.array(values, np.float32))
    rig.update_tag()


def _corrections(poses: Floats, wanted: Floats, parents: Ints) -> Floats:
    """What to multiply each basis by, given that the bone moves with the correction of the one above it."""
    # A bone that is scaled to nothing has no pose to correct.
    is_gone = np.broadcast_to(np.linalg.det(poses) == 0, wanted.shape[:2])[..., None, None]
    poses, wanted = np.where(is_gone, np.eye(4), poses), np.where(is_gone, np.eye(4), wanted)
    carried = wanted @ np.linalg.inv(poses)
    moved = np.where((parents >= 0)[:, None, None], carried[:, parents] @ poses, poses)
    return np.linalg.inv(moved) @ wanted


def rotation_channel(owner: PoseBone | Object) -> str:
    return {"QUATERNION": "rotation_quaternion", "AXIS_ANGLE": "rotation_axis_angle"}.get(
        owner.rotation_mode, "rotation_euler"
    )


def bone_tracks(bone: PoseBone, bases: Floats, size: float) -> dict[str, Floats]:
    """Continuous tracks in the bone's own rotation mode, and its location if that moves."""
    locations = bases[:, :3, 3]
    if not bone.bone.use_local_location:  # it is then given along the parent's axes
        locations = locations @ np.array(bone.bone.matrix).T
    moves = np.abs(locations).max() > 1e-4 * size and not bone.bone.use_connect
    return rotation_track(bone, nearest_rotations(bases[:, :3, :3])) | ({"location": locations} if moves else {})


def rotation_track(owner: PoseBone | Object, matrices: Floats) -> dict[str, Floats]:
    """(F, 3, 3) rotations as one continuous track, in the owner's own rotation mode."""
    rotations = Rotation.from_matrix(matrices, assume_valid=True)
    quaternions = rotations.as_quat(canonical=True, scalar_first=True)
    flips = np.cumsum(np.append(False, (quaternions[1:] * quaternions[:-1]).sum(1) < 0))
    tracks = quaternions = quaternions * (1 - 2 * (flips % 2))[:, None]
    if owner.rotation_mode == "AXIS_ANGLE":
        sines = np.linalg.norm(quaternions[:, 1:], axis=1, keepdims=True)
        axes = np.where(sines > 1e-9, quaternions[:, 1:] / np.maximum(sines, 1e-9), [0.0, 1.0, 0.0])
        signs = (1 - 2 * (np.cumsum(np.append(False, (axes[1:] * axes[:-1]).sum(1) < 0)) % 2))[:, None]
        tracks = np.hstack([2 * np.unwrap(np.arctan2(signs * sines, quaternions[:, :1]), axis=0), signs * axes])
    elif owner.rotation_mode != "QUATERNION":
        tracks = _continuous_eulers(rotations, owner.rotation_mode)
    return {rotation_channel(owner): tracks}


def _continuous_eulers(rotations: Rotation, order: str) -> Floats:
    """Every rotation has two sets of angles; keep to the one that is nearer to the frame before."""
    angles = rotations.as_euler(order.lower(), suppress_warnings=True)
    others = np.pi + angles * [1, -1, 1]

    def distance(later: Floats) -> Floats:
        return np.abs((later[1:] - angles[:-1] + np.pi) % (2 * np.pi) - np.pi).sum(1)

    is_other = np.cumsum(np.append(False, distance(others) < distance(angles))) % 2
    return np.unwrap(np.where(is_other[:, None], others, angles), axis=0)[:, [order.index(axis) for axis in "XYZ"]]
