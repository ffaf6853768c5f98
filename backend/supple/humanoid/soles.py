"""The skin that an animal stands on."""

from itertools import product

import numpy as np
from scipy import sparse

from ..core.arrays import unit
from ..rig.deformer import SkinnedPoints
from .parts import ARM, LEG, SIDES
from .stance import Stance

PAWS = tuple(product((LEG, ARM), SIDES))  # hind left and right, then front
_DIRECTIONS = 200  # in which a paw's outermost vertex is taken


def paw_skin(stance: Stance, limb: tuple[str, ...], side: str) -> SkinnedPoints:
    """What can touch as a paw rolls, on all of the figure's bones. A bare paw has its joints, and a sole under them."""
    figure, up = stance.figure, stance.body[:, 2]
    is_paw = figure.skeleton.lineage[:, stance.parts[f"{limb[2]}.{side}"]]
    if figure.has_skin and len(skin := np.flatnonzero(figure.weights @ is_paw > 0.5)):
        directions = unit(np.random.default_rng(0).normal(size=(_DIRECTIONS, 3))) - [0, 0, 0.5]
        skin = np.unique(skin[(figure.vertices[skin] @ stance.body @ directions.T).argmax(0)])
        return SkinnedPoints.linear(figure.vertices[skin], figure.weights[skin])
    bones = np.flatnonzero(is_paw)
    lowest = bones[(stance.joints[bones] @ up).argmin()]
    under = stance.joints[lowest] - (stance.joints[lowest] @ up - stance.soles) * up
    weights = sparse.csr_array(np.eye(len(is_paw))[[*bones, lowest]])
    return SkinnedPoints.linear(np.vstack([stance.joints[bones], under]), weights)
