"""Flesh that yields, on two fat columns whose overlap is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse import csgraph
from scipy.spatial.transform import Rotation

from supple import Character, Obstacle, finish
from supple.core.linalg.sparse import strongest
from supple.flesh import field, stretches
from supple.flesh.dent_keys import find_dent_keys
from supple.flesh.dents import press_flesh
from supple.flesh.give import find_give, find_tissue
from supple.flesh.membrane import _green, prepare_membrane
from supple.flesh.playing import PlayedSkin
from supple.flesh.pressing import Press
from supple.flesh.tuning import CONTACT_SLACK
from supple.rig.clip import Clip, ShapeKeys
from supple.rig.deformer import SkinnedPoints
from supple.rig.skinning import Skinning
from tests.props import box
from tests.shapes import chain_weights, skeleton, tube

RADIUS, APART = 0.14, 1.0


def columns(*places, scale=1.0, rings=41, sides=32):
    """Upright, on two bones each."""
    profile = RADIUS * (1 - np.linspace(-0.97, 0.97, rings) ** 4) ** 0.5
    parts = [tube((x, 0, 0.5), (x, 0, 1.3), profile, sides) for x in places]
    points = np.concatenate([each[0] for each in parts] + [[[0, 0, 0], [0, 0.01, 0], [0, 0, 1.8]]])  # a person's size
    triangles = [each[1] + number * len(each[0]) for number, each in enumerate(parts)]
    triangles = np.concatenate([*triangles, [np.arange(3) + len(points) - 3]])
    weights = sparse.block_diag([chain_weights(4 * each[2] - 1.5, 2) for each in parts] + [np.ones((3, 1))], "csr")
    heads = [(x, 0, z) for x in places for z in (0.5, 0.9)] + [(0, 0, 0)]
    parents = [parent for number in range(len(places)) for parent in (len(heads) - 1, 2 * number)] + [-1]
    bones = skeleton(scale * np.array(heads), parents)
    return Character("Columns", bones, scale * points, triangles, sparse.csr_array(weights))


PAIR, ONE = columns(0, APART), columns(0)
COUNT = len(ONE.vertices) - 3
LEFT, RIGHT = slice(COUNT), slice(COUNT, 2 * COUNT)
SOFT = np.ones(len(PAIR.vertices))
NO_KEYS = np.zeros((0, *PAIR.vertices.shape), np.float32)


def closing(overlaps, scale=1.0, **more):
    transforms = np.tile(np.eye(4), (len(overlaps), 5, 1, 1))
    transforms[:, 2:4, 0, 3] = scale * (2 * RADIUS - APART - np.array(overlaps))[:, None]
    return Clip("Closing", transforms, 30.0, **more)


def still(character, shift=0.0):
    transforms = np.tile(np.eye(4), (2, len(character.skeleton.names), 1, 1))
    transforms[..., 0, 3] = shift
    return Clip("Still", transforms, 30.0)


def press(character, clip, give=1.0, **more):
    more.setdefault("softness", np.ones(len(character.vertices)))
    dents = finish(press_flesh(character, clip, give, **more))
    return dents, dents.offsets(np.arange(len(character.vertices)))


def posed(character, clip, offsets, frame=-1):
    skin = SkinnedPoints.linear(character.vertices + offsets[frame], character.weights)
    return skin.posed(clip.transforms[[frame]])[0]


def volume(character, points):
    return np.linalg.det(points[character.triangles[:-1]]).sum() / 6


def test_the_rest_pose_and_a_rigid_body_have_no_dents_and_need_no_keys():
    for clip, give in ((still(PAIR), 1.0), (closing([0.05] * 2), 0.0)):
        dents, offsets = press(PAIR, clip, give)
        keys = finish(find_dent_keys(lambda _, dents=dents: dents, 1, NO_KEYS, 8))
        assert not offsets.any() and not len(keys.offsets) and keys.fit(dents, NO_KEYS)[1] == 0


def test_two_soft_sides_flatten_equally_and_bulge_by_what_they_lose():
    clip = closing([0.06] * 2)
    points = posed(PAIR, clip, offsets := press(PAIR, clip)[1])
    assert points[LEFT, 0].max() == pytest.approx(RADIUS - 0.03, abs=0.005)
    assert points[RIGHT, 0].min() == pytest.approx(RADIUS - 0.03, abs=0.005)
    assert volume(PAIR, points) == pytest.approx(volume(PAIR, posed(PAIR, clip, 0 * offsets)), rel=0.008)
    assert np.hypot(*points[LEFT, :2].T).max() > RADIUS + 0.003


def test_what_is_hard_keeps_its_shape_and_the_soft_side_takes_it_all():
    clip, softness = closing([0.04] * 2), 1.0 * (np.arange(len(SOFT)) < COUNT)
    offsets = press(PAIR, clip, softness=softness)[1]
    points = posed(PAIR, clip, offsets)[LEFT]
    middle = np.abs(points[:, 2] - 0.9) < 0.1
    assert not offsets[:, RIGHT].any()
    assert np.hypot(points[middle, 0] - 2 * RADIUS + 0.04, points[middle, 1]).min() == pytest.approx(RADIUS, abs=0.006)


def test_flesh_gives_no_further_than_it_is_allowed():
    allowed = 0.2 * finish(find_tissue(PAIR, SOFT)).give.max()
    assert allowed < press(PAIR, closing([0.06] * 2), 0.2)[0].deepest < 2 * allowed < 0.03


def test_excluded_skin_touches_nothing():
    assert not press(PAIR, closing([0.05] * 2), excluded=np.arange(len(SOFT)) >= COUNT)[1].any()


def test_the_jiggle_is_pressed_too():
    towards = np.zeros((1, *PAIR.vertices.shape))
    towards[0, LEFT, 0] = 0.06
    dents = press(PAIR, closing([-0.02] * 2), shape_keys=ShapeKeys(towards, np.ones((2, 1))))[0]
    assert dents.deepest == pytest.approx(0.022, abs=0.005)


def test_a_dent_that_is_let_go_swings_back_and_settles():
    place = np.linalg.norm(PAIR.vertices - [RADIUS, 0, 0.9], axis=1).argmin()
    track = press(PAIR, closing([0.05] * 2 + [-0.2] * 20))[1][:, place, 0]
    assert track[2] < 0.5 * track[1] < -0.01
    assert 0.1 < track.max() / -track[1] < 0.4 and abs(track[-1]) < 1e-4


@pytest.fixture(scope="module")
def cycle():
    clip = closing(0.02 + 0.04 * np.sin(np.linspace(0, 2 * np.pi, 31) + 2.5), is_loop=True)
    return press(PAIR, clip)


def test_a_slow_press_neither_flickers_nor_jumps_at_the_seam_of_a_loop(cycle):
    offsets = cycle[1]
    assert np.abs(offsets).max() > 0.025 and (offsets[0] == offsets[-1]).all()
    assert np.abs(np.diff(np.concatenate([offsets[:-1]] * 2), 4, axis=0)).max() / 16 < 0.0006


def test_a_few_keys_from_0_to_1_play_the_dents_and_serve_the_next_clip(cycle):
    dents, offsets = cycle
    keys = finish(find_dent_keys(lambda _: dents, 1, NO_KEYS, 8))
    values, error = keys.fit(dents, NO_KEYS)
    misses = np.linalg.norm(np.tensordot(values, keys.offsets, 1) - offsets, axis=-1)
    assert 1 < len(keys.offsets) <= 8 and values.min() >= 0 and values.max() <= 1
    assert error == pytest.approx(np.sqrt(np.square(misses[np.linalg.norm(offsets, axis=-1) > 0.0036]).mean()), rel=0.3)
    assert misses.max() < 0.004
    assert not len(finish(find_dent_keys(lambda _: dents, 1, keys.offsets, 8)).offsets)


def test_the_keys_of_a_library_serve_each_of_its_clips():
    crossed = closing([0.05] * 2)
    crossed.transforms[:, 2:4, :3, 3] = [-APART, 2 * RADIUS - 0.05, 0]
    library = [press(PAIR, clip)[0] for clip in (closing([0.05] * 2), crossed)]
    both, first = (finish(find_dent_keys(library.__getitem__, count, NO_KEYS, 8)) for count in (2, 1))
    assert max(both.fit(each, NO_KEYS)[1] for each in library) < 0.001 < 0.005 < first.fit(library[1], NO_KEYS)[1]


def test_dents_agree_across_the_unit_and_the_scale_of_the_world():
    clip = closing([0.05] * 2)
    offsets = press(PAIR, clip)[1]
    scaled = replace(clip, transforms=np.diag([3, 3, 3, 1.0]) @ clip.transforms)
    assert np.abs(press(PAIR, scaled)[1] - offsets).max() < 0.001
    assert np.abs(press(columns(0, APART, scale=100), closing([0.05] * 2, 100))[1] / 100 - offsets).max() < 0.006


def test_flesh_flattens_against_the_set():
    wall = box(at=(RADIUS - 0.03 + 0.5, 0, 0.4))
    offsets = press(ONE, still(ONE), obstacles=[Obstacle("Wall", wall.triangles, wall.points[None])])[1]
    assert (ONE.vertices + offsets[-1])[:, 0].max() == pytest.approx(RADIUS - 0.03, abs=0.004)


def test_a_partner_s_flesh_is_left_its_share():
    softness = finish(find_tissue(ONE)).softness
    offsets = press(ONE, still(ONE), softness=softness, partners=[(ONE, still(ONE, 2 * RADIUS - 0.05))])[1]
    assert offsets[-1, :, 0].min() == pytest.approx(-0.027, abs=0.006)


def bent(character, degrees):
    clip, turn = still(character), Rotation.from_rotvec([0, np.radians(degrees), 0]).as_matrix()
    clip.transforms[:, 1, :3, :3], clip.transforms[:, 1, :3, 3] = turn, (np.eye(3) - turn) @ [0, 0, 0.9]
    return clip


def test_a_fold_closes_instead_of_passing_through():
    clip = bent(ONE, 135)
    offsets = press(ONE, clip)[1]
    x, y, z = ONE.vertices.T
    inner = (x > 0.05) & (np.abs(y) < 1e-6) & (np.abs(z - 0.9) < 0.25)

    def buried(offsets):
        """The area of the loop that the inner side makes in a section."""
        x, _, z = posed(ONE, clip, offsets)[inner].T
        return abs(x @ np.roll(z, 1) - z @ np.roll(x, 1)) / 2

    assert buried(0 * offsets) > 0.02 and buried(offsets) < 0.4 * buried(0 * offsets)


def test_the_dent_is_the_least_that_meets_a_wall():
    """Against the same problem in dense matrices, by non-negative least squares."""
    membrane, wall = finish(prepare_membrane(PAIR, SOFT, None)), box(at=(-RADIUS + 0.03 - 0.5, 0, 0.4))
    membrane, skin, count = replace(membrane, swelling=0 * membrane.swelling), membrane.skin, len(membrane.nodes)
    press = Press(membrane, 1.0, [], [Obstacle("Wall", wall.triangles, wall.points[None])], 30.0, 4.4)
    posed = PlayedSkin(PAIR, still(PAIR), np.arange(len(SOFT))).pose(np.arange(1))
    dent = press.press([posed], np.arange(1), press.at_rest())[0]

    depths = -RADIUS + 0.03 - skin.probes.points[:, 0]
    near = np.flatnonzero(depths > -0.01)
    rows, compliance = membrane.to_probes[near].toarray(), membrane.green[:, :count] * np.outer(*[membrane.scales] * 2)
    slacks = CONTACT_SLACK * (skin.compliances[near] / PAIR.size + 1e-4)
    factor = np.linalg.cholesky(rows @ compliance @ rows.T + np.diag(slacks))
    forces = nnls(factor.T, np.linalg.solve(factor, depths[near]))[0]
    assert 10 < np.count_nonzero(forces) < np.count_nonzero(depths > 0)
    assert np.abs(dent - np.outer(compliance @ rows.T @ forces, [1, 0, 0])).max() < 1e-5


def test_the_point_of_a_coarse_elbow_stays_sharp():
    points, triangles, along = tube((0, 0, 0), (0, 0, 1.8), [RADIUS] * 5, 8)
    bones, weights = skeleton([(0, 0, 0), (0, 0, 0.9)], [-1, 0]), sparse.csr_array(chain_weights(2 * along - 0.5, 2))
    offsets = press(arm := Character("Arm", bones, points, triangles, weights), bent(arm, 120))[1][-1]
    outer, inner = (np.linalg.norm(points - [x, 0, 0.9], axis=1).argmin() for x in (-RADIUS, RADIUS))
    assert offsets[outer, 0] < 0.005 and np.linalg.norm(offsets[inner]) > 0.01


def with_shell(character, points, triangles, weights):
    more = (
        np.vstack([character.vertices, points]),
        np.vstack([character.triangles, triangles + len(character.vertices)]),
    )
    return Character("More", character.skeleton, *more, sparse.csr_array(sparse.vstack([character.weights, weights])))


def test_the_flesh_under_an_excluded_garment_still_gives():
    garment = PAIR.vertices[LEFT] * [1.05, 1.05, 1], PAIR.triangles[(PAIR.triangles < COUNT).all(1)], PAIR.weights[LEFT]
    dressed = with_shell(PAIR, *garment)
    offsets = press(dressed, closing([0.06] * 2), excluded=np.arange(len(dressed.vertices)) >= len(SOFT))[1]
    assert offsets[-1, LEFT, 0].min() == pytest.approx(-0.03, abs=0.006)


def test_a_button_is_as_soft_as_what_it_is_sewn_on_and_a_plate_is_hard():
    for size, is_soft in ((0.01, True), (0.1, False)):
        shell = box((0.004, size, size), (RADIUS, 0, 0.8), cuts=1)
        worn = with_shell(ONE, shell.points, shell.triangles, sparse.csr_array([[1.0, 0, 0]] * len(shell.points)))
        softness = finish(find_tissue(worn)).softness[len(ONE.vertices) :]
        assert softness.min() > 0.3 if is_soft else not softness.any()


def test_a_mirrored_world_has_the_same_dents():
    clip = closing([0.05] * 2)
    mirrored = replace(clip, transforms=np.diag([-1.0, 1, 1, 1]) @ clip.transforms)
    assert np.abs(press(PAIR, mirrored)[1] - press(PAIR, clip)[1]).max() < 0.001


def test_stretches_that_are_pressed_side_by_side_join_unseen_on_any_number_of_threads(monkeypatch):
    clip = closing(0.03 + 0.03 * np.sin(np.arange(96) / 5))
    assert len(stretches.find_stretches(PAIR, clip)) == 2
    results = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(press(PAIR, clip)[1])
    monkeypatch.setattr(stretches, "_SHORTEST", np.inf)
    assert np.array_equal(*results) and np.abs(results[0] - press(PAIR, clip)[1]).max() < 0.0005


@pytest.mark.parametrize(("length", "fps"), [(1, 30), (2, 0.1), (91, 30), (1000, 24), (50, 1), (700, 120)])
def test_each_frame_is_shared_out_whole_between_the_stretches(length, fps):
    totals = np.zeros(length)
    for stretch in stretches.find_stretches(PAIR, replace(closing([0.0] * length), fps=fps)):
        is_kept = stretch.weights > 0
        totals[stretch.rows[is_kept]] += stretch.weights[is_kept]
        assert stretch.rows[is_kept].min() >= 0 and is_kept.argmax() >= 0.4 * fps and is_kept[is_kept.argmax() :].all()
    assert totals == pytest.approx(1)


@pytest.mark.parametrize("is_dual", [False, True])
def test_a_played_skin_has_the_jacobians_of_skinning(is_dual):
    arm, vertices = replace(ONE, dual_quaternion=np.full(len(ONE.vertices), is_dual)), np.arange(0, COUNT, 7)
    expected = Skinning(arm, clip := bent(arm, 100), torch.device("cpu")).local_frames(vertices, slice(None))
    played = PlayedSkin(arm, clip, vertices).pose(np.arange(2))
    assert np.abs(played.jacobians - expected.jacobians.permute(3, 0, 1, 2).cpu().numpy()).max() < 1e-4


def test_a_dense_mesh_is_pressed_as_a_lighter_one_is_and_keeps_what_is_painted_firm():
    dense, clip = columns(0, APART, rings=121, sides=112), closing([0.06] * 2)
    softness = 1.0 * (dense.vertices[:, 2] < 1.2)
    assert len(finish(find_tissue(dense, softness)).give) < len(softness) / 2
    assert np.array_equal(finish(find_give(dense, softness))[:-3] > 0, softness[:-3] > 0)
    points = posed(dense, clip, offsets := press(dense, clip, softness=softness)[1])
    is_left = (dense.vertices[:, 0] < APART / 2) & (np.abs(dense.vertices[:, 2] - 0.9) < 0.15)
    assert points[is_left, 0].max() == pytest.approx(RADIUS - 0.03, abs=0.005)
    assert not offsets[:, softness == 0].any()


def test_skin_that_cannot_crease_is_pressed_at_a_high_frame_rate():
    stiff = replace(PAIR, weights=strongest(PAIR.weights, 1))
    dents = press(stiff, replace(closing([0.05] * 2), fps=120.0))[0]
    assert not len(dents.creases) and dents.deepest == pytest.approx(0.027, abs=0.005)


def test_every_number_in_half_precision_is_widened_as_numpy_does():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert np.array_equal(field._single(halves), halves.astype(np.float32), equal_nan=True)


def test_the_membrane_answers_as_the_inverse_of_its_operator_does():
    links = sparse.random(70, 70, 0.05, random_state=0)
    laplacian = sparse.csr_array(csgraph.laplacian(links + links.T))
    inverse = np.linalg.matrix_power(np.eye(70) + 4 * laplacian.toarray(), -2)
    scales = np.diag(inverse) ** -0.5
    assert np.abs(_green(laplacian, 2.0) - inverse * np.outer(scales, scales)).max() < 1e-5
