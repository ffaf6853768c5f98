"""A clip: poses through time, with its rate, its contacts and whether it loops."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Floats
from ..core.errors import SuppleError
from ..core.limits import check_size
from ..core.linalg.long_rows import row_products
from .skeleton import Skeleton

# Blender stores both by position, so only ever append.
CONTACT_PARTS = (*(f"{part}.{side}" for part in ("heel", "toe", "hand", "knee") for side in "LR"), "seat")
TOUCHED_PARTS = (
    "head",
    "trunk",
    *(f"{part}.{side}" for part in ("hand", "forearm", "upper_arm", "thigh", "shin") for side in "LR"),
    "prop",  # something that is held in both hands, which keep their distance
)
_SEAM = 0.4  # of a step: ends that are nearer than this are one pose, for a cycle that ends early leaves a whole step
_ROUGH_SEAM, _MOVING = 1.5, 0.1  # steps; and radians, in all joints together, below which a body only holds a pose
_WIDEST_SEAM = 0.005  # radians, or shares of the body, on average: a wider one is a loop only if the user says so


@dataclass(frozen=True)
class Contact:
    part: str  # from CONTACT_PARTS
    first: int  # frames of the clip, from 0, inclusive
    last: int
    on: str = ""  # from TOUCHED_PARTS, for a hand that touches a body; empty for the floor or the set
    partner: str = ""  # the name of the character whose body that is; empty for its own

    @property
    def frames(self) -> slice:
        return slice(max(self.first, 0), max(self.last + 1, 0))


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    transforms: Floats  # (F, B, 4, 4): rest space to the world, for what each bone carries
    fps: float
    _: KW_ONLY
    contacts: Sequence[Contact] = ()  # without any, a tool that needs them finds its own
    is_loop: bool = False  # known to be one

    def __post_init__(self) -> None:
        check_size(repr(self.name), frames=len(self.transforms), bones=self.transforms.shape[1])
        if not np.isfinite(self.transforms).all():
            raise SuppleError(f"{self.name!r} has poses that are not numbers (NaN): delete or correct those keys")
        if not 0 < self.fps < np.inf:
            raise SuppleError(f"{self.name!r} has a frame rate of {self.fps}: set a positive one")

    def check_moves(self, name: str, skeleton: Skeleton) -> None:
        if self.transforms.shape[1] != len(skeleton.names) or not len(self.transforms):
            raise SuppleError(f"{self.name!r} does not move the bones of {name!r}: retarget it first")

    def planted(self, *parts: str) -> Bools:
        """(F,) whether any of these parts is on the floor or the set."""
        return contact_mask(self.contacts, len(self.transforms), *parts)


def contact_mask(contacts: Sequence[Contact], frame_count: int, *parts: str) -> Bools:
    mask = np.zeros(frame_count, bool)
    for contact in contacts:
        mask[contact.frames] |= contact.part in parts and not contact.on
    return mask


@dataclass(frozen=True, eq=False)
class ShapeKeys:
    """What changes a character's rest shape while a clip plays."""

    offsets: Floats  # (K, V, 3), rest space
    values: Floats  # (F, K)

    @cached_property
    def gram(self) -> Floats:
        """(K, K) the keys' products with each other."""
        return row_products(self.offsets, self.offsets)


def find_period(rotations: Floats, joints: Floats, *, is_loop: bool = False) -> int:
    """The frames in a cycle of (F, n, 3, 3) and (F, n, 3) poses, which may travel and turn; or 0 if it is none.

    That is F - 1 if it ends on its first pose, and F if it ends just before.
    """
    count, middles = len(joints), joints.mean(1, keepdims=True)
    if count < (3 if is_loop else 4):
        return 0
    track = _own_motion(rotations, joints)
    if np.ptp(track, axis=0).max() < 1e-4:  # a rigid body shows its cycle by its place, or else by its velocity
        if not is_loop:
            return 0
        travels = np.linalg.norm(middles[-1] - middles[0]) > 3 * np.linalg.norm(np.diff(middles, axis=0), axis=-1).max()
        track = np.concatenate([rotations, joints[..., None]], -1)
        track = np.gradient(track, axis=0, edge_order=2) if travels else track
    track = track.reshape(count, -1)
    seam, steps = np.abs(track[-1] - track[0]).mean(), np.abs(np.diff(track, axis=0)).mean(1)
    if is_loop:
        return count - int(seam <= _SEAM * max(steps[0], steps[-1]))
    if seam < min(_SEAM * steps.mean(), _WIDEST_SEAM):
        return count - 1
    kicks = np.abs(np.diff(np.concatenate([track[-2:], track]), 2, axis=0)).max(1)
    return count * int(
        count > 5 and kicks[:2].max() < min(1.5 * np.median(kicks[2:]), np.abs(track[1] - track[0]).max())
    )


def nearly_repeats(rotations: Floats, joints: Floats) -> bool:
    """Whether such poses go far and end about a step from their start, as a game's rough cycles do."""
    if len(joints) < 6:
        return False
    track = _own_motion(rotations, joints).reshape(len(joints), -1)
    steps, away = np.linalg.norm(np.diff(track, axis=0), axis=1), np.linalg.norm(track - track[0], axis=1)
    return bool(away.max() > _MOVING and away[-1] < min(_ROUGH_SEAM * steps.mean(), away.max() / 2.5))


def _own_motion(rotations: Floats, joints: Floats) -> Floats:
    """(F, n, 3, 4) as the first bone sees them, with places in shares of the body."""
    arms = (joints - joints.mean(1, keepdims=True)) / (np.ptp(joints[0], axis=0).max() or 1.0)
    track: Floats = rotations[:, :1].swapaxes(-1, -2) @ np.concatenate([rotations, arms[..., None]], -1)
    return track
