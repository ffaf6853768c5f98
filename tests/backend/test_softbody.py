from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from supple import (
    Deformation,
    ForceField,
    Obstacle,
    Shape,
    SoftBody,
    SoftSettings,
    SuppleError,
    Surroundings,
    devices,
    finish,
    simulate_soft_bodies,
)
from supple.core.linalg.blocks import solve_blocks
from supple.geometry.closest import TriangleSoup
from supple.physics.barrier import barrier, barrier_response
from supple.physics.material import NeoHookean
from supple.tools.softbody.contact import Contacts
from supple.tools.softbody.island import Island
from supple.tools.softbody.live import Hand
from supple.tools.softbody.simulation import start_simulation
from supple.tools.softbody.tuning import ROLLING_DRAG

from ..props import ball, box, joined, stool

WEIGHTLESS = (0.0, 0.0, 0.0)


def soft(shape, preset="RUBBER", handles=5, **given):
    settings = {name: given.pop(name) for name in list(given) if name in SoftSettings.declared()}
    return SoftBody(shape, SoftSettings(preset=preset, handles=handles, **settings), **given)


def run(bodies, frames, **world):
    """Each body's (frames, V, 3) points, and the notes."""
    result = finish(simulate_soft_bodies(bodies, frames, Surroundings(**world)))
    return *(np.array([each.positions(frame) for frame in range(frames)]) for each in result.deformations), result.notes


def obstacle(shape, placements=None):
    return Obstacle(
        shape.name, shape.triangles, shape.points[None], np.eye(4)[None] if placements is None else placements
    )


def sheet(corners):
    return Shape("Sheet", np.array(corners, float), np.array([[0, 1, 2], [0, 2, 3]]))


def moving(offsets):
    placements = np.tile(np.eye(4), (len(offsets), 1, 1))
    placements[:, :3, 3] = offsets
    return placements


GROUND = sheet([(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)])


def test_free_fall_follows_the_parabola():
    points, _ = run([soft(box(), "JELLY", velocity=(1.0, 0.0, 2.0))], 25)
    seconds = np.arange(25)[:, None, None] / 24
    assert np.abs(points - (points[0] + seconds * [1, 0, 2] + seconds**2 * [0, 0, -9.81 / 2])).max() < 0.004


def test_a_spinning_body_keeps_its_spin():
    (deformation,) = finish(
        simulate_soft_bodies([soft(ball(), spin=(0, 0, 3.0))], 25, Surroundings(gravity=WEIGHTLESS))
    ).deformations
    assert Rotation.from_matrix(deformation.rigid_motion[-1, :3, :3]).as_rotvec() == pytest.approx([0, 0, 3], abs=0.05)


@pytest.mark.parametrize("other", ["JELLY", "RIGID"])
def test_a_collision_keeps_momentum_and_pushes_the_other_body(other):
    bodies = [soft(ball(), velocity=(3.0, 0.0, 0.0)), soft(box((0.7, 0.7, 0.7), (1.2, 0.1, -0.3)), other)]
    simulation = finish(start_simulation(bodies, Surroundings(gravity=WEIGHTLESS), devices.choose_device("auto")))
    for _ in range(20):
        list(simulation.advance())
        (centre, box_points) = simulation.bodies[0].coordinates[0], simulation.bodies[1].nodes
        assert np.linalg.norm(box_points - centre, axis=1).min() > 0.3
    first, second = (body.mass * body.history.velocity[0] for body in simulation.bodies)
    assert first + second == pytest.approx([3 * simulation.bodies[0].mass, 0, 0], abs=1e-3 * simulation.bodies[0].mass)
    assert second[0] > 0.3 * (first + second)[0]


@pytest.mark.parametrize("on_mesh", [False, True])
@pytest.mark.parametrize("degrees", [24, 29, 40])
def test_a_block_slides_only_beyond_its_friction_angle(degrees, on_mesh):
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))  # a friction of 0.5 holds to 26.6 degrees
    under = {"obstacles": [obstacle(GROUND)]} if on_mesh else {"floor": 0.0}
    points, _ = run([soft(box((1, 1, 0.25)), friction=0.5)], 37, gravity=(9.81 * sine, 0, -9.81 * cosine), **under)
    first, second, third = points[[12, 24, 36], :, 0].mean(1)
    assert (first - 2 * second + third) / 0.25 == pytest.approx(max(9.81 * (sine - 0.5 * cosine), 0), abs=0.03)
    assert degrees > 26.6 or third - first < 0.002


def test_a_cantilever_rings_at_the_frequency_of_beam_theory():
    beam = box((1.0, 0.1, 0.1))
    body = soft(
        beam, "CUSTOM", 12, young=1e7, poisson=0.0, density=1000.0, damping=0.0, pinned=beam.points[:, 0] < -0.49
    )
    points, _ = run([body], 121, fps=60, substeps=2, gravity=(0, 0, -1.0))
    tip = points[:, beam.points[:, 0] > 0.49, 2].mean(1)
    swing = tip - (tip.max() + tip.min()) / 2
    rising = np.flatnonzero((swing[:-1] < 0) & (swing[1:] >= 0))
    crossings = (rising + swing[rising] / (swing[rising] - swing[rising + 1])) / 60
    assert 2 * np.pi / np.diff(crossings).mean() == pytest.approx(3.516 * (1e7 * 0.01 / 12 / 1000) ** 0.5, rel=0.06)


def test_derivatives_match_finite_differences():
    world = Surroundings(floor=0.0)
    bodies = [soft(box(), "FOAM", 3, friction=0.0), soft(ball(at=(0, 0, 1.5)), "JELLY", 3, friction=0.0)]
    simulation = finish(start_simulation(bodies, world, devices.choose_device("auto")))
    inertias = {body: body.inertia(body.history.plan(0.02), (0, 1), world) for body in simulation.bodies}
    island = Island(
        inertias, simulation._collisions.find(simulation._skins(), simulation._expected_travels(0, 2), (0, 1)), {}
    )
    change, along = 0.003 * np.random.default_rng(0).normal(size=(2, sum(body.free for body in inertias), 3))
    _, gradient, step = island.descend(change)
    slope = (island.energy(change + 1e-5 * along) - island.energy(change - 1e-5 * along)) / 2e-5
    assert slope == pytest.approx(float((gradient * along).sum()), rel=1e-4)
    curved = (island.descend(change + 1e-6 * step)[1] - island.descend(change - 1e-6 * step)[1]) / 2e-6
    assert np.linalg.norm(curved + gradient) < 1e-3 * np.linalg.norm(gradient)

    elasticity = simulation.bodies[0].elasticity
    crushed = simulation.bodies[0].coordinates * [1.0, 1.1, 0.4] + change[: simulation.bodies[0].free]
    along = along[: len(crushed)]
    strain, more, less = (elasticity.strain(crushed + sign * 1e-5 * along) for sign in (0, 1, -1))
    assert (more.energy - less.energy) / 2e-5 == pytest.approx((strain.pulls * along).sum(), rel=1e-5)
    curved = (more.pulls - less.pulls).ravel() / 2e-5
    for precise in (True, False):
        hessian = elasticity.hessian(strain, precise=precise)
        assert np.linalg.norm(hessian @ along.ravel() - curved) < 1e-4 * np.linalg.norm(curved)

    # Stretched without crushing, it is the material that Jiggle has, and capping the pressure keeps it definite.
    body, stretch = simulation.bodies[0], np.array([[1.3, 0.2, 0], [0, 0.8, 0], [0.1, 0, 0.9]])
    material, shift = NeoHookean(body.given.settings.material.poisson), stretch - np.eye(3)
    linear = np.square(shift + shift.T).sum() / 4 + material.lame_ratio / 2 * np.trace(shift) ** 2
    density = linear + float(material.beyond_linear(torch.from_numpy(shift[:, :, None]))[0])
    volume = body.mass / body.given.settings.material.density
    assert elasticity.strain(body.coordinates @ stretch.T).energy == pytest.approx(density * volume)
    true, capped = (np.linalg.eigvalsh(elasticity.hessian(strain, definite=each))[0] for each in (False, True))
    assert true < 0 and capped > 1e-6 * true


def test_frictions_derivatives_match_finite_differences():
    world = Surroundings(floor=0.003)  # all is pressed together a little, so that friction has loads
    bodies = [soft(box((1, 1, 0.4)), handles=2), soft(box((0.6, 0.6, 0.3), (0, 0, 0.398)), handles=2)]
    simulation = finish(start_simulation(bodies, world, devices.choose_device("auto")))
    inertias = {body: body.inertia(body.history.plan(0.02), (0, 1), world) for body in simulation.bodies}
    touches = simulation._collisions.find(simulation._skins(), simulation._expected_travels(0, 1), (0, 1))
    sizes = [body.free for body in inertias]

    def friction(change):
        """Its energy, gradient and Hessian, under the loads that a step starts with."""
        energy, gradient = 0.0, np.zeros_like(change)
        blocks = {(number, number): np.zeros((3 * size, 3 * size)) for number, size in enumerate(sizes)}
        for touch in touches:
            contacts = Contacts(touch, inertias, 1.0)
            contacts._table.scales[:] = 0.0  # without the barrier
            energy += (linearised := contacts.linearise(change, gradient))
            assert linearised == contacts.energy(change)
            contacts.add_hessian(blocks)
        return energy, gradient.ravel(), np.block([[blocks[0, 0], blocks[1, 0].T], [blocks[1, 0], blocks[1, 1]]])

    direction, along = np.random.default_rng(0).normal(size=(2, sum(sizes), 3))
    for slip in (1e-6, 1e-5, 1e-3):  # sticking, giving way and sliding
        change, nudge = slip * direction, 1e-5 * slip * along
        (_, gradient, hessian), more, less = friction(change), friction(change + nudge), friction(change - nudge)
        assert (more[0] - less[0]) / 2 / (gradient @ nudge.ravel()) == pytest.approx(1, rel=1e-5)
        curved = (more[1] - less[1]) / 2
        assert np.linalg.norm(hessian @ nudge.ravel() - curved) < 1e-3 * np.linalg.norm(curved)

    (touch,) = (touch for touch in touches if len(touch.rows) == 2)
    contacts, change = Contacts(touch, inertias, 1.0), 1e-3 * direction
    table, changes = contacts._table, np.split(change, sizes[:1])
    table.loads[:] = 0.0  # and without friction, the barrier is the one that Jiggle has
    parted = sum(touch.rows[body] @ each for body, each in zip(inertias, changes, strict=True))
    gaps = table.gaps + (parted * table.normals).sum(1) / min(body.skin.margin for body in inertias)
    assert contacts.energy(change) == pytest.approx(table.scales @ barrier(torch.from_numpy(gaps)).numpy())
    assert contacts.least_gap(change) == pytest.approx(gaps.min()) and gaps.min() < 1


@pytest.mark.parametrize("sizes", [(1,), (5,), (13,), (14,), (24, 9, 31)])
def test_blocks_are_solved_as_the_whole_matrix_would_be(sizes):
    random, parts = np.random.default_rng(0), np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    root, side = random.normal(size=(sum(sizes),) * 2), random.normal(size=sum(sizes))
    matrix = root @ root.T + sum(sizes) * np.eye(len(root))

    def solve(whole):
        pairs = [
            (row, column)
            for row in range(len(parts))
            for column in range(row + 1)
            if whole[np.ix_(parts[row], parts[column])].any()
        ]
        return solve_blocks(
            {(a, b): whole[np.ix_(parts[a], parts[b])] for a, b in pairs}, [side[part] for part in parts]
        )

    if len(parts) > 2:  # a block that only elimination fills
        matrix[np.ix_(parts[2], parts[1])], matrix[np.ix_(parts[1], parts[2])] = 0.0, 0.0
    assert np.concatenate(solve(matrix)) == pytest.approx(np.linalg.solve(matrix, side))
    for wrong in (-1.0, np.nan):
        matrix[-1, -1] = wrong
        assert solve(matrix) is None


def test_a_motion_is_bounded_by_its_furthest_probe():
    (body,) = finish(start_simulation([soft(box(), handles=2)], Surroundings(), devices.choose_device("auto"))).bodies
    change = np.random.default_rng(0).normal(size=body.coordinates.shape)
    moves, (shift, spread) = body.skin.rows @ change, body.skin.motion(change)
    assert body.skin.place(change) == pytest.approx(moves) and shift == pytest.approx(moves.mean(0))
    assert spread == pytest.approx(np.linalg.norm(moves - shift, axis=1).max(), rel=1e-5)


def test_damping_turns_with_a_body_and_spares_its_rigid_motion():
    (body,) = finish(start_simulation([soft(stool(), handles=3)], Surroundings(), devices.choose_device("auto"))).bodies
    rest, turn = body.coordinates, Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix()
    still, turned, touching = (
        body._vibration.damping(*each)
        for each in ((rest, rest, False), (rest @ turn.T, rest, False), (rest, rest, True))
    )
    each = np.kron(np.eye(len(rest)), turn)
    assert turned == pytest.approx(each @ still @ each.T, abs=1e-6 * still.max())
    spin, travel = np.cross([1.0, 2.0, 3.0], rest), np.zeros_like(rest)
    spin[0], travel[0] = 0.0, 1.0
    assert np.abs(still @ (spin + travel).ravel()).max() < 1e-9 * still.max()
    assert touching @ (spin + travel).ravel() == pytest.approx(ROLLING_DRAG / body.size**0.5 * spin.ravel(), abs=1e-6)


def test_friction_takes_its_share_of_an_impact_within_the_same_step():
    body = soft(box((1, 1, 0.2)), "RIGID", friction=0.3, velocity=(1.5, 0.0, -1.0))
    points, _ = run([body], 2, gravity=WEIGHTLESS, floor=0.0, substeps=1)
    along, _, up = 24 * (points[1] - points[0]).mean(0) - body.velocity
    assert up > 0.8 and -along / up == pytest.approx(0.3, abs=0.03)


def test_a_light_body_under_a_heavy_one_is_not_pressed_through_the_floor():
    light = soft(box((1, 1, 0.2)), "CUSTOM", 2, young=1e9, density=1.0)
    below, _, _ = run([light, soft(box((0.8, 0.8, 0.5), (0, 0, 0.2)), "RIGID")], 5, floor=0.0)
    assert below[..., 2].min() > -0.01


def test_a_body_that_travels_with_its_pins_is_not_dragged_by_its_damping():
    shape, motion = box((0.3, 0.3, 1.0)), moving(np.outer(np.arange(8) / 24, [2.0, 0, 0]))
    body = soft(shape, "PLUSH", 2, pinned=shape.points[:, 2] > 0.99, pin_motion=motion, velocity=(2.0, 0.0, 0.0))
    points, _ = run([body], 8, gravity=WEIGHTLESS)
    assert np.abs(points - shape.points - motion[:, None, :3, 3]).max() < 1e-3


def test_the_barrier_and_its_response_agree():
    gaps = torch.linspace(-1.01, 1.51, 60).double()
    forces, stiffnesses = barrier_response(gaps)
    assert torch.allclose((barrier(gaps - 1e-6) - barrier(gaps + 1e-6)) / 2e-6, forces, atol=1e-5)
    assert torch.allclose(
        (barrier_response(gaps - 1e-6)[0] - barrier_response(gaps + 1e-6)[0]) / 2e-6, stiffnesses, atol=1e-5
    )


def test_closest_points_match_a_dense_search():
    random = np.random.default_rng(0)
    corners, points = random.normal(size=(30, 1, 3)) + random.normal(size=(30, 3, 3)), random.normal(size=(50, 3))
    which, triangles, places = TriangleSoup(corners).closest(points, 10.0)
    found = np.linalg.norm(np.einsum("nc,nci->ni", places, corners[triangles]) - points[which], axis=1)
    dense = (random.dirichlet([0.5] * 3, 4000) @ corners).reshape(-1, 3)
    searched = np.array([np.linalg.norm(dense - point, axis=1).min() for point in points])
    assert (found <= searched + 1e-9).all() and (searched - found).max() < 0.05


@pytest.mark.parametrize("basis", ["NEURAL", "REFINED", "EXACT"])
def test_pins_follow_their_motion_exactly_and_the_rest_trails(basis):
    shape = box((0.3, 0.3, 1.0))
    pinned, motion = shape.points[:, 2] > 0.99, moving(np.outer(np.sin(np.arange(16) / 3), [0.4, 0, 0]))
    motion[:, :3, :3] = Rotation.from_rotvec(np.outer(np.arange(16), [0.02, 0, 0.05])).as_matrix()
    points, _ = run([soft(shape, "JELLY", basis=basis, pinned=pinned, pin_motion=motion)], 16)
    lag = np.linalg.norm(points - (shape.points @ motion[:, :3, :3].swapaxes(1, 2) + motion[:, None, :3, 3]), axis=2)
    assert lag[:, pinned].max() < 1e-9
    assert 0.05 < lag.max() < 1.0


def test_painted_stiffness_holds_a_beam_up():
    beam = box((1.0, 0.2, 0.2))
    plain = soft(beam, "CUSTOM", young=2e6, damping=8.0, pinned=beam.points[:, 0] < -0.49)
    sags = [
        -run([body], 30)[0][-1, :, 2].min() for body in (plain, replace(plain, stiffening=np.ones(len(beam.points))))
    ]
    assert sags[0] / sags[1] == pytest.approx(30, rel=0.15)


@pytest.mark.parametrize(("kind", "expected"), [("WIND", (0, 0, 2)), ("FORCE", (2, 0, 0)), ("VORTEX", (0, 2, 0))])
def test_fields_accelerate_a_body_by_their_strength(kind, expected):
    field = ForceField(kind, moving([(-50.0, 0, 0)]), np.array([2.0]))
    points, _ = run([soft(ball(), "RIGID")], 13, gravity=WEIGHTLESS, fields=[field])
    assert (points[12] - points[0]).mean(0) / 0.125 == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("preset", ["JELLY", "FOAM", "RIGID"])
def test_a_fast_body_does_not_tunnel_through_a_thin_wall(preset):
    wall = sheet([(2, -9, -9), (2, 9, -9), (2, 9, 9), (2, -9, 9)])
    points, _ = run(
        [soft(ball(0.15), preset, velocity=(25.0, 0, 0))], 6, gravity=WEIGHTLESS, obstacles=[obstacle(wall)]
    )
    assert 1.7 < points[..., 0].max() < 2.005


def test_a_rod_thinner_than_the_probes_spacing_carries_a_body():
    rods = [obstacle(box((3, 0.004, 0.004), (0, y, 0), cuts=1)) for y in (-0.317, 0.293)]
    points, _ = run([soft(box((1, 1, 0.3), (0, 0, 0.1)))], 20, obstacles=rods)
    assert points[-1, :, 2].mean() == pytest.approx(0.15, abs=0.03)


def test_a_moving_collider_lifts_and_carries_a_body():
    path = np.outer(1 - np.cos(np.arange(25) * np.pi / 24), [0.15, 0, 0.25])
    points, _ = run([soft(box((1, 1, 0.4)), friction=1.0)], 25, obstacles=[obstacle(GROUND, moving(path))])
    assert (points[-1] - points[0]).mean(0) == pytest.approx(path[-1], abs=0.015)


def test_stacked_bodies_rest_without_overlap():
    bodies = [soft(box((1, 1, 0.4)), "PLUSH"), soft(box((0.6, 0.6, 0.3), (0.05, 0.03, 0.7)), "RIGID")]
    below, above, notes = run(bodies, 56, floor=0.0)
    to_rest = np.linalg.lstsq(np.pad(above[-1], ((0, 0), (0, 1)), constant_values=1), above[0], rcond=None)[0]
    seen = below[-1] @ to_rest[:3] + to_rest[3] - [0.05, 0.03, 0.85]  # from the middle of the rigid block
    assert (np.abs(seen) - [0.3, 0.3, 0.15]).max(1).min() == pytest.approx(0, abs=0.01)
    assert np.abs(above[-1] - above[-2]).max() < 1e-3 and not notes


@pytest.mark.parametrize("under", ["floor", "mesh", "body"])
def test_a_body_that_starts_overlapped_is_eased_out_with_a_note(under):
    others = [soft(box((2, 2, 0.5), (0, 0, -0.5), name="Bed"))] if under == "body" else []
    world = {"floor": {"floor": 0.0}, "mesh": {"obstacles": [obstacle(GROUND)]}, "body": {"floor": -0.5}}[under]
    points, *_, notes = run([soft(ball(at=(0, 0, 0.38))), *others], 36, **world)
    assert points[-1, :, 2].min() == pytest.approx(0, abs=0.04) and points[..., 2].max() < 1.1
    assert "'Ball'" in notes[0] and "overlapping" in notes[0]


def test_two_bodies_in_one_place_do_not_explode():
    first, second, notes = run(
        [soft(ball(at=(0, 0, 0.5)), "JELLY"), soft(ball(at=(0.01, 0, 0.5)), "JELLY")], 12, floor=0.0
    )
    assert np.abs([first, second]).max() < 1.5 and notes


def test_presets_look_alike_at_any_scale():
    def squash(scale):
        shape = stool()
        points, _ = run(
            [soft(Shape("Stool", shape.points * scale, shape.triangles), "PLUSH", 8)],
            20,
            fps=24 / scale**0.5,
            substeps=2,
            floor=0.0,
        )
        return points[-1] / scale

    assert np.abs(squash(0.01) - squash(100.0)).max() < 0.01


def test_the_hand_lifts_a_body_and_lets_it_go():
    simulation = finish(
        start_simulation([soft(ball(at=(0, 0, 0.5)))], Surroundings(floor=0.0), devices.choose_device("auto"))
    )
    hand, ahead, heights = Hand(simulation.bodies), np.array([0.0, 1.0, 0.0]), []
    assert not hand.grab(np.array([3.0, -5, 0.9]), ahead)
    assert hand.grab(np.array([0.0, -5, 0.9]), ahead)
    hand.pull(np.array([0.0, -5, 2.0]), ahead)
    for frame in range(40):
        list(simulation.advance())
        heights.append(float(simulation.bodies[0].coordinates[0, 2]))
        if frame == 19:
            hand.release()
    assert heights[19] > 1.3 and min(heights[20:]) < 0.6


def test_a_stored_deformation_comes_back_or_says_why_not():
    (deformation,) = finish(simulate_soft_bodies([soft(ball(), handles=2)], 3)).deformations
    data, points = deformation.to_bytes(), deformation.points
    assert (Deformation.from_bytes(data, "Ball", points).positions(2) == deformation.positions(2)).all()
    with pytest.raises(SuppleError, match="damaged"):
        Deformation.from_bytes(data[:-99], "Ball", points)
    with pytest.raises(SuppleError, match="lost points"):
        Deformation.from_bytes(data, "Ball", points[1:])


@pytest.mark.parametrize(
    "given", [{"young": 0.0}, {"young": np.nan}, {"poisson": 0.5}, {"density": -1.0}, {"damping": -1.0}]
)
def test_impossible_materials_are_refused(given):
    with pytest.raises(SuppleError, match="cannot be"):
        SoftSettings(**given)


@pytest.mark.parametrize(("held", "message"), [(False, "is empty"), (True, "is pinned")])
def test_pinning_nothing_or_everything_is_refused(held, message):
    with pytest.raises(SuppleError, match=f"'Ball' {message}"):
        run([soft(ball(), pinned=np.full(600, held))], 2)


@pytest.mark.slow
def test_jelly_that_is_flattened_on_a_collider_springs_back_and_leaves_it():
    points, _ = run([soft(ball(0.2, (0, 0, 0.3)), "JELLY", 16, velocity=(0, 0, -7.0))], 8, obstacles=[obstacle(GROUND)])
    assert np.ptp(points[-1, :, 2]) > 0.3 and points[-1, :, 2].min() > 0.01


def test_a_cube_of_eight_corners_carries_its_weight():
    points, _ = run([soft(box(cuts=1), "JELLY", 16)], 24, floor=0.0)
    assert points[..., 2].max(1).min() > 0.85


def test_a_body_too_large_to_feel_another_is_refused():
    with pytest.raises(SuppleError, match="make it a collider"):
        run([soft(GROUND), soft(ball())], 2)


def test_what_is_at_rest_costs_no_steps_until_the_hand_stirs_it():
    simulation = finish(
        start_simulation([soft(box((1, 1, 0.4)))], Surroundings(floor=0.0), devices.choose_device("auto"))
    )
    for _ in range(60):
        list(simulation.advance())
    assert simulation.steps < 60
    Hand(simulation.bodies).grab(np.array([0.0, -5, 0.2]), np.array([0.0, 1, 0]))
    assert list(simulation.advance())


def clamp(gap=0.12):
    """A long upper jaw that droops onto the lower one, and which of its points are the upper's free end."""
    lower, hinge = box((1.0, 0.3, 0.12), cuts=20), box((0.12, 0.3, 0.2 + gap), (-0.44, 0, 0), cuts=10)
    shape = joined(lower, hinge, box((0.9, 0.2, 0.1), (-0.05, 0, 0.12 + gap), cuts=20))
    is_upper = np.arange(len(shape.points)) >= len(lower.points) + len(hinge.points)
    return shape, is_upper & (shape.points[:, 0] > 0.2)


@pytest.mark.parametrize("is_cloud", [False, True])
def test_with_self_collision_a_drooping_part_comes_to_rest_on_the_body(is_cloud):
    shape, is_tip = clamp()
    shape = replace(shape, triangles=shape.triangles[:0]) if is_cloud else shape
    given = {"preset": "CUSTOM", "young": 1e5, "damping": 5.0, "pinned": shape.points[:, 2] < 0.01}
    (through, _), (resting, notes) = (run([soft(shape, self_collision=on, **given)], 50) for on in (False, True))
    assert through[-1, is_tip, 2].min() < 0.06
    assert resting[:, is_tip, 2].min() > 0.09 and resting[-1, is_tip, 2].min() < 0.14
    assert np.abs(resting[-1] - resting[-5]).max() < 0.001 and not notes


@pytest.mark.parametrize("gap", [0.0, -0.03, 0.004])
def test_parts_that_touch_or_overlap_at_rest_are_not_pushed_apart(gap):
    points, notes = run([soft(clamp(gap)[0], "JELLY", self_collision=True)], 6, gravity=WEIGHTLESS)
    assert np.abs(points - points[0]).max() < 1e-5 and not notes
