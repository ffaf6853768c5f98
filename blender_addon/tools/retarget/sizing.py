"""A character at the sizes that its user gave it, as the solver can take it: one whose bones only turn.

A bone's own scale becomes part of the body. An object's uneven scale cannot, for a limb then changes its length as it
turns. So the body is solved without that stretch, which leaves a planted foot planted when Blender puts it back.
"""

from dataclasses import dataclass, replace

import numpy as np
from bpy.types import Object
from scipy.linalg import polar

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.progress import Job
from supple.rig.character import Character
from supple.rig.rotations import transform_points

from ...blender.actions import Values, curves_of, rig_slot
from ...blender.armatures import rest_matrices
from ...blender.curves import read_keyframes
from ...blender.helpers import helper_bones
from ...read.characters import Binding, rest_space
from ...read.playback import Playback
from ...results.clips import clips_of
from ...results.records import has_stack
from ...write.posing import read_pose
from ...write.tracks import AT_REST

_SAME_SCALE = 1e-3  # importers leave less
_SLIGHT_STRETCH = 0.005  # that slides a foot by less than 1 cm/s
_ON_THE_FLOOR = 0.02  # of the body's height


@dataclass(frozen=True)
class Sized:
    body: Character  # standing, in the solver's world
    stretch: Floats  # (4, 4) from that world to the scene's; it keeps every height
    scales: dict[str, Floats]  # (3,) of the bones that have one of their own
    rest: Floats  # (pose bones, 4, 4) in the scene, with those scales

    @property
    def is_stretched(self) -> bool:
        return bool((self.stretch != np.eye(4)).any())


def read_sized(binding: Binding, *, has_partner: bool = False) -> Job[Sized]:
    rig, body = binding.rig.get(), binding.standing
    world, scales = binding.placement @ rest_space(rig), _own_scales(rig)
    rest, stretch = rest_matrices(rig), _stretch(rig, world, has_partner)
    rows = [rig.pose.bones.find(name) for name in body.skeleton.names]
    if not scales and (stretch == np.eye(4)).all():
        return Sized(body, stretch, scales, world @ rest)
    if shown := {name: scale for name, scale in scales.items() if scale.all()}:  # zero only hides a part
        plain, scaled = (yield from _at_rest(binding, {})), (yield from _at_rest(binding, shown))
        rest = scaled @ np.linalg.pinv(plain) @ rest
    sized = np.linalg.inv(stretch) @ world @ rest[rows]
    moves = (body.weights @ (sized @ np.linalg.inv(body.skeleton.rest)).reshape(-1, 16)).reshape(-1, 4, 4)
    moved = replace(body, skeleton=replace(body.skeleton, rest=sized), vertices=transform_points(moves, body.vertices))
    return Sized(_set_down(moved, body), stretch, scales, world @ rest)


def _set_down(sized: Character, plain: Character) -> Character:
    """Longer legs reach through the floor that the rig was made on, unless its user has already set it on Z = 0."""
    new, old = ((each.vertices if each.has_skin else each.skeleton.heads)[:, 2] for each in (sized, plain))
    lift = np.eye(4)
    lift[2, 3] = old.min() - new.min() if abs(new.min()) > _ON_THE_FLOOR * np.ptp(new) else 0.0
    skeleton = replace(sized.skeleton, rest=lift @ sized.skeleton.rest)
    return replace(sized, skeleton=skeleton, vertices=transform_points(lift, sized.vertices))


def _stretch(rig: Object, world: Floats, has_partner: bool) -> Floats:
    stretch, linear = np.eye(4), polar(world[:3, :3], side="left")[1]
    linear /= linear[2, 2]
    uneven, slanted = np.abs(linear - np.eye(3)).max(), np.abs(linear[2, :2]).max()
    if uneven > _SLIGHT_STRETCH and (has_partner or slanted > _SLIGHT_STRETCH):
        how = "which its partner does not share" if has_partner else "at a slant to the floor"
        raise SuppleError(
            f"{rig.name!r} has an uneven scale, {how}: apply it, and that of its parents, with Ctrl+A > Scale"
        )
    if uneven > _SAME_SCALE and not has_partner:
        stretch[:2, :2] = linear[:2, :2]
        stretch[:3, 3] = world[:3, 3] - stretch[:3, :3] @ world[:3, 3]
    return stretch


def _own_scales(rig: Object) -> dict[str, Floats]:
    """Those that were set by hand: neither a driver's, nor left behind by a clip that has played."""
    bones = [bone for bone in rig.pose.bones if np.abs(np.array(bone.scale) - 1).max() > _SAME_SCALE]
    if not (posed := {bone.path_from_id("scale"): bone for bone in bones if bone.name not in helper_bones(rig)}):
        return {}
    for driver in rig.animation_data.drivers if rig.animation_data else ():
        posed.pop(driver.data_path, None)
    for clip in clips_of(rig):
        for curve in (curve for curve in curves_of(clip, rig_slot(clip, rig)) if curve.data_path in posed):
            values, value = read_keyframes(curve)[1], posed[curve.data_path].scale[curve.array_index]
            is_ours = len(values) == 1 and has_stack(clip)  # as an earlier run has keyed it
            if (
                len(values)
                and not is_ours
                and abs(value - 1) > _SAME_SCALE > abs(value - np.clip(value, values.min(), values.max()))
            ):
                del posed[curve.data_path]
    return {bone.name: np.array(bone.scale) for bone in posed.values()}


def _at_rest(binding: Binding, scales: dict[str, Floats]) -> Job[Floats]:
    """(pose bones, 4, 4) in the rig's own space, as its constraints and what its bones inherit make them."""
    rig = binding.rig.get()
    values: Values = {path: AT_REST[path.rpartition(".")[2]] for path in read_pose(rig)}
    values |= {rig.pose.bones[name].path_from_id("scale"): tuple(scale) for name, scale in scales.items()}
    poses, _ = yield from Playback(binding.rig, rig.name, np.zeros(1), {}, values).evaluate("Reading the character")
    within: Floats = np.linalg.inv(poses[0, -1]) @ poses[0, :-1]
    return within
