"""Tasks: what the solver should achieve as nearly as it can, by weighted least squares."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..core.arrays import Floats, Ints
from ..rig.rotations import transform_points, turn_vectors
from .articulation import Articulation, Configuration


@dataclass(frozen=True)
class Task:
    """A point that a joint carries should be at a goal, which its anchor carries. Both are given uncorrected."""

    joint: int
    points: Floats  # (F, 3)
    goals: Floats  # (F, 3)
    weights: Floats  # (F, 3) or (F, 1), of the squared error along each axis
    _: KW_ONLY
    stillness: Floats | None = None  # likewise, of its change on the way to the next frame
    anchors: Ints | int = 0  # (F,) joints
    axes: Floats | None = None  # (F, 3, 3) by rows, if not X, Y and Z
    is_direction: bool = False  # points and goals are vectors, which only turn

    def linearise(self, joints: Articulation, frames: Ints, pose: Configuration) -> tuple[Floats, Floats]:
        """(f, 3) errors, and their (f, 3, D) derivatives."""
        anchors = np.broadcast_to(self.anchors, len(self.points))[frames]
        anchor = pose.corrections[np.arange(len(frames)), anchors]
        move = turn_vectors if self.is_direction else transform_points
        points = move(pose.corrections[:, self.joint], self.points[frames])
        axes = (np.eye(3) if self.axes is None else self.axes[frames]) @ anchor[:, :3, :3].swapaxes(1, 2)
        wrenches = np.concatenate([np.cross(points[:, None], axes), axes * (not self.is_direction)], -1)
        # A coordinate that carries the anchor as well changes nothing.
        carried = joints.carries[self.joint] - joints.carries[anchors]
        errors = turn_vectors(axes, points - move(anchor, self.goals[frames]))
        return errors, carried[:, None] * (wrenches @ pose.twists.swapaxes(1, 2))


@dataclass(frozen=True)
class Link(Task):
    """The point should be at an offset from its goal, along the world's axes however its anchor turns."""

    offsets: Floats  # (F, 3)

    def linearise(self, joints: Articulation, frames: Ints, pose: Configuration) -> tuple[Floats, Floats]:
        ours, theirs = (
            Task(joint, points, goals, self.weights).linearise(joints, frames, pose)
            for joint, points, goals in (
                (self.joint, self.points, self.offsets),
                (int(self.anchors), self.goals, 0 * self.goals),
            )
        )
        return ours[0] - theirs[0], ours[1] - theirs[1]
