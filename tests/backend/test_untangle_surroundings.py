"""Untangle with props, a set, partners and touches."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree

from supple import Character, Contact, Obstacle, SuppleError, find_collisions, finish
from supple.rig.rotations import transform_points
from supple.tools.untangle.model import body_fingerprint
from tests.bipeds import perform
from tests.props import box
from tests.shapes import tube

from .test_untangle import BONES, DOLL, FIGURE, joint, untangle

FRAMES = 4
SPINE = [DOLL.skeleton.names[BONES[part]] for part in ("spine0", "chest", "neck", "head")]


def held(turns, offset=(0, 0, 0), *contacts, planted=False):
    motion = perform(FIGURE, BONES, np.tile(offset, (FRAMES, 1)), turns, planted=planted)
    return replace(motion, contacts=contacts)


def carrying(**props):
    """The doll with rods, each given by its bone and its two ends."""
    vertices, triangles, weights = [DOLL.vertices], [DOLL.triangles], [DOLL.weights.toarray()]
    for bone, start, stop in props.values():
        points, faces, _ = tube(start, stop, [0.02] * 12)
        triangles.append(faces + sum(map(len, vertices)))
        vertices.append(points)
        weights.append(np.eye(len(BONES))[[BONES[bone]] * len(points)])
    meshes = np.repeat(np.arange(len(vertices)), list(map(len, vertices)))
    skin = np.concatenate(vertices), np.concatenate(triangles), sparse.csr_array(np.concatenate(weights))
    return Character("Doll", DOLL.skeleton, *skin, props=meshes > 0, mesh_names=("Skin", *props), meshes=meshes)


def skin(motion, *parts, character=DOLL):
    """On the first frame."""
    weights = character.weights.toarray()
    points = np.einsum("vb,bvi->vi", weights, transform_points(motion.transforms[0, :, None], character.vertices))
    return points[weights[:, [BONES[part] for part in parts]].sum(1) > 0.5] if parts else points


def gap(first, second):
    return KDTree(first).query(second)[0].min()


def moved(result, motion, part):
    return np.linalg.norm(joint(result.motion, part) - joint(motion, part), axis=1).max()


def block(low, high, name="Block"):
    shape = box(np.subtract(high, low), [*np.add(high, low)[:2] / 2, low[2]], cuts=1)
    return Obstacle(name, shape.triangles, shape.points[None])


def names(collisions):
    return {event.names for event in collisions.events}


def test_a_prop_is_named_and_taken_out_of_the_floor():
    armed = carrying(Spear=("hand.L", [0.8, 0, 1.42], [1.85, 0, 1.42]))
    result = untangle(motion := held({"upper_arm.L": [0, 1.1, 0]}), armed)
    (event,) = result.before.events
    assert event.objects == ("Spear", "the floor")
    assert event.bones == (DOLL.skeleton.names[BONES["hand.L"]], "")
    assert skin(motion, "hand.L", character=armed)[:, 2].min() < -0.05
    assert -0.01 < skin(result.motion, "hand.L", character=armed)[:, 2].min() < 0.02
    assert not result.after.events
    assert moved(result, motion, "hips") == 0


def test_a_prop_is_taken_out_of_the_body():
    armed = carrying(Club=("hand.L", [0.8, 0, 1.42], [0.8, 0, 0.9]))
    result = untangle(held({"upper_arm.L": [0, 1.0, 0]}), armed)
    assert {first for first, _ in names(result.before)} == {"Club"}
    assert not result.after.events


def test_props_that_overlap_at_rest_pass_through_each_other():
    armed = carrying(
        Staff=("hand.L", [0.8, 0.1, 1.42], [-0.1, 0.3, 1.42]),
        Spare=("hand.L", [0.8, 0.1, 1.42], [0.5, 0.17, 1.43]),
        Banner=("chest", [0, 0.28, 1.2], [0, 0.28, 2.0]),
    )
    assert not finish(find_collisions(armed, held({"upper_arm.L": [0, 0.8, 0], "hand.L": [0, -0.2, 0]}))).events
    assert not finish(find_collisions(armed, held({"hand.L": [0, 0.3, 0]}))).events


def test_a_hand_stays_on_the_prop_that_the_other_carries():
    armed = carrying(Bar=("hand.R", [-0.8, 0, 1.42], [-0.8, -0.5, 1.42]))
    motion = held({"upper_arm.L": [0, 0, -1.57], "upper_arm.R": [0, 0, 1.57]})
    assert not finish(find_collisions(armed, motion)).events
    accident = replace(motion, contacts=[Contact("toe.L", 0, FRAMES)])
    assert any("Bar" in pair for pair in names(finish(find_collisions(armed, accident))))


def test_the_names_of_props_do_not_part_a_field_from_its_character():
    armed = carrying(Spear=("hand.L", [0.8, 0, 1.42], [1.75, 0, 1.42]))
    assert body_fingerprint(armed, None) == body_fingerprint(replace(armed, mesh_names=(), meshes=None), None)


def test_a_hand_is_lifted_onto_a_table_and_the_root_stays():
    table, motion = block([0.55, -0.5, 0], [1.5, 0.5, 1.2], "Table"), held({"upper_arm.L": [0, 0.4, 0]})
    result = untangle(motion, obstacles=[block([5, 5, 0], [6, 6, 1]), table])
    assert {second for _, second in names(result.before)} == {"Table"}
    assert 1.19 < skin(result.motion, "hand.L")[:, 2].min() < 1.23
    assert not result.after.events
    assert moved(result, motion, "hips") == 0


def test_the_root_takes_a_belly_out_of_a_wall_over_planted_feet():
    wall, motion = block([-1, -2, 0.9], [1, -0.16, 1.3], "Wall"), held({}, (0, 0, -0.05), planted=True)
    result = untangle(motion, obstacles=[wall], locked=SPINE)
    assert not result.after.events
    assert skin(result.motion, "hips", "spine0")[:, 1].min() > -0.17
    assert moved(result, motion, "hips") > 0.06
    assert max(moved(result, motion, f"foot.{side}") for side in "LR") < 0.01

    stuck = untangle(motion, obstacles=[wall], locked=[*SPINE, DOLL.skeleton.names[BONES["hips"]]])
    assert moved(stuck, motion, "hips") == 0
    assert {(event.objects[1], event.first, event.last) for event in stuck.after.events} == {("Wall", 0, FRAMES - 1)}


def test_a_foot_on_a_step_and_a_seat_are_held_while_the_root_moves():
    motion = held({"thigh.L": [-0.9, 0, 0], "shin.L": [1.2, 0, 0], "foot.L": [-0.3, 0, 0]})
    sole = skin(motion, "foot.L")[:, 2].min()
    step, beam = block([0.02, -0.6, 0], [0.4, -0.05, sole]), block([-0.3, -1, 1.74], [0.3, 1, 2.5])
    result = untangle(motion, obstacles=[step, beam], locked=SPINE)
    assert sole > 0.1 and moved(result, motion, "hips") > 0.02
    assert abs(skin(result.motion, "foot.L")[:, 2].min() - sole) < 0.005
    seated = replace(motion, contacts=[Contact("seat", 0, FRAMES)])
    assert moved(untangle(seated, obstacles=[step, beam], locked=SPINE), motion, "hips") < 0.5 * moved(
        result, motion, "hips"
    )


def test_a_block_round_the_head_is_solid_and_a_room_is_not():
    hood, room = block([-0.3, -0.3, 1.5], [0.3, 0.3, 1.9], "Hood"), block([-3, -3, 0], [3, 3, 1.9], "Room")
    assert "Hood" in {name for _, name in names(finish(find_collisions(DOLL, held({}), obstacles=[hood])))}
    assert not finish(find_collisions(DOLL, held({}), obstacles=[room])).events


def test_an_arm_leaves_a_partner():
    motion, theirs = held({}), held({"upper_arm.L": [0, 1.0, 0], "upper_arm.R": [0, -1.0, 0]}, (0.75, 0.12, 0))
    partners = [(replace(DOLL, name="Twin"), theirs)]
    result = untangle(motion, partners=partners)
    assert {event.partner for event in result.before.events} == {"Twin"}
    assert not finish(find_collisions(DOLL, result.motion, partners=partners)).events
    assert gap(skin(result.motion, "hand.L", "forearm.L"), skin(theirs)) < 0.03
    with pytest.raises(SuppleError, match="does not move the bones of 'Twin'"):
        untangle(motion, partners=[(partners[0][0], replace(theirs, transforms=theirs.transforms[:, :3]))])


def test_a_hand_that_holds_a_partner_stays_while_its_arm_is_freed():
    motion = held({"upper_arm.L": [0, 1.55, 0], "forearm.L": [0, 0, -1.5]})
    holding = replace(motion, contacts=[Contact("hand.L", 0, FRAMES, "hand.R", "Twin")])
    free, kept = untangle(motion), untangle(holding)
    shifts = [np.linalg.norm((skin(each.motion, "hand.L") - skin(motion, "hand.L")).mean(0)) for each in (free, kept)]
    assert not kept.after.events and not kept.lost
    assert shifts[1] < 0.005 < 0.02 < shifts[0]


def test_a_clap_is_lifted_as_one():
    turns = {"upper_arm.L": [0, 0, -1.8], "upper_arm.R": [0, 0, 1.8]}
    motion = held(turns, (0, 0, 0), Contact("hand.L", 1, 2, "hand.R"))
    shelf = block([0.025, -1, 1.0], [1, -0.35, 1.44])  # which only the left arm is in
    kept = untangle(motion, obstacles=[shelf])
    assert not kept.after.events and not kept.lost
    assert moved(kept, motion, "hand.R") > 0.02


def test_a_hold_that_is_given_up_for_the_set_is_reported_with_its_frames():
    hold = Contact("hand.L", 1, 2, "hand.R", "Twin")
    result = untangle(
        held({"upper_arm.L": [0, 0.4, 0]}, (0, 0, 0), hold), obstacles=[block([0.55, -0.5, 0], [1.5, 0.5, 1.22])]
    )
    assert not result.after.events
    assert result.lost == [hold]
