"""The pose solver, against finite differences and problems whose answers are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from supple import finish
from supple.core.arrays import UP
from supple.posing.articulation import Hinge, articulate
from supple.posing.limits import Separations
from supple.posing.solver import PoseSolver, Schedule
from supple.posing.tasks import Task
from supple.posing.timeline import Timeline
from supple.rig.clip import find_period
from supple.rig.rotations import transform_points

HIP, KNEE, ANKLE = LEG = np.array([[0, 0, 1.0], [0, -0.1, 0.5], [0, 0, 0]])


def leg(count, slides=False):
    """The world, a pelvis, a hip, a knee and an ankle."""
    pivots, rotations = np.tile([HIP, HIP, *LEG], (count, 1, 1)), np.tile(np.eye(3), (count, 5, 1, 1))
    ranges, hinge = np.array([0, 9.0 * slides, 2, 3, 1]), Hinge(3, 4, np.eye(3)[0])
    return articulate(np.arange(-1, 4), pivots, rotations, [hinge], ranges, np.ones(5), 2.5, [1])


def solve(joints, tasks, limits=(), ease=0.0):
    """The coordinates, and where the ankle comes to."""
    coordinates, frames = np.zeros(joints.lowest.shape), np.arange(len(joints.pivots))
    solver = PoseSolver(joints, Timeline(len(frames), 30), Schedule(ease, 0.1, 1e-4, 40, 0.5), tasks, limits)
    finish(solver.improve(coordinates, np.ones_like(coordinates, bool), frames >= 0))
    return coordinates, transform_points(joints.configure(frames, coordinates).corrections[:, 4], ANKLE)


def reach(goals, weights=1e5):
    goals = np.array(goals, float)
    return Task(4, np.tile(ANKLE, (len(goals), 1)), goals, np.broadcast_to(weights, len(goals))[:, None])


@pytest.mark.parametrize("kind", ["point", "direction", "separation"])
def test_derivatives_are_those_that_differences_give(kind):
    joints, random, frames = leg(30, slides=True), np.random.default_rng(0), np.arange(30)
    points, segments = random.normal(size=(3, 30, 3)), random.integers(5, size=(30, 2))

    def linearise(coordinates):
        pose = joints.configure(frames, coordinates)
        if kind == "separation":
            given = (segments, points[:2].swapaxes(0, 1), np.eye(5)[segments], points[2], np.zeros(30))
            return [each[:, None] for each in Separations(frames, *given).linearise(joints, pose, frames)]
        options = {"anchors": segments[:, 0], "axes": Rotation.from_rotvec(points[2]).as_matrix()}
        return Task(3, *points, is_direction=kind == "direction", **options).linearise(joints, frames, pose)

    now, step = random.normal(0, 0.4, (2, *joints.lowest.shape))
    differences = (linearise(now + 1e-6 * step)[0] - linearise(now - 1e-6 * step)[0]) / 2e-6
    np.testing.assert_allclose((linearise(now)[1] @ step[..., None])[..., 0], differences, atol=1e-5)


def test_a_goal_is_reached_and_the_knee_bends_as_the_law_of_cosines_says():
    goal = np.array([0.2, -0.1, 0.3])
    coordinates, ankles = solve(leg(1), [reach([goal])])
    bone = np.linalg.norm(KNEE - HIP)
    flexions = 2 * np.arccos(np.linalg.norm([goal - HIP, ANKLE - HIP], axis=1) / (2 * bone))
    assert ankles[0] == pytest.approx(goal, abs=1e-3)
    assert coordinates[0, 3] == pytest.approx(flexions[0] - flexions[1], abs=5e-3)


def test_a_knee_stops_at_its_range_and_a_free_pelvis_makes_up_for_it():
    goal = HIP - [0, 0, 0.1]
    assert np.linalg.norm(solve(leg(1), [reach([goal])])[1][0] - HIP) == pytest.approx(1.02 * np.cos(1.25), abs=0.01)
    assert solve(leg(1, slides=True), [reach([goal])])[1][0] == pytest.approx(goal, abs=1e-3)


@pytest.mark.parametrize(("strength", "height"), [(1e6, 0.3), (1e-3, 0.1)])
def test_a_limit_beats_a_task_unless_it_is_weak(strength, height):
    joints = leg(1)
    floor = Separations.from_plane(joints, 4, np.zeros(1, int), ANKLE[None], UP, np.array([0.3]))
    ankles = solve(joints, [reach([[0.1, 0, 0.1]])], [floor.limit(joints, strength)])[1]
    assert ankles[0] == pytest.approx([0.1, 0, height], abs=2e-3)


def test_a_correction_eases_in_and_out_across_windows():
    is_held = np.abs(np.arange(600) - 200) < 5  # where one window ends
    heights = solve(leg(600), [reach([[0, 0, 0.2]] * 600, 1e5 * is_held)], ease=0.1)[1][:, 2]
    assert heights[is_held] == pytest.approx(0.2, abs=2e-3)
    assert np.abs(np.diff(heights)).max() < 0.04 and np.abs(heights[260:]).max() < 1e-3


@pytest.mark.parametrize(("count", "period"), [(31, 30), (30, 30), (22, 0)])
def test_a_cycle_is_found_however_it_travels_and_turns(count, period):
    times = np.arange(count)[:, None] / 30
    heading, swing = (Rotation.from_rotvec(each) for each in (times * UP, np.sin(2 * np.pi * times) * [0.5, 0, 0]))
    rotations = np.stack([heading.as_matrix(), (heading * swing).as_matrix()], 1)
    joints = np.stack([times * [1, 2, 0], times * [1, 2, 0] + (heading * swing).apply(UP.copy())], 1)
    assert find_period(rotations, joints) == period
    assert find_period(rotations, joints, is_loop=True) == (period or count)
