"""The detector and the pieces of the resolver, against independent references."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

from supple import Figure, find_collisions, finish
from supple.core.linalg.tensors import to_tensor
from supple.geometry.crossings import BoxTree, SkinCrossings
from supple.rig.deformer import Deformer, SkinnedPoints
from tests.bipeds import doll, perform


def collisions(character, bones, turns, **options):
    motion = perform(Figure("", character.skeleton), bones, np.zeros((1, 3)), turns)
    return finish(find_collisions(character, motion, **options))


@pytest.mark.parametrize(("is_batched", "piece_count"), [(False, 7), (True, 7), (False, 2600)])
def test_crossings_are_those_that_libigl_finds(device, is_batched, piece_count):
    exact = pytest.importorskip("igl.predicates", reason="needs libigl, the independent reference")
    random, count = np.random.default_rng(0), max(1500, piece_count)
    poses = (random.random((3, count, 1, 3)) + random.normal(0, 0.04, (3, count, 3, 3))).reshape(3, -1, 3)
    poses, triangles = poses.astype(np.float32), np.arange(3 * count).reshape(-1, 3)
    pieces = np.arange(count) % piece_count
    tree = BoxTree(poses[0], triangles, pieces, pieces, ~np.eye(piece_count, dtype=bool))
    if is_batched:
        found = tree.crossings(to_tensor(poses.swapaxes(0, 1), device))
    else:  # each pose is a shape key
        skin = replace(SkinnedPoints.linear(0 * poses[0], sparse.csr_array(np.ones((3 * count, 1)))), key_offsets=poses)
        crossings = SkinCrossings(tree, Deformer(skin, np.zeros((1, 3)), torch.device("cpu")))
        found = crossings(np.tile(np.eye(4), (3, 1, 1, 1)), np.eye(3))
    for index, points in enumerate(poses):
        pairs = exact.find_self_intersections(points.astype(float), triangles)[1]
        expected = {tuple(sorted(pair)) for pair in pairs.tolist() if pieces[pair[0]] != pieces[pair[1]]}
        assert len(expected) > 200
        assert sorted(map(tuple, np.sort(found.triangles[found.poses == index]).tolist())) == sorted(expected)
    in_both = np.einsum("ctk,ctki->cti", found.barycentric, found.corners)
    assert np.abs(in_both[:, 0] - in_both[:, 1]).max() < 1e-4
    assert found.barycentric.min() > -1e-4


@pytest.mark.parametrize(
    ("turns", "parts"),
    [
        ({"upper_arm.L": [0, 0, -1.6], "forearm.L": [0, 0, -2.4]}, {"forearm.L", "hand.L"}),
        ({"upper_arm.L": [0, 1.95, 0], "forearm.L": [0, 0, -1.5]}, {"upper_arm.L"}),
        ({"thigh.L": [0, 0.45, 0]}, {"thigh.L", "thigh.R"}),
    ],
    ids=["forearm in the chest", "upper arm in the belly", "knee through the other thigh"],
)
def test_a_slim_body_s_collisions_are_found(turns, parts):
    character, bones = doll()
    names = {character.skeleton.names[bones[part]] for part in parts}
    assert any(names & set(event.bones) for event in collisions(character, bones, turns).events)


@pytest.mark.parametrize(
    "turns",
    [{}, {"upper_arm.L": [0, 1.45, 0]}, {"forearm.R": [0, 0, 2.4]}, {"thigh.L": [-1.9, 0, 0], "shin.L": [2.2, 0, 0]}],
    ids=["shells that overlap at rest", "armpit", "elbow", "hip and knee"],
)
def test_folds_are_no_collisions(turns):
    assert not collisions(*doll(), turns).events


def test_depth_is_how_far_a_limb_has_sunk():
    character, bones = doll()
    angle = 0.2  # brings the ankle 0.18 nearer to the other leg, whose middle is 0.2 away
    found = collisions(character, bones, {"thigh.L": [0, angle, 0]})
    assert found.depths[0] == pytest.approx(2 * 0.042 - (0.2 - 0.9 * angle), abs=0.015)
    assert np.abs(found.points[:, 0] + 0.09).max() < 0.08


def test_excluded_skin_collides_with_nothing():
    character, bones = doll()
    is_leg = (character.vertices[:, 0] > 0) & (character.vertices[:, 2] < 0.84)
    assert not collisions(character, bones, {"thigh.L": [0, 0.3, 0]}, excluded=is_leg).events
