"""Where a finished performance starts, and how it is shared between the root bone and the hips."""

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, Ints
from ...rig.rotations import rigid_transforms, transform_points
from .copying import Copy, move_to_character
from .heading import find_headings, rest_heading, yaws
from .settings import RetargetSettings

_SWAY = 0.35  # seconds over which the root is smoothed: that leaves a tenth of a walk's sway and twist
_MOST_TWIST, _QUICK_TURN = np.radians(12), 0.1  # the hips twist further only in a turn, which is followed in seconds


def with_root_motion(
    copy: Copy, transforms: Floats, ground: Floats, settings: RetargetSettings, notes: list[str]
) -> tuple[Ints, Floats]:
    """The bones to key and their (F, n, 4, 4), from the proxy's. The root rises with the (F,) `ground`."""
    proxy, figure, bones = copy.proxy, copy.proxy.stance.figure, copy.proxy.bones
    turns = settings.root_turn and settings.root_motion != "HIPS"
    if settings.root_turn and not turns:
        notes.append("Root Turn does nothing while the hips travel: set Root Motion to Root Bone or In Place")
    if turns and copy.has_own_place and settings.root_motion == "ROOT":
        notes.append("The set or a partner says where this clip takes place, so its root does not start at the origin")

    transforms = transforms.copy()
    transforms[..., :3, 3] -= copy.belt[:, None]
    starts_at_rest = (turns or settings.placement == "CHARACTER") and not copy.has_own_place
    if starts_at_rest:
        transforms = move_to_character(proxy, copy.clip) @ transforms
    if settings.root_motion == "HIPS":
        return np.array(bones), transforms

    root = _root(copy, transforms[:, 0], turns=turns, starts_at_rest=starts_at_rest and turns)
    root[:, 2, 3] += _smoothed(ground, _SWAY * copy.clip.fps)
    if settings.root_motion == "IN_PLACE":
        return np.array(bones), np.linalg.inv(root)[:, None] @ transforms
    if above := figure.skeleton.ancestors(bones[0]):
        return np.array([above[-1], *bones]), np.concatenate([root[:, None], transforms], 1)
    notes.append(
        f"{figure.name!r} has no bone above its hips, so the hips carry the travel: press Add Root Bone (--add-root)"
    )
    return np.array(bones), transforms


def _root(copy: Copy, hips: Floats, *, turns: bool, starts_at_rest: bool) -> Floats:
    """(F, 4, 4) along the floor: the hips' motion without their sway. A loop goes straight, and at one speed."""
    stance, clip, pivot = copy.proxy.stance, copy.clip, copy.proxy.tree.heads[0]
    path = (transform_points(hips, pivot) - pivot) * [1, 1, 0]
    headings = (find_headings(stance, hips) - rest_heading(stance)) * turns
    if clip.is_loop:
        travel, turn = np.linspace(path[0], path[-1], len(path)), np.full(len(path), headings[:-1].mean())
    else:
        travel, turn = _smoothed(path, _SWAY * clip.fps), _smoothed(headings, _SWAY * clip.fps)
        twist = headings - turn
        turn += _smoothed(twist - twist.clip(-_MOST_TWIST, _MOST_TWIST), _QUICK_TURN * clip.fps)
    if starts_at_rest:  # exactly, for holding the contacts has moved the hips a little
        travel, turn = travel - travel[0], turn - turn[0]
    return rigid_transforms(yaws(turn), pivot, pivot + travel)


def _smoothed(values: Floats, frames: float) -> Floats:
    """(F, ...) with both ends kept."""
    straight, count = np.linspace(values[0], values[-1], len(values)), len(values)
    padding = [(count - 1, count - 1), *[(0, 0)] * (values.ndim - 1)]
    bends = np.pad(values - straight, padding, "reflect", reflect_type="odd")
    smooth: Floats = straight + ndimage.gaussian_filter1d(bends, frames, axis=0)[count - 1 : 2 * count - 1]
    return smooth
