"""The detector's and the resolver's kernels, against references that are slow and plain."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy import sparse

from supple import ShapeKeys, SuppleError, find_collisions, finish, untangle_motion
from supple.core.linalg.sparse import table_to_matrix
from supple.geometry import proxy
from supple.geometry.proxy import find_proxy
from supple.rig.deformer import Deformer
from supple.tools.untangle import escape
from supple.tools.untangle.body_clip import BodyClip
from supple.tools.untangle.detector import DIRECTIONS, Detector
from supple.tools.untangle.model import prepare_collisions
from supple.tools.untangle.presses import find_presses
from tests.backend.test_untangle import BONES, DOLL, FIGURE, pose
from tests.backend.test_untangle_give import ARM, ARM_IN_THE_BELLY, on, soft, sunk
from tests.bipeds import perform

CPU = torch.device("cpu")


def sinking(count=7):
    """An arm that goes ever deeper into the belly, and a knee into the other."""
    turns = {"upper_arm.L": np.outer(np.linspace(1.4, 1.7, count), [0, 1, 0]), "thigh.L": [0, 0.25, 0]}
    return perform(FIGURE, BONES, np.zeros((count, 3)), turns)


def penetrations(motion, device=CPU):
    poses = BodyClip(body := finish(prepare_collisions(DOLL)), motion)
    detector = Detector(body, device)
    return detector.penetrations(poses.transforms, poses.key_values), detector, poses


def test_penetrations_are_the_same_with_any_threads_and_company(monkeypatch):
    together = penetrations(motion := sinking())[0]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    threaded, alone = penetrations(motion)[0], penetrations(replace(motion, transforms=motion.transforms[5:6]))[0]
    assert len(alone) > 2
    for name in ("pieces", "centres", "slides", "depths"):
        np.testing.assert_array_equal(getattr(threaded, name), getattr(together, name))
        np.testing.assert_array_equal(getattr(alone, name), getattr(together, name)[together.frames == 5])


def test_presses_can_be_left_out():
    body = finish(prepare_collisions(DOLL))
    poses, presses = BodyClip(body, sinking()), find_presses(body, np.full(len(DOLL.vertices), 0.02))
    detector = Detector(body, CPU, presses=presses)
    every, deep = (detector.penetrations(poses.transforms, poses.key_values, each) for each in (True, False))
    assert 0 < len(deep) < len(every)
    np.testing.assert_array_equal(deep.crossings.triangles, every.take(~every.is_press).crossings.triangles)


def test_the_batched_path_finds_the_same_collisions(monkeypatch):
    keys = ShapeKeys(np.outer(on(*ARM), [0.0, 0.02, 0.0])[None], np.linspace(0, 1, 7)[:, None])
    expected = finish(find_collisions(DOLL, sinking(), shape_keys=keys, device="cpu"))
    monkeypatch.setattr(Deformer, "is_batched", True)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    found = finish(find_collisions(DOLL, sinking(), shape_keys=keys))
    assert [replace(event, depth=0) for event in found.events] == [replace(each, depth=0) for each in expected.events]
    np.testing.assert_allclose(found.depths, expected.depths, atol=1e-3)


def test_two_arms_are_parted_once_both_are_out_of_the_body():
    found, detector, _ = penetrations(sinking())
    segments = detector.body.segments
    left, right = segments.of_kind("hand")
    some = replace(
        found.take(np.arange(len(found)) < 5),
        frames=np.array([0, 0, 1, 1, 2]),
        segments=np.array([[left, right], [right, 0], [left, right], [right, 0], [left, right]]),
        depths=np.array([0.1, 0.1, 0.1, 0.01, 0.1]),
    )
    assert escape.in_turn(segments, some).frames.tolist() == [0, 1, 1, 2]
    assert escape.in_turn(segments, some).segments[0].tolist() == [right, 0]


def test_a_slide_parts_the_hulls_of_both_pieces():
    found, detector, poses = penetrations(pose({"thigh.L": [0, 0.25, 0]}))
    body = detector.body
    sites = detector.following(body.sampling[body.sites])(poses.transforms, poses.key_values)[0]
    feet = np.flatnonzero(np.isin(found.segments, body.segments.of_kind("foot")).any(1))
    assert len(feet)
    for at in feet:
        first, second = (sites[hull[hull >= 0]] @ DIRECTIONS.T for hull in body.hulls[found.pieces[at]])
        np.testing.assert_allclose(found.slides[at], second.max(0) - first.min(0), atol=1e-5)


def test_shape_keys_of_another_mesh_are_refused():
    with pytest.raises(SuppleError, match="shape keys do not fit"):
        finish(find_collisions(DOLL, sinking(), shape_keys=ShapeKeys(np.ones((1, 10, 3)), np.ones((7, 1)))))


def test_a_proxy_follows_a_change_of_skinning_and_of_names(monkeypatch):
    monkeypatch.setattr(proxy, "_DENSE", 0)
    assert finish(find_proxy(DOLL)).character.dual_quaternion is None
    changed = replace(DOLL, name="Other", dual_quaternion=np.ones(len(DOLL.vertices), bool))
    stand_in = finish(find_proxy(changed)).character
    assert stand_in.name == "Other"
    assert stand_in.dual_quaternion.all()


def test_the_cheapest_path_is_the_best_of_all():
    random = np.random.default_rng(0)
    costs, transitions = random.random((4, 8)), random.random((8, 8))
    transitions += transitions.T
    paths = np.array(list(product(range(8), repeat=4)))
    totals = costs[np.arange(4), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    np.testing.assert_array_equal(escape._cheapest_path(costs, transitions), paths[totals.argmin()])


def test_a_choice_is_needy_and_spread_out():
    along, needs = np.array([0.0, 0.001, 0.5, 0.1, 0.2, 0.0]), np.array([1.0, 0.9, 0.3, 0.5, 0.1, 0.2])
    groups, places = np.array([4, 4, 4, 4, 4, 1]), np.outer(along, [1, 0, 0])
    assert escape.spread_choice(groups, needs, places).tolist() == [5, 0, 2, 3]
    assert not len(escape.spread_choice(groups[:0], needs[:0], places[:0]))


def quartered(triangles, count):
    """Each triangle as four; and the matrix that gives their vertices."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, -1, 1)], -1))
    edges, numbers = np.unique(ends @ [count, 1], return_inverse=True)
    (a, b, c), (ab, bc, ca) = triangles.T, numbers.reshape(-1, 3).T + count
    middles = table_to_matrix(np.column_stack(np.divmod(edges, count)), 0.5, count)
    quarters = np.hstack([[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]).T
    return quarters, sparse.csr_array(sparse.vstack([sparse.eye_array(count), middles]))


@pytest.mark.slow
def test_a_dense_mesh_is_pressed_on_its_proxy_and_checked_whole():
    triangles, once = quartered(DOLL.triangles, len(DOLL.vertices))
    triangles, twice = quartered(triangles, once.shape[0])
    finer, motion = twice @ once, pose(ARM_IN_THE_BELLY)
    dense = replace(DOLL, vertices=finer @ DOLL.vertices, triangles=triangles, weights=finer @ DOLL.weights)
    assert len(finish(find_proxy(dense)).vertices) < len(dense.vertices) / 2
    options = {"shape_keys": ShapeKeys(0 * dense.vertices[None], np.ones((1, 1))), "excluded": finer @ on("foot.L") > 0}
    pressed = finish(untangle_motion(dense, motion, give=finer @ soft(0.04), **options))
    assert sunk(pressed.motion, ARM).max() == pytest.approx(0.04, abs=0.007)
    assert not pressed.after.events
    assert finish(find_collisions(dense, pressed.motion)).events
    assert not finish(find_collisions(dense, finish(untangle_motion(dense, pressed.motion)).motion)).events
