"""A character's arm: it reaches with an elbow that hangs, a wrist within its range, and fingers."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ...core.arrays import Floats, unit
from ...core.progress import finish
from ...humanoid.parts import ARM, FINGERS, limb_bones
from ...humanoid.stance import Stance
from ...posing.articulation import Hinge, articulate
from ...posing.solver import PoseSolver
from ...posing.tasks import Task
from ...posing.timeline import Timeline
from ...rig.clip import Clip
from ...rig.rotations import nearest_rotations, rigid_transforms, transform_points, turn_vectors
from .arms import Reach
from .tuning import (
    FINGERS_CLOSED,
    FINGERS_OPEN,
    FIRST_FLEXION,
    LIMB_SCHEDULE,
    MOST_FLEXION,
    PLACE_WEIGHT,
    STEADINESS,
    WRIST_BEND,
    WRIST_ROUNDS,
)


class Limb:
    def __init__(self, stance: Stance, side: str, motion: Clip, pad: float) -> None:
        figure, parts = stance.figure, stance.parts
        self._figure, self._clip, self._parts, self._side = figure, motion.transforms, parts, side
        self._fps = motion.fps
        self._bones = limb_bones(parts, ARM, side)
        self._rest = rest = figure.skeleton.heads[self._bones]
        self._frames, self._hinge, self._pad = stance.frames({}), stance.hinge(ARM, side), pad
        self._turns = nearest_rotations(self._clip[:, self._bones, :3, :3])
        self._joints = transform_points(self._clip[:, self._bones], rest)
        self.hand, self.shoulders = self._bones[2], self._joints[:, 0]
        self.facing, _, along = self._frames[f"hand.{side}"].T
        span, knuckle = float(np.linalg.norm(np.diff(rest, axis=0), axis=1).sum()), parts.get(f"middle1.{side}")
        self._palm = 0.17 * span if knuckle is None else float(np.linalg.norm(figure.skeleton.heads[knuckle] - rest[2]))
        self.point = rest[2] + 0.8 * self._palm * along + (pad + 0.2 * self._palm) * self.facing
        self.length = float(np.linalg.norm(np.diff(self._joints[0], axis=0), axis=1).sum()) * (
            1 + self._palm / span / 2
        )
        chest = nearest_rotations(self._clip[:, parts.get("chest", parts["hips"]), :3, :3])
        left, self._back, self._up = np.moveaxis(chest @ stance.body, -1, 0)
        self._outwards, self._scale = left if side == "L" else -left, self.length or 1.0
        pivots, turns = self._joints[:, [0, 0, 1, 2]] / self._scale, self._turns[:, [0, 0, 1, 2]]
        hinges, ranges = [Hinge(2, 3, self._hinge)], np.array([0.0, np.pi, np.pi, 0.0])
        self._arm = articulate(np.arange(-1, 3), pivots, turns, hinges, ranges, np.ones(4), MOST_FLEXION)

    def discomfort(self, places: Floats) -> Floats:
        offsets = (places - self.shoulders) / self.length
        behind, across = (offsets * self._back).sum(1) + 0.3, -(offsets * self._outwards).sum(1) - 0.2
        strain = ((np.linalg.norm(offsets, axis=1) - 0.85) / 0.25) ** 2
        discomfort: Floats = strain + 6 * behind.clip(0) ** 2 + 3 * across.clip(0) ** 2
        return discomfort

    def solve(self, reach: Reach) -> dict[int, Floats]:
        weights, offset = reach.weights[:, None], turn_vectors(self._clip[:, self.hand], self.point - self._rest[2])
        wrists, angles = reach.places - offset, (weights * [0, 0, 0, FIRST_FLEXION]).clip(None, self._arm.highest)
        # Where the wrist must be depends on how the hand is turned, and that on where the wrist is.
        for _ in range(WRIST_ROUNDS):
            upper, lower, elbow, wrist = self._reach_wrist(wrists, weights, angles)
            twist, hand = self._turn_hand(lower, unit(wrist - elbow), reach.facings, weights)
            wrists = wrists + 0.7 * (reach.places - turn_vectors(hand, offset) - wrists)
        changes = [
            rigid_transforms(turn, before, after)
            for turn, before, after in zip(
                (upper, twist @ lower, hand), self._joints.swapaxes(0, 1), (self.shoulders, elbow, wrist), strict=True
            )
        ]
        is_idle = (reach.weights == 0)[:, None, None]
        moved = {
            bone: np.where(is_idle, np.eye(4), change) @ self._clip[:, bone]
            for bone, change in zip(self._bones, changes, strict=True)
        }
        return moved | self._curl_fingers(moved[self.hand] @ np.linalg.pinv(self._clip[:, self.hand]), reach.grips)

    def _reach_wrist(self, goals: Floats, weights: Floats, angles: Floats) -> tuple[Floats, ...]:
        """The changes of the upper arm's and the forearm's rotation, and where the elbow and the wrist come to.

        The (F, 4) `angles` of the shoulder and the elbow are improved in place.
        """
        shoulder, elbow, wrist = self._joints.swapaxes(0, 1)
        hinge, line = turn_vectors(self._turns[:, 0], self._hinge), unit(goals - shoulder)
        # An elbow snaps as it straightens, unless the last of the reach is eased.
        span = np.linalg.norm(np.diff(self._joints, axis=1), axis=-1).sum(1, keepdims=True)
        share = np.linalg.norm(goals - shoulder, axis=1, keepdims=True) / span
        own = np.linalg.norm(wrist - shoulder, axis=1, keepdims=True) / span
        eased = np.minimum(share, 0.96) + 0.035 * np.tanh((share - 0.96).clip(0) / 0.035)
        goals = shoulder + line * span * np.minimum(share + weights * (eased - share), np.maximum(own, 0.995))
        task = Task(2, wrist / self._scale, goals / self._scale, np.full_like(weights, PLACE_WEIGHT))
        solver, is_used = (
            PoseSolver(self._arm, Timeline(len(goals), self._fps), LIMB_SCHEDULE, [task]),
            weights[:, 0] > 0,
        )
        finish(solver.improve(angles, np.tile(is_used[:, None], 4), is_used))
        upper, lower = self._arm.corrections(np.arange(len(goals)), angles)[:, 1:3, :3, :3].swapaxes(0, 1)
        hanging = 0.5 * self._outwards + 0.4 * self._back - self._up
        now = turn_vectors(upper, hinge)
        angles = _angle_about(line, now, np.cross(hanging, line))
        swivel = _turning(line, 0.9 * self._steadied(_unwrapped(angles, weights), weights))
        upper, lower = swivel @ upper, swivel @ lower
        moved = shoulder + turn_vectors(upper, elbow - shoulder)
        return upper, lower, moved, moved + turn_vectors(lower, wrist - elbow)

    def _turn_hand(self, lower: Floats, forearm: Floats, facings: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The forearm's share of the twist, and the change of the hand's rotation."""
        hinge = turn_vectors(lower @ self._turns[:, 1], self._hinge) * (1 if self._side == "L" else -1)
        neutral = unit(hinge - forearm * (hinge * forearm).sum(1, keepdims=True))  # the palm, with the thumb up
        aside = np.cross(forearm, neutral)
        # Mirrored beyond a quarter turn, so that a facing which it cannot take does not flip the hand.
        twist = np.arctan2((facings * aside).sum(1), (facings * neutral).sum(1).clip(0) + 0.15)[:, None]
        bend = np.arcsin((facings * forearm).sum(1).clip(-1, 1)).clip(-WRIST_BEND, WRIST_BEND)[:, None]
        flat = np.cos(twist) * neutral + np.sin(twist) * aside
        palm, along = np.cos(bend) * flat + np.sin(bend) * forearm, np.cos(bend) * forearm - np.sin(bend) * flat
        wanted = np.stack([palm, np.cross(along, palm), along], -1) @ self._frames[f"hand.{self._side}"].T
        carried = lower @ self._turns[:, 2]
        x, y, z, w = Rotation.from_matrix(wanted @ carried.swapaxes(1, 2)).as_quat().T
        angles = (2 * np.arctan2((np.stack([x, y, z], 1) * forearm).sum(1), w) + np.pi) % (2 * np.pi) - np.pi
        swing = Rotation.from_matrix(wanted @ carried.swapaxes(1, 2) @ _turning(forearm, -angles)).as_rotvec()
        angles = self._steadied(_unwrapped(angles, weights), weights)
        hand = Rotation.from_rotvec(self._steadied(swing, weights)).as_matrix() @ _turning(forearm, angles) @ lower
        return _turning(forearm, angles / 2), hand

    def _steadied(self, values: Floats, weights: Floats) -> Floats:
        """Smoothed over the frames that count, and then faded by their (F, 1) weights."""
        weighed = np.hstack([weights * values.reshape(len(weights), -1), weights])
        sums = gaussian_filter1d(weighed, STEADINESS * self._fps, axis=0, mode="nearest")
        return (weights * sums[:, :-1] / np.maximum(sums[:, -1:], 1e-12)).reshape(values.shape)

    def _curl_fingers(self, carried: Floats, grips: Floats) -> dict[int, Floats]:
        """Each joint bends by as much as wraps the fingers round what they hold."""
        moved, heads, palm = {}, self._figure.skeleton.heads, self._frames[f"hand.{self._side}"]
        wanted = np.where(
            grips > 0, min(FINGERS_CLOSED, 0.4 * self._palm / (self._pad + 0.1 * self._palm)), FINGERS_OPEN
        )
        for finger in FINGERS[1:]:
            change, above, above_frame = carried, self.hand, palm
            for part in (name for joint in (1, 2, 3) if (name := f"{finger}{joint}.{self._side}") in self._parts):
                bone, frame = self._parts[part], self._frames[part]
                along = unit(turn_vectors(self._clip[:, bone], frame[:, 2]))
                axis = unit(turn_vectors(self._clip[:, bone], frame[:, 1]))
                bent = _angle_about(axis, unit(turn_vectors(self._clip[:, above], above_frame[:, 2])), along)
                head = transform_points(self._clip[:, bone], heads[bone])
                change = change @ rigid_transforms(_turning(axis, np.abs(grips) * (wanted - bent)), head, head)
                moved[bone], above, above_frame = change @ self._clip[:, bone], bone, frame
        return moved


def _angle_about(axes: Floats, starts: Floats, stops: Floats) -> Floats:
    along = (starts * axes).sum(1) * (stops * axes).sum(1)
    angles: Floats = np.arctan2((np.cross(starts, stops) * axes).sum(1), (starts * stops).sum(1) - along)
    return angles


def _unwrapped(angles: Floats, weights: Floats) -> Floats:
    """Continuous, and the short way round where they count most."""
    unwrapped: Floats = np.unwrap(angles)
    return unwrapped + (angles - unwrapped)[weights.argmax()]


def _turning(axes: Floats, angles: Floats) -> Floats:
    return Rotation.from_rotvec(axes * angles[:, None]).as_matrix()
