"""Reading a chain of bones as a robot's arm: which bones, and how far each may turn."""

import numpy as np
from bpy.types import Bone, Object, PoseBone

from supple.core.arrays import Floats
from supple.core.errors import SuppleError

_MOST_LINKS = 16
_FINGER = 3  # bones, at the most


def find_tool(rig: Object) -> str:
    """The end of the armature's only long chain, before any fingers; or '' if it is no single arm."""
    bone = max((bone for bone in rig.data.bones if not bone.parent), key=_depth, default=None)
    while bone and bone.children:
        longest, *others = sorted(bone.children, key=_depth, reverse=True)
        if others and _depth(others[0]) == _depth(longest) <= _FINGER:
            break
        bone = None if others and _depth(others[0]) > 1 else longest
    return bone.name if bone else ""


def arm_bones(rig: Object, tool: str) -> list[str]:
    """From where it leaves a trunk, or from the root, to the tool."""
    chain = [rig.data.bones[tool]]
    while (parent := chain[0].parent) and len(chain) < _MOST_LINKS:
        if len(chain) > 1 and any(_depth(other) > 1 for other in parent.children if other != chain[0]):
            break
        chain.insert(0, parent)
    if len(chain) < 2:
        raise SuppleError(f"{tool!r} of {rig.name!r} hangs from no bone: choose the end of an arm as the Hand")
    return [bone.name for bone in chain]


def joint_limits(bone: PoseBone) -> Floats:
    """(3, 2), from its rotation locks, its IK locks and limits, and its Limit Rotation constraints."""
    limits = np.tile([-np.inf, np.inf], (3, 1))
    local = [c for c in bone.constraints if c.type == "LIMIT_ROTATION" and c.enabled and c.owner_space == "LOCAL"]
    for row, axis, is_locked in zip(limits, "xyz", bone.lock_rotation, strict=True):
        for owner, prefix in ((bone, "ik_"), *((constraint, "") for constraint in local)):
            if getattr(owner, f"use_{prefix}limit_{axis}"):
                row[:] = row.clip(getattr(owner, f"{prefix}min_{axis}"), getattr(owner, f"{prefix}max_{axis}"))
        if is_locked or getattr(bone, f"lock_ik_{axis}"):
            row[:] = 0
    return limits


def _depth(bone: Bone) -> int:
    level, depth = [bone], 0
    while level:
        level, depth = [child for each in level for child in each.children], depth + 1
    return depth
