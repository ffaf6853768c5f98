"""The positions of a body's joints through time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Floats
from ...core.errors import SuppleError
from ...core.limits import check_size
from .names import LIMB_ROLES, find_roles


@dataclass(frozen=True, eq=False)
class JointTrack:
    """The joints' names must show which are the hips, knees, ankles, shoulders, elbows and wrists."""

    name: str
    joints: tuple[str, ...]
    positions: Floats  # (F, N, 3) with Z up, in any unit; NaN where a joint was not seen
    fps: float

    def __post_init__(self) -> None:
        if self.positions.shape[1:] != (len(self.joints), 3) or not len(self.positions):
            raise SuppleError(f"{self.name!r} has the shape {self.positions.shape}: give (frames, joints, 3)")
        check_size(repr(self.name), frames=len(self.positions), bones=len(self.joints))
        if not 0 < self.fps < np.inf:
            raise SuppleError(f"{self.name!r} has a frame rate of {self.fps}: set a positive one")
        check_roles(self.name, self.joints)

    @cached_property
    def roles(self) -> dict[str, int]:
        return find_roles(self.joints)

    @property
    def frame_count(self) -> int:
        return len(self.positions)

    def pair(self, part: str) -> Floats:
        """(F, 2, 3), left and right."""
        return self.positions[:, [self.roles[f"{part}.L"], self.roles[f"{part}.R"]]]

    def length(self, *parts: str) -> float:
        """The usual one, of the way along some joints."""
        steps = np.diff([self.pair(part) for part in parts], axis=0)
        return float(np.nanmedian(np.linalg.norm(steps, axis=-1), axis=(1, 2)).sum())


def check_roles(name: str, joints: Sequence[str]) -> None:
    roles = find_roles(joints)
    if missing := [usual for role, usual in LIMB_ROLES.items() if role not in roles]:
        raise SuppleError(
            f"{name!r} has no joint named as {', '.join(missing[:3])}, among {', '.join(joints[:4])} and so on: "
            "name both hips, knees, ankles, shoulders, elbows and wrists"
        )
