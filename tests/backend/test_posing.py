"""The pose solver, against finite differences and problems whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from supple import finish
from supple.core.arrays import UP
from supple.posing.articulation import Hinge, articulate
from supple.posing.limits import Separations
from supple.posing.solver import PoseSolver, Schedule
from supple.posing.tasks import Task
from supple.posing.timeline import Timeline
from supple.rig.clip import find_period
from supple.rig.rotations import rigid_transforms, transform_points

HIP, KNEE, ANKLE = LEG = np.array([[0, 0, 1.0], [0, -0.1, 0.5], [0, 0, 0]])


def leg(count, slides=False, hinge_axis=(1, 0, 0)):
    """The world, a pelvis, a hip, a knee and an ankle."""
    pivots, rotations = np.tile([HIP, HIP, *LEG], (count, 1, 1)), np.tile(np.eye(3), (count, 5, 1, 1))
    ranges, hinge = np.array([0, 9.0 * slides, 2, 3, 1]), Hinge(3, 4, np.array(hinge_axis))
    return articulate(np.arange(-1, 4), pivots, rotations, [hinge], ranges, np.ones(5), 2.5, [1])


def solve(joints, tasks, limits=(), ease=0.0, free=True, is_loop=False, where=slice(None)):
    """The coordinates, and where the ankle comes to."""
    coordinates, frames = np.zeros(joints.lowest.shape), np.arange(len(joints.pivots))
    timeline = Timeline(len(frames), 30, is_loop)
    solver = PoseSolver(joints, timeline, Schedule(ease, 0.1, 1e-4, 40, 0.5), tasks, limits)
    finish(solver.improve(coordinates, np.full(coordinates.shape, free), timeline.mask(frames[where])))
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


@pytest.mark.parametrize("are_joined", [False, True])
def test_a_step_is_that_of_a_dense_solver(are_joined):
    """Two limbs, which are solved apart unless a limit joins them. The weaker limits give way."""
    random, count, frames, ease = np.random.default_rng(1), 5, np.arange(5), 1.5
    pivots, rotations = random.normal(size=(count, 3, 3)), np.tile(np.eye(3), (count, 3, 1, 1))
    joints = articulate(np.array([-1, 0, 0]), pivots, rotations, [], np.full(3, 0.12), np.array([0, 1, 2.0]), 3.0)
    now, free = random.normal(0, 0.03, (count, 6)), np.arange(count * 6).reshape(count, 6) % 11 != 4
    points, (weights, stillness) = random.normal(size=(3, count, 3)), 20 * random.random((2, count, 3))
    task = Task(1, points[0], points[0] + 0.3 * points[1], weights, stillness=stillness)
    segments, strengths = np.tile([2, int(are_joined)], (count, 1)), np.array([0.05, 900, 900, 900, 0.05])
    shares, targets = np.eye(3)[segments], np.full(count, 0.2)
    apart = Separations(frames, segments, points[[1, 1]].swapaxes(0, 1), shares, points[2], targets)
    pose = joints.configure(frames, now)
    (errors, slopes), (slacks, rows) = task.linearise(joints, frames, pose), apart.linearise(joints, pose, frames)

    def cost(unknowns):
        step, shortfalls = unknowns[:-count].reshape(now.shape), unknowns[-count:]
        misses, total = errors + (slopes @ step[..., None])[..., 0], now + step
        rough = [total, 0.1**0.5 * step, 2**0.5 * ease * np.diff(total, axis=0), ease**2 * np.diff(total, 2, axis=0)]
        of_task = (weights * misses**2).sum() + (stillness[:-1] * np.diff(misses, axis=0) ** 2).sum()
        return (of_task + (np.vstack(rough) ** 2 @ joints.costs).sum()) / 2 + strengths @ shortfalls

    def room(unknowns):
        return slacks + (rows * unknowns[:-count].reshape(now.shape)).sum(1) + unknowns[-count:]

    bounds = [*zip(((-0.12 - now) * free).ravel(), ((0.12 - now) * free).ravel(), strict=True), *[(0, None)] * count]
    limits = {"type": "ineq", "fun": room}
    reference = minimize(cost, np.zeros(35), bounds=bounds, constraints=limits, tol=1e-9, options={"maxiter": 500})
    assert reference.success and (reference.x[-count:] > 0.01).any()

    schedule, found = Schedule(ease / 30, 0.1, 0.0, 1), now.copy()
    solver = PoseSolver(joints, Timeline(count, 30), schedule, [task], [apart.limit(joints, strengths)])
    finish(solver.improve(found, free, np.ones(count, bool)))
    assert (found - now).ravel() == pytest.approx(reference.x[:-count], abs=3e-3)
    assert np.abs(found).max() == pytest.approx(0.12, abs=1e-3)


def test_corrections_are_those_that_rotation_vectors_give():
    joints, coordinates = leg(1, slides=True), np.random.default_rng(0).normal(size=(1, 10))
    expected = np.eye(4)
    expected[:3, 3] = coordinates[0, :3]
    for pivot, vector in zip(LEG, (coordinates[0, 3:6], [coordinates[0, 6], 0, 0], coordinates[0, 7:]), strict=True):
        expected = expected @ rigid_transforms(Rotation.from_rotvec(vector).as_matrix(), pivot, pivot)
    assert joints.corrections(np.arange(1), coordinates)[0, 4] == pytest.approx(expected)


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


def test_a_correction_eases_across_the_seam_of_a_loop():
    task = reach([[0, 0, 0.2]] * 60, 1e5 * (np.arange(60) == 3))
    heights = np.roll(solve(leg(60), [task], ease=0.1, is_loop=True, where=[3])[1][:, 2], 27)
    assert heights[20] == pytest.approx(heights[40], abs=1e-3) and heights[26] == pytest.approx(heights[34], abs=1e-3)
    assert heights[26] > 0.05
    assert Timeline(60, 30, is_loop=True).widen(np.arange(60) == 3).sum() == 31


def test_stillness_carries_a_task_to_frames_without_weight():
    goals = np.linspace([0, 0, 0.1], [0.2, 0, 0.3], 30)
    task = replace(reach(goals, 1e5 * (np.arange(30) == 0)), stillness=np.full((30, 1), 1e6))
    assert solve(leg(30), [task])[1] == pytest.approx(goals, abs=5e-3)


def test_only_what_is_free_moves():
    free = np.ones((2, 7), bool)
    free[0, 3] = False
    knees = solve(leg(2), [reach([[0, 0, 0.2]] * 2)], free=free)[0][:, 3]
    assert knees[0] == pytest.approx(0, abs=1e-9) and knees[1] > 0.5


def test_the_tightest_of_many_limits_is_kept():
    joints, heights = leg(1), np.random.default_rng(0).permutation(np.linspace(-0.5, 0.3, 300))
    floors = Separations.from_plane(joints, 4, np.zeros(300, int), np.tile(ANKLE, (300, 1)), UP, heights)
    assert solve(joints, [], [floors.limit(joints, 1e6)])[1][0, 2] == pytest.approx(0.3, abs=1e-3)


def test_a_limb_does_not_fall_back_through_a_limit_that_it_has_overshot():
    joints, frames = leg(1), np.zeros(21, int)
    coordinates, ankle = solve(joints, [reach([[0, 0, 0.1]])])
    # Tighter limits that hold nothing, as a floor's do under planted feet.
    idle = Separations.from_plane(joints, 1, frames[1:], np.tile(HIP, (20, 1)), UP, np.full(20, -1e-3))
    floor = Separations.from_plane(joints, 4, frames[:1], ANKLE[None], UP, np.array([0.08]))
    limits = [each.limit(joints, 1e4) for each in (idle, floor)]
    solver = PoseSolver(joints, Timeline(1, 30), Schedule(0.0, 0.1, 1e-4, 1), [], limits)
    finish(solver.improve(coordinates, np.ones(coordinates.shape, bool), np.ones(1, bool)))
    after = transform_points(joints.corrections(frames[:1], coordinates)[:, 4], ANKLE)
    assert ankle[0, 2] == pytest.approx(0.1, abs=1e-3) and after[0, 2] > 0.075


def test_a_knee_keeps_to_its_plane_and_stops_at_straight():
    joints = leg(1, hinge_axis=(0.98, 0, 0.2))
    assert abs(joints.axes[0, 3, 2]) < 0.15
    knee = solve(joints, [reach([[0, -0.6, 0.2]])], free=np.arange(7) == 3)[0][0, 3]
    assert knee == pytest.approx(-2 * np.arctan(0.2), abs=5e-3)


def test_a_limb_points_at_a_goal_that_is_out_of_reach():
    away = np.array([2.0, -1, -2]) / 3
    assert solve(leg(1), [reach([HIP + 4 * away])])[1][0] == pytest.approx(HIP + 1.02 * away, abs=0.01)


@pytest.mark.parametrize(("count", "period"), [(31, 30), (30, 30), (22, 0)])
def test_a_cycle_is_found_however_it_travels_and_turns(count, period):
    times = np.arange(count)[:, None] / 30
    heading, swing = (Rotation.from_rotvec(each) for each in (times * UP, np.sin(2 * np.pi * times) * [0.5, 0, 0]))
    rotations = np.stack([heading.as_matrix(), (heading * swing).as_matrix()], 1)
    joints = np.stack([times * [1, 2, 0], times * [1, 2, 0] + (heading * swing).apply(UP.copy())], 1)
    assert find_period(rotations, joints) == period
    assert find_period(rotations, joints, is_loop=True) == (period or count)


def test_a_goal_that_is_no_number_does_not_pass_for_reached():
    assert np.isnan(solve(leg(3), [reach([[0, 0, np.nan]] * 3)])[0]).any()
