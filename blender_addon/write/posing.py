"""Turning bones' motion in the world into the keys that make a rig move so."""

from collections.abc import Callable
from functools import partial

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Bools, Floats, Ints
from supple.core.progress import Job, span
from supple.rig.rotations import inverse_transforms

from ..blender.actions import Values, read_values
from ..blender.armatures import rest_matrices
from ..blender.control_rigs import adds_to_keys, controls, follows_its_parents, is_rigify, led_bones
from ..blender.objects import ObjectRef
from ..read.characters import read_placement
from ..read.playback import Playback
from .checking import turns_between
from .keying import Bases, key_alone, key_over
from .tracks import AT_REST

_MOST_CORRECTIONS = 6
_CLOSE_ENOUGH = 1e-3  # radians, or shares of the rig's size


def find_bases(
    ref: ObjectRef,
    driven: list[str],
    transforms: Floats,
    notes: list[str],
    scales: dict[str, Floats] | None = None,
    scaled_rest: Floats | None = None,
) -> Job[Bases]:
    """For (F, driven, 4, 4) motions from rest to posed, in the world.

    If some bones keep (3,) `scales`, those motions start from the (pose bones, 4, 4) `scaled_rest`.
    """
    world = yield from span(read_placement(ref), 0.0, 0.0)
    frames, scales = np.arange(float(len(transforms))), scales or {}
    names, rest, wanted = _wanted_poses(ref.get(), world, driven, transforms, scaled_rest)
    sizes = np.array([[*scales[name], 1] if name in scales and scales[name].all() else [1] * 4 for name in names])

    def unscaled(bases: Bases) -> Bases:
        return Bases(names, bases.matrices / sizes[:, None])

    def keyed(bases: Bases) -> Playback:
        return Playback(ref, ref.name, frames, key_alone(ref.get(), unscaled(bases), frames, scales))

    start = Bases(names, np.broadcast_to(np.eye(4) * sizes[:, None], wanted.shape))
    return unscaled((yield from _fit(ref, keyed, start, rest[None], wanted, notes)))


def pose_now(rig: Object, driven: list[str], transforms: Floats) -> None:
    """The same for (driven, 4, 4), set as the pose without any key."""
    world = np.array(rig.matrix_world)
    names, poses, wanted = _wanted_poses(rig, world, driven, transforms[None])
    bases, parents, is_plain = np.eye(4), _keyed_parents(rig, names), follows_its_parents(rig, names)
    is_led = np.isin(names, list(led_bones(rig, names)))
    for is_last in [False] * (0 if is_plain else 2) + [True]:
        bases = bases @ _corrections(poses[None], wanted, parents, is_led)[0]
        for name, basis in zip(names, bases, strict=True):
            rig.pose.bones[name].matrix_basis = basis.T.tolist()
        if not is_last:
            bpy.context.view_layer.update()
            poses = world @ np.array([rig.pose.bones[name].matrix for name in names])


def _wanted_poses(
    rig: Object, world: Floats, driven: list[str], transforms: Floats, scaled_rest: Floats | None = None
) -> tuple[list[str], Floats, Floats]:
    """The bones to key, parents first, with their (n, 4, 4) rest and (F, n, 4, 4) wanted poses in the world."""
    followers = controls(rig, driven)
    names = sorted(followers, key=lambda name: len(rig.data.bones[name].parent_recursive))
    rest = (world @ rest_matrices(rig) if scaled_rest is None else scaled_rest)[list(map(rig.pose.bones.find, names))]
    return names, rest, transforms[:, [driven.index(followers[name]) for name in names]] @ rest


def _keyed_parents(rig: Object, names: list[str]) -> Ints:
    above = ([bone.name for bone in rig.data.bones[name].parent_recursive if bone.name in names] for name in names)
    return np.array([names.index(keyed[0]) if keyed else -1 for keyed in above])


def correct(
    playback: Playback, joints: list[str], corrections: Floats, poses: Floats, bases: Floats, notes: list[str]
) -> Job[Playback]:
    """Make (F, joints, 4, 4) changes, in the world, to the poses and bases that it has played."""
    rig, has_moved = playback.rig.get(), (corrections != np.eye(4)).any((0, 2, 3))
    if not has_moved.any():
        return playback
    followers = {control: joints.index(joint) for control, joint in controls(rig, list(filter(None, joints))).items()}
    moved = [name for name, joint in followers.items() if has_moved[joint]]
    names = sorted(moved, key=lambda name: len(rig.data.bones[name].parent_recursive))
    rows, keyed = [rig.pose.bones.find(name) for name in names], partial(key_over, playback)
    wanted = corrections[:, [followers[name] for name in names]] @ poses[:, rows]
    return keyed((yield from _fit(playback.rig, keyed, Bases(names, bases[:, rows]), poses[:, rows], wanted, notes)))


def _fit(
    ref: ObjectRef, keyed: Callable[[Bases], Playback], bases: Bases, poses: Floats, wanted: Floats, notes: list[str]
) -> Job[Bases]:
    """Change bases that give these (F, n, 4, 4) world poses into ones that give the wanted poses."""
    rig, names = ref.get(), bases.names
    parents, is_led = _keyed_parents(rig, names), np.isin(names, list(led_bones(rig, names)))
    bases = Bases(names, bases.matrices @ _corrections(poses, wanted, parents, is_led))
    if follows_its_parents(rig, names):
        return bases
    # Constraints move the controls' parents, in ways that only Blender knows. Each round settles one more level.
    size, rows = np.ptp(poses[0, :, :3, 3], axis=0).max() or 1.0, [rig.pose.bones.find(name) for name in names]
    constraints = ((c for c in rig.pose.bones[name].constraints if c.enabled and c.influence) for name in names)
    overruled = is_led | np.array([not all(map(adds_to_keys, own)) for own in constraints])
    for number in range(_MOST_CORRECTIONS):
        trying = keyed(bases).play("Fitting the controls")
        poses = (yield from span(trying, number / _MOST_CORRECTIONS, (number + 1) / _MOST_CORRECTIONS))[0][:, rows]
        turned = turns_between(poses, wanted).max(0)
        errors = np.maximum(turned, np.abs(poses - wanted)[..., :3, 3].max((0, 2)) / size) * ~overruled
        if errors.max() < _CLOSE_ENOUGH:
            break
        corrections = _corrections(poses, np.where(overruled[:, None, None], poses, wanted), parents, is_led)
        bases = Bases(names, bases.matrices @ corrections)
    # Rigify's inverse kinematics turn some of its controls as they like. Its body is checked once it is keyed.
    if errors.max() > 0.05 and not is_rigify(rig):
        notes.append(f"The constraints of {ref.name!r} keep {names[errors.argmax()]!r} from following the clip")
    return bases


def read_pose(rig: Object) -> Values:
    return read_values(rig, [bone.path_from_id(channel) for bone in rig.pose.bones for channel in AT_REST])


def _corrections(poses: Floats, wanted: Floats, parents: Ints, is_led: Bools) -> Floats:
    """What to multiply each basis by, given that the bone moves with the correction of the one above, or its leader."""
    unposing, is_gone = inverse_transforms(poses)
    if is_gone.any():  # a bone that is scaled to nothing has no pose to correct
        poses, wanted = (np.where(is_gone[..., None, None], np.eye(4), each) for each in (poses, wanted))
    carried = (wanted @ unposing).take(parents, axis=1)
    carried[:, parents < 0] = np.eye(4)
    corrections = inverse_transforms(carried @ poses)[0] @ wanted
    corrections[:, is_led] = np.eye(4)
    return corrections
