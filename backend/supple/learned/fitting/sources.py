"""Any humanoid's joints, and any track's, as the fixed points."""

import numpy as np
import torch

from ...core.arrays import Bools, Floats
from ...core.linalg.tensors import to_array
from ...humanoid.parts import Parts
from ...io.tracks.names import LIMB_ROLES
from ...rig.character import Character
from ...rig.clip import Clip
from .analytic import trunk_frames
from .body import POINT_JOINTS, POINTS, both, measure_lengths, rest_joints

_TRUNK_POINTS = slice(POINTS.index("spine"), None)


def point_bones(figure: Character, parts: Parts) -> dict[str, int]:
    """The bone at each of POINTS that the figure has."""
    back = (
        figure.skeleton.path(parts["hips"], parts["chest"])
        if parts.get("chest", parts["hips"]) != parts["hips"]
        else []
    )
    bones = parts | ({"spine": back[(len(back) - 1) // 2]} if back else {})
    return {name: bones[name] for name in POINTS if name in bones}


def track_names(roles: dict[str, int]) -> tuple[str, ...]:
    """Names by which a track knows joints that have these roles."""
    return tuple(LIMB_ROLES.get(role, role) for role in roles)


def as_points(joints: Floats, roles: dict[str, int]) -> tuple[Floats, Bools]:
    """(F, P, 3) POINTS out of (F, N, 3) joints, and (P,) which of them are there."""
    points, seen = joints[:, [roles.get(name, 0) for name in POINTS]], np.array([name in roles for name in POINTS])
    seen[both(POINTS, "toe")] = seen[both(POINTS, "toe")].all()
    for face in (("ear.L", "ear.R"), ("eye.L", "eye.R"), ("nose",)):
        if not seen[-1] and all(role in roles for role in face):
            points[:, -1], seen[-1] = joints[:, [roles[role] for role in face]].mean(1), True
    return points, seen


def figure_lengths(figure: Character, parts: Parts, motion: Clip | None = None) -> Floats:
    joints = figure.skeleton.heads[None] if motion is None else figure.joints(motion)
    return measure_lengths(*as_points(joints, point_bones(figure, parts)))


def trunk_places(points: Floats) -> tuple[Floats, Floats]:
    """(F, 3, 3) the spine, neck and head as seen from the shoulders, and (F, 3, 3) the trunk's frames."""
    frames = to_array(trunk_frames(torch.from_numpy(points)))
    shoulders = points[:, both(POINTS, "upper_arm")].mean(1, keepdims=True)
    return (points[:, _TRUNK_POINTS] - shoulders) @ frames.swapaxes(-1, -2), frames


def with_our_trunk(points: Floats, frames: Floats, usual: Floats, lengths: Floats) -> Floats:
    """Layouts put the spine, neck and head in different places. Move them from their `usual` (3, 3) places to ours."""
    rest = rest_joints(lengths)[POINT_JOINTS]
    ours, moved = rest[_TRUNK_POINTS] - rest[both(POINTS, "upper_arm")].mean(0), points.copy()
    moved[:, _TRUNK_POINTS] += ((ours - usual) * [0, 1, 1]) @ frames
    return moved
