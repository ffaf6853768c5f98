"""Sharing a finished performance between the root bone and the hips."""

import numpy as np
from scipy import ndimage

from ...core.arrays import Floats, Ints
from ...rig.rotations import transform_points
from .copying import Copy
from .settings import RetargetSettings


def with_root_motion(
    copy: Copy, transforms: Floats, settings: RetargetSettings, notes: list[str]
) -> tuple[Ints, Floats]:
    proxy, clip = copy.proxy, copy.clip
    figure, bones = proxy.stance.figure, proxy.bones
    transforms[..., :3, 3] -= copy.belt[:, None]

    # Travel is the hips' path without their sway.
    path = (transform_points(transforms[:, 0], proxy.tree.heads[0]) - proxy.tree.heads[0]) * [1, 1, 0]
    straight = np.linspace(path[0], path[-1], len(path))
    padded = np.pad(path - straight, ((len(path) - 1,) * 2, (0, 0)), "reflect", reflect_type="odd")
    bends = ndimage.gaussian_filter1d(padded, 0.35 * clip.fps, axis=0)[len(path) - 1 : 2 * len(path) - 1]
    travel = straight if clip.is_loop else straight + bends
    if settings.root_motion == "IN_PLACE":
        transforms[..., :3, 3] -= travel[:, None]
    elif settings.root_motion == "ROOT":
        if above := figure.skeleton.ancestors(bones[0]):
            root = np.tile(np.eye(4), (len(path), 1, 1, 1))
            root[:, 0, :3, 3] = travel
            return np.array([above[-1], *bones]), np.concatenate([root, transforms], 1)
        notes.append(f"{figure.name!r} has no bone above its hips, so the hips carry the travel")
    return np.array(bones), transforms
