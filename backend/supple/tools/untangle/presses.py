"""Presses: overlaps that the flesh can take as a dent, and that the pose may therefore keep."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.kernels import Kernel
from .model import CollisionModel
from .tuning import DEEPEST_PRESS, UNSEEN_DEPTH

_allowances = Kernel(__file__, "allowances")


@dataclass(frozen=True, eq=False)
class Presses:
    """In body space."""

    give: Floats  # (S,) of each sample
    room: Floats  # (S,) how deep it may lie in something soft, with its far side clear
    unseen_depth: float = UNSEEN_DEPTH

    def allowances(self, samples: Ints) -> Floats:
        """(n,) for (n, 2) pairs, as a depth map would measure them."""
        allowed: Floats = _allowances(self, samples)
        return allowed


def find_presses(body: CollisionModel, give: Floats) -> Presses:
    """`give` is (V,) in rest space, of the character alone. Partners neither give nor press."""
    give = np.pad(give / body.character.size, (0, len(body.vertices) - len(give)))
    is_own = body.piece_segments[body.sample_pieces] != body.segments.world
    room = np.where(is_own, DEEPEST_PRESS * body.radii, 0.0)
    return Presses((body.sampling @ give).astype(np.float32), room.astype(np.float32))
