"""From what a trial plays to the keys that free it. Fix Pose, Fix Clip and Retarget share this."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.progress import Job, span
from supple.tools.untangle.settings import UntangleSettings

from ...blender.control_rigs import (
    body_bone,
    body_parents,
    controls,
    driven_bones,
    follows_its_parents,
    ik_end,
    is_rigify,
)
from ...blender.objects import ObjectRef
from ...blender.properties import read_settings
from ...blender.runner import load_torch
from ...blender.sampling import scene_fps
from ...read.colliders import Collider
from ...write.posing import BoneKeys, Trial, corrected_keys, keys_alone
from .cache import read_field
from .findings import Findings

if TYPE_CHECKING:
    from supple.tools.untangle.scanning import Collisions

_MOST_PASSES = 3


@dataclass(frozen=True)
class Freed:
    keys: BoneKeys  # those that the trial began with, and those of the bones that turned
    before: "Collisions"
    after: "Collisions"
    used_field: bool


def free_limbs(
    trial: Trial,
    keys: BoneKeys,
    collider: Collider,
    settings: UntangleSettings,
    device: str,
    notes: list[str],
    frames: slice = slice(None),
) -> Job[Freed]:
    """A control rig may not do quite as it is asked, so its true motion is checked, and freed again."""
    yield from span(load_torch(), 0.0, 0.0)
    from supple.tools.untangle.solve import untangle_motion

    field, results = read_field(collider), []
    for number in range(_MOST_PASSES + 1):
        start, read, solved, stop = 1 - 0.25 ** (number + np.array([0.0, 0.04, 0.9, 1.0]))
        poses, bases = yield from span(trial.play(keys, "Reading the clip"), start, read)
        # A pass that may change nothing only measures.
        is_last = number == _MOST_PASSES or (number > 0 and (settings.strength < 1 or settings.method == "FIELD"))
        solving = untangle_motion(
            collider.character,
            collider.motion(trial.rig.name, poses, scene_fps()),
            replace(settings, clearance=0.0) if number else settings,
            frames=frames,
            locked=collider.character.skeleton.names if is_last else _locked_joints(trial.rig.get()),
            excluded=collider.excluded,
            shape_keys=collider.shape_keys,
            field=field,
            device=device,
        )
        results.append(result := (yield from span(solving, read, solved)))
        notes += result.notes
        joints = [collider.character.skeleton.names[bone] for bone in result.joints]
        keying = corrected_keys(trial.over(keys), joints, result.corrections, poses, bases, notes)
        turned = yield from span(keying, solved, stop)
        keys = keys.updated(turned) if turned.names else keys
        if not turned.names or _is_direct(trial.rig.get(), collider, turned):
            break
    return Freed(keys, results[0].before, results[-1].after, results[0].used_field)


def free_keys(ref: ObjectRef, keys: BoneKeys, collider: Collider, device: str, notes: list[str]) -> Job[Freed]:
    """For a clip that is not written yet, with the settings that the rig stores."""
    frames, settings = (
        np.arange(len(keys.bases), dtype=float),
        read_settings(UntangleSettings, ref.get().supple_untangle),
    )
    return free_limbs(Trial(ref, frames, keys_alone(frames)), keys, collider, settings, device, notes)


def describe(freed: Freed, frames: Floats, notes: list[str]) -> tuple[str, dict[str, Any]]:
    """A sentence and the figures. What is left becomes a note."""
    before, after = Findings(freed.before, frames), Findings(freed.after, frames)
    if after.count:
        notes.append(f"Still colliding: {after.listed()}")
    figures = after.figures | {"before": before.figures, "used_field": freed.used_field}
    if not before.count:
        return "Nothing collides", figures
    return f"Freed {max(0, before.count - after.count)} of {before.count} colliding frames", figures


def _locked_joints(rig: Object) -> set[str]:
    """A locked control locks the bone of the body that it moves. A locked IK target needs its whole chain to stay."""
    body, followers = body_parents(rig), controls(rig, list(body_parents(rig)))
    joints = {bone.name for bone in rig.pose.bones if all(bone.lock_rotation) and not bone.constraints}
    joints = set() if is_rigify(rig) else joints | driven_bones(rig)
    for name in (bone.name for bone in rig.pose.bones if bone.supple_locked):
        joint = ik_end(rig, name) or followers.get(name) or body_bone(rig, name, body) or name
        joints.add(joint)
        while ik_end(rig, name) and (joint := body.get(joint, "")):
            joints.add(joint)
    return joints


def _is_direct(rig: Object, collider: Collider, keys: BoneKeys) -> bool:
    """Whether the skin follows the keys by parenting alone."""
    skinned = np.unique(collider.character.weights.indices)
    names = [name for bone in skinned if (name := collider.character.skeleton.names[bone])]
    return follows_its_parents(rig, names + keys.names) and not driven_bones(rig)
