"""Any other arm: a chain of hinges, solved by damped least squares within the limits of its joints."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ...core.arrays import Floats, unit
from ...humanoid.parts import Figure
from ...rig.character import Motion
from ...rig.rotations import nearest_rotations, rigid_transforms, transform_points, turn_vectors
from .arms import Hinges, Reach

_JOINT_SPEED = 15.0  # radians a second
_STARTS = 12
_STEADINESS = 0.07  # seconds
# How much the facing counts in each iteration. In the end, the place comes first.
_PLACING = (0.0,) * 8
_AIMING = (0.2,) * 8 + (0.05,) * 4 + _PLACING


class Chain:
    def __init__(self, figure: Figure, hinges: Hinges, motion: Motion, pad: float) -> None:
        bones, self._fps = hinges.bones, motion.fps
        self._bones, self._clip, self.hand = bones, motion.transforms[:, bones], bones[-1]
        self._axes, heads = nearest_rotations(figure.skeleton.rest[bones, :3, :3]), figure.skeleton.heads[bones]
        self.facing = unit(figure.skeleton.rest[self.hand, :3, 1])
        self.point = heads[-1] + (hinges.length + pad) * self.facing
        self._joints = transform_points(self._clip, heads)
        self._turns = nearest_rotations(self._clip[..., :3, :3]) @ self._axes  # each bone's own axes, in the world
        parent = figure.skeleton.parents[bones[0]]
        # A root bone has only its object above it, which is taken to stay as it is.
        self._base = nearest_rotations(motion.transforms[:, parent, :3, :3]) if parent >= 0 else np.eye(3)[None]
        self._base = np.broadcast_to(self._base, (len(self._clip), 3, 3))
        self._links = np.concatenate([np.eye(3)[None], self._axes[:-1]]).swapaxes(1, 2) @ self._axes
        above = np.concatenate([self._base[:, None], self._turns[:, :-1]], 1) @ self._links
        own = Rotation.from_matrix((above.swapaxes(-1, -2) @ self._turns).reshape(-1, 3, 3))
        angles = own.as_euler("xyz", suppress_warnings=True).reshape(-1, len(bones), 3)
        self._is_free = hinges.limits[..., 1] > hinges.limits[..., 0]
        others = (np.pi + angles * [1, -1, 1] + np.pi) % (2 * np.pi) - np.pi  # the same rotations
        is_nearer = (np.abs(others) * ~self._is_free).sum(-1) < (np.abs(angles) * ~self._is_free).sum(-1) - 1
        self._angles = np.unwrap(np.where(is_nearer[..., None], others, angles), axis=0)
        # A clip that breaks a limit is left as it is.
        self._lows = np.where(self._is_free, np.minimum(hinges.limits[..., 0], self._angles), self._angles)
        self._highs = np.where(self._is_free, np.maximum(hinges.limits[..., 1], self._angles), self._angles)
        ends = np.concatenate([self._joints[:, 1:], transform_points(self._clip[:, -1:], self.point)], 1)
        self._offsets = turn_vectors(self._turns.swapaxes(-1, -2), ends - self._joints)
        # The links before the first joint that can swing the tool about are only a pedestal.
        shoulder = int(self._is_free[:, ::2].any(1).argmax())
        self.shoulders, self._has_turret = self._joints[:, shoulder], shoulder > 0
        self.length = float(np.linalg.norm(self._offsets[0, shoulder:], axis=1).sum())

    def discomfort(self, places: Floats) -> Floats:
        offsets = (places - self.shoulders) / self.length
        # Over its own base, an arm must swing round fast to follow anything.
        aside = np.linalg.norm(np.cross(offsets, self._turns[:, 0, :, 1]), axis=1) if self._has_turret else np.ones(1)
        discomfort: Floats = ((np.linalg.norm(offsets, axis=1) - 0.7) / 0.3) ** 2 + 8 * (0.5 - aside).clip(0) ** 2
        return discomfort

    def solve(self, reach: Reach) -> dict[int, Floats]:
        """It tracks the path where the weight is full, and eases there and back by its joints, as robots do."""
        weights, meeting, frames = reach.weights[:, None, None], reach.meeting, np.arange(len(reach.weights))
        full, changes = np.flatnonzero(reach.weights >= reach.weights[meeting]), np.zeros_like(self._angles)
        changes[meeting] = self._best_start(meeting, reach)
        for frame in [*range(meeting + 1, full[-1] + 1), *range(meeting - 1, full[0] - 1, -1)]:
            beside = changes[frame + np.sign(meeting - frame), None]
            changes[frame] = self._refined(frame, beside, reach, _AIMING)[0][0]
        changes = changes[frames.clip(full[0], full[-1])]
        changes = weights * gaussian_filter1d(changes, _STEADINESS * self._fps, axis=0, mode="nearest")
        # What smoothing has cost at the meeting is made up for, gently.
        missing = self._refined(meeting, changes[meeting, None], reach, 3 * _PLACING)[0][0] - changes[meeting]
        shares = reach.weights * np.exp(-(((frames - meeting) / (3 * _STEADINESS * self._fps)) ** 2))
        changes += (shares / max(shares[meeting], 0.1))[:, None, None] * missing
        most = _JOINT_SPEED / self._fps
        for frame in range(1, len(changes)):
            changes[frame] = changes[frame].clip(changes[frame - 1] - most, changes[frame - 1] + most)
        angles = (self._angles + changes).clip(self._lows, self._highs)
        turns, joints, _ = self._posed(np.arange(len(angles)), angles)
        moved = rigid_transforms(turns @ self._turns.swapaxes(-1, -2), self._joints, joints[:, :-1]) @ self._clip
        return dict(zip(self._bones, moved.swapaxes(0, 1), strict=True))

    def _best_start(self, frame: int, reach: Reach) -> Floats:
        starts = np.random.default_rng(0).normal(size=(_STARTS, *self._is_free.shape))
        changes, errors = self._refined(
            frame, starts * np.linspace(0, 1.5, _STARTS)[:, None, None], reach, (0.2,) * 40 + _AIMING
        )
        best: Floats = changes[(errors + 0.025 * np.linalg.norm(changes, axis=(1, 2))).argmin()]
        return best

    def _refined(self, frame: int, changes: Floats, reach: Reach, weights: tuple[float, ...]) -> tuple[Floats, Floats]:
        """From (n, bones, 3) changes of the angles to better ones, and how far those fall short."""
        low, high, frames = self._lows[frame], self._highs[frame], np.full(len(changes), frame)
        angles = (self._angles[frame] + changes).clip(low, high)
        for weight in weights:
            turns, joints, axes = self._posed(frames, angles)
            facing, away = turns[:, -1, :, 1], (reach.places[frame] - joints[:, -1]) / self.length
            errors = np.hstack([away, weight * (reach.facings[frame] - facing)])[..., None]
            levers = (joints[:, -1:] - joints[:, :-1])[:, :, None] / self.length
            slopes = np.concatenate([np.cross(axes, levers), weight * np.cross(axes, facing[:, None, None])], -1)
            pushes = (slopes @ errors[:, None])[..., 0]
            is_stuck = ((angles >= high) & (pushes >= 0)) | ((angles <= low) & (pushes <= 0))
            slopes = (slopes * ~is_stuck[..., None]).reshape(len(angles), -1, 6)
            damping = (1e-3 + 0.5 * np.square(errors).sum(1))[..., None] * np.eye(6)
            step = slopes @ np.linalg.solve(slopes.swapaxes(1, 2) @ slopes + damping, errors)
            angles = (angles + step.reshape(angles.shape)).clip(low, high)
        astray = np.linalg.norm(reach.facings[frame] - facing, axis=1)
        return angles - self._angles[frame], np.linalg.norm(away, axis=1) + 0.03 * astray

    def _posed(self, frames: np.ndarray, angles: Floats) -> tuple[Floats, Floats, Floats]:
        """Each bone's (3, 3) axes; the joints, and the tool after them; the three axes that each bone turns about."""
        steps = Rotation.from_rotvec((angles[..., None] * np.eye(3)).reshape(-1, 3)).as_matrix()
        steps = steps.reshape(*angles.shape, 3, 3)
        turn, turns, axes = self._base[frames], [], []
        for bone, link in enumerate(self._links):
            about_z = turn @ link @ steps[:, bone, 2]
            turn = (about_y := about_z @ steps[:, bone, 1]) @ steps[:, bone, 0]
            turns.append(turn)
            axes.append(np.stack([turn[..., 0], about_y[..., 1], about_z[..., 2]], 1))
        links = turn_vectors(np.stack(turns, 1), self._offsets[frames])
        joints = np.cumsum(np.concatenate([self._joints[frames, :1], links], 1), 1)
        return np.stack(turns, 1), joints, np.stack(axes, 1)
