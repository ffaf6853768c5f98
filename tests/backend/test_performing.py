"""Touches, the set and partners, on dolls whose skin is measured apart from the solver's."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from supple import Contact, Figure, Motion, RetargetSettings, SuppleError, finish, match_bones, retarget_motion
from supple.core.arrays import smoothstep
from supple.humanoid.parts import ARM
from supple.posing.articulation import articulate
from supple.posing.tasks import Link
from supple.rig.clip import contact_mask
from supple.rig.deformer import SkinnedPoints
from supple.tools.retarget.solve import Casting, retarget_together
from tests.bipeds import biped, doll, perform, posed_joints, walk
from tests.sets import block, sheet
from tests.shapes import skeleton

SOURCE, BONES = biped()
DOLL = doll()[0]
WALK = walk(SOURCE, BONES, 60)
ARMS_DOWN = {"upper_arm.L": (0, 1.3, 0), "upper_arm.R": (0, -1.3, 0)}


def scaled(character, size, name="Doll"):
    rest = character.skeleton.rest.copy()
    rest[:, :3, 3] *= size
    skeleton = replace(character.skeleton, rest=rest)
    return replace(character, name=name, skeleton=skeleton, vertices=character.vertices * size)


def skin(character, result, *bones):
    """(F, N, 3), of all or of some bones."""
    transforms = result.transforms[:, character.skeleton.reduced(result.bones)[1]]
    points = SkinnedPoints.linear(character.vertices, character.weights).posed(transforms)
    return points[:, character.weights[:, [BONES[bone] for bone in bones]].sum(axis=1) > 0.5] if bones else points


def distances(ours, theirs):
    return np.array([KDTree(b).query(a)[0].min() for a, b in zip(ours, theirs, strict=True)])


def run(motion, target=DOLL, source=SOURCE, **more):
    return finish(retarget_motion(source, motion, target, device="cpu", **more))


def still(turns, frames=20, path=(0, 0, 0)):
    return perform(SOURCE, BONES, np.tile(path, (frames, 1)), ARMS_DOWN | turns)


def test_a_links_derivatives():
    random = np.random.default_rng(0)
    pivots, points, goals, offsets = random.normal(size=(1, 4, 3)), *random.normal(size=(3, 1, 3))
    ones, rotations = np.ones(4), np.tile(np.eye(3), (1, 4, 1, 1))
    joints = articulate(np.array([-1, 0, 1, 1]), pivots, rotations, [], ones, ones, 3.0)
    link, frames, at = (
        Link(2, points, goals, np.ones((1, 1)), offsets, anchors=3),
        np.arange(1),
        random.normal(size=9) / 3,
    )

    def linearised(coordinates):
        return link.linearise(joints, frames, joints.configure(frames, coordinates[None]))

    assert linearised(0 * at)[0] == pytest.approx(points - goals - offsets)
    slopes = [(linearised(at + 1e-6 * step)[0] - linearised(at)[0])[0] / 1e-6 for step in np.eye(9)]
    np.testing.assert_allclose(linearised(at)[1][0], np.transpose(slopes), atol=1e-4)


@pytest.mark.parametrize(("claps", "shoulder"), [(1, 0.3), (3, 0.5)])
def test_claps_meet_on_broad_shoulders_without_a_snap(claps, shoulder):
    closed = np.sin(np.linspace(0, claps * np.pi, 31)) ** 2
    turns = {f"upper_arm.{side}": np.outer(0.7 + 1.1 * closed, [0, 0, -sign]) for side, sign in (("L", 1), ("R", -1))}
    motion, (target, _) = (
        perform(SOURCE, BONES, np.outer(np.arange(31), [1e-3, 0, 1e-3]), turns),
        biped(shoulder=shoulder),
    )
    result = run(motion, target)
    assert [(each.part, each.on) for each in result.contacts if each.on] == [("hand.L", "hand.R")] * claps
    assert not result.missed
    ours, theirs = (
        joints[:, BONES["hand.L"], 0] - joints[:, BONES["hand.R"], 0]
        for joints in (posed_joints(result, target), SOURCE.joints(motion))
    )
    assert ours[15] < theirs[15] + 0.03 and ours[0] > theirs[0] + 0.15
    assert np.abs(np.diff(ours, 2)).max() < 1.3 * np.abs(np.diff(theirs, 2)).max()


@pytest.mark.parametrize("source", [SOURCE, DOLL])
def test_a_hand_on_the_belly_rests_on_the_front_of_a_stout_one(source):
    upper, lower = (Rotation.align_vectors(way, [-1, 0, 0])[0] for way in ([-0.17, -0.12, -0.19], [1, -0.08, -0.15]))
    motion = still({"upper_arm.R": upper.as_rotvec(), "forearm.R": (upper.inv() * lower).as_rotvec()})
    stout = doll(0.24)[0]
    result = run(motion, stout, source)
    assert [(contact.part, contact.on) for contact in result.contacts if contact.on] == [("hand.R", "trunk")]
    hand, plain = (skin(stout, each, "hand.R")[10] for each in (result, run(motion, stout, source, contacts=[])))
    waist = np.interp(hand[:, 2], 0.85 + 0.95 * np.array([0.15, 0.35, 0.62]), [0.14, 0.24, 0.13])
    assert -0.01 < (np.linalg.norm(hand[:, :2], axis=1) - waist).min() < 0.02 and hand[:, 1].mean() < -0.15
    assert np.linalg.norm(plain[:, :2], axis=1).min() < 0.19


def test_hanging_arms_touch_nothing_and_rows_that_mean_nothing_are_named():
    motion = still({"upper_arm.L": (0, 1.6, 0)})
    assert not any(contact.on for contact in run(motion).contacts)
    rows = [Contact("hand.L", 5, 12, "head"), Contact("heel.L", 0, 3, "head"), Contact("hand.R", 0, 3, "forearm.R")]
    notes = run(motion, contacts=rows).notes
    assert all(f"{row.part} on {row.on} is left out" in note for row, note in zip(rows, notes, strict=True))


def test_a_touch_out_of_reach_is_reported_with_its_frames():
    motion = still({"upper_arm.L": (0, 0, -1.8), "upper_arm.R": (0, 0, 1.8)})
    touch = Contact("hand.L", 5, 12, "hand.R")
    heads = SOURCE.skeleton.heads.copy()
    for side, sign in (("L", 1), ("R", -1)):  # stubs of arms, on shoulders that cannot help
        heads[[BONES[f"{part}.{side}"] for part in ("clavicle", *ARM)], 0] = sign * np.array([0.4, 0.5, 0.62, 0.74])
    target, links = Figure("Stubby", skeleton(heads, SOURCE.skeleton.parents)), match_bones(SOURCE, SOURCE)
    assert run(motion, target, contacts=[touch], links=links).missed == [touch]


def test_a_prop_held_in_both_hands_stays_in_both():
    raised = np.linspace(-0.8, 0.6, 40)
    turns = {
        f"upper_arm.{side}": (
            Rotation.from_rotvec(np.outer(raised, [1, 0, 0])) * Rotation.from_rotvec([0, 0, -1.6 * sign])
        ).as_rotvec()
        for side, sign in (("L", 1), ("R", -1))
    }
    motion, (target, _) = perform(SOURCE, BONES, np.zeros((40, 3)), turns), biped(shoulder=0.3)
    result = run(motion, target)
    assert Contact("hand.L", 0, 39, "prop") in result.contacts
    hands = posed_joints(result, target)[:, [BONES["hand.L"], BONES["hand.R"]]]
    assert np.linalg.norm(hands[:, 0] - hands[:, 1], axis=1) == pytest.approx(0.33, abs=0.01)


@pytest.mark.parametrize("height", [lambda x, y: -0.27 * y, lambda x, y: 0.27 * y + 0.15 * x])
def test_a_level_walk_follows_a_slope_with_its_soles(height):
    result = run(WALK, obstacles=[sheet(height, -4, 4)])
    points, foot = skin(DOLL, result), skin(DOLL, result, "foot.L")[40:50]
    assert (points[..., 2] - height(points[..., 0], points[..., 1])).min() > -0.003
    above, rest = foot[..., 2] - height(foot[..., 0], foot[..., 1]), skin(DOLL, run(still({})), "foot.L")[0]
    assert above[:, rest[:, 2] < 0.004].max() < 0.012  # from the heel to the toe
    assert np.ptp(posed_joints(result, DOLL)[36:53, BONES["foot.L"]], axis=0).max() < 0.001
    hips = posed_joints(result, DOLL)[:, 0]
    assert hips[:, 2] - height(*hips[:, :2].T) == pytest.approx(0.9, abs=0.07)


def test_a_foot_is_set_down_clear_of_an_edge_and_swings_over_it():
    edge = skin(DOLL, run(WALK), "foot.L")[45, :, 1].mean()
    result = run(WALK, obstacles=[block((-1, -5, 0), (1, edge, 0.15))])
    points, foot = skin(DOLL, result), skin(DOLL, result, "foot.L")[45]
    assert np.minimum(edge - points[..., 1], 0.15 - points[..., 2]).max() < 0.005
    assert min(abs(foot[:, 2].min() - level) for level in (0, 0.15)) < 0.002


def test_a_wall_in_the_way_is_reported_and_contorts_nothing():
    result = run(WALK, obstacles=[block((-1, -1.05, 0), (1, -0.9, 2.5))])
    assert result.caught[""][30] and not result.caught[""][[0, -1]].any()
    assert np.abs(posed_joints(result, DOLL) - posed_joints(run(WALK), DOLL))[:, 0].max() < 0.2


def test_in_place_leaves_out_the_climb_of_a_hill():
    hill, settings = [sheet(lambda x, y: -0.27 * y, -4, 4)], RetargetSettings(root_motion="IN_PLACE")
    assert np.ptp(posed_joints(run(WALK, obstacles=hill, settings=settings), DOLL)[:, 0, 2]) < 0.15


SIT = {f"{part}.{side}": (angle, 0, 0) for side in "LR" for part, angle in (("thigh", -1.5), ("shin", 1.5))}


@pytest.mark.parametrize("size", [0.75, 1.3])
def test_a_sit_lands_on_a_seat_that_was_built_for_another_size(size):
    target = scaled(DOLL, size)
    result = run(still(SIT, path=(0, 1.5, -0.39)), target, obstacles=[block((-0.3, 1.35, 0), (0.3, 1.8, 0.44))])
    points = skin(target, result)[10]
    over = points[(points[:, 1] > 1.355) & (points[:, 1] < 1.8) & (np.abs(points[:, 0]) < 0.3)]
    assert Contact("seat", 0, 19) in result.contacts
    assert over[:, 2].min() == pytest.approx(0.44, abs=0.008) and points[:, 2].min() == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize("top", [1.33, 1.43])
def test_a_still_hand_rests_on_a_counter_that_is_near(top):
    result = run(still({"upper_arm.L": (0, 0, 0)}), obstacles=[block((0.7, -0.3, 0), (1.2, 0.3, top))])
    assert [contact.part for contact in result.contacts if "hand" in contact.part] == ["hand.L"]
    assert skin(DOLL, result, "hand.L")[10, :, 2].min() == pytest.approx(top, abs=0.005)


def test_a_sit_moves_forwards_until_its_shins_clear_a_deep_couch():
    result = run(still(SIT, path=(0, 0, -0.39)), obstacles=[block((-1, -0.5, 0), (1, 0.5, 0.44))])
    shins = skin(DOLL, result, "shin.L", "shin.R")[10]
    assert shins[shins[:, 2] < 0.43, 1].max() < -0.495 and not result.caught[""].any() and result.footing.gap < 0.002


def test_a_sit_with_nothing_under_it_is_said_so():
    result = run(still(SIT, path=(0, 0, -0.39)), obstacles=[block((3, 3, 0), (4, 4, 0.44))])
    assert "nothing to sit on" in result.notes[0] and posed_joints(result, DOLL)[10, 0, 2] == pytest.approx(
        0.58, abs=0.02
    )


@pytest.mark.parametrize(("rise", "expected"), [(0.04, 0.04), (0.012, 0.0)])
def test_a_shallow_step_keeps_its_height_and_a_captures_error_does_not(rise, expected):
    up = smoothstep(20, 32, np.arange(56))
    motion = perform(SOURCE, BONES, np.column_stack([0 * up, -0.6 * up, rise * up + 0.2 * np.sin(np.pi * up)]))
    assert skin(DOLL, run(motion))[[5, 50], :, 2].min(1) == pytest.approx([0, expected], abs=0.003)


def facing(turns, apart):
    """Two performers, of whom the second stands in front of the first and turned to it."""
    first, turn = still(turns), np.diag([-1.0, -1, 1, 1])
    turn[1, 3] = -apart
    return first, Motion("Second", turn @ first.transforms, 30.0)


def together(motions, targets, **settings):
    cast = [Casting(SOURCE, *each, RetargetSettings(**settings)) for each in zip(motions, targets, strict=True)]
    return finish(retarget_together(cast, device="cpu"))


def test_partners_of_different_sizes_keep_their_hold():
    targets = scaled(DOLL, 1.2, "Tall"), scaled(DOLL, 0.8, "Short")
    motions = facing({"upper_arm.R": (0, 0, 1.75), "forearm.R": (0, 0, 0.1)}, 1.15)
    results = together(motions, targets)
    assert Contact("hand.R", 0, 19, "hand.R", "Short") in results[0].contacts
    assert Contact("hand.R", 0, 19, "hand.R", "Tall") in results[1].contacts
    wrists = [posed_joints(*each)[10, BONES["hand.R"]] for each in zip(results, targets, strict=True)]
    theirs = [SOURCE.joints(motion)[10, BONES["hand.R"]] for motion in motions]
    assert np.linalg.norm(np.subtract(*wrists)) < np.linalg.norm(np.subtract(*theirs)) + 0.02
    assert all(result.footing.gap < 0.002 for result in results)


def test_stout_partners_make_room_and_a_shorter_clip_keeps_its_length():
    stout, (first, second) = doll(0.26)[0], facing({}, 0.36)
    targets = replace(stout, name="One"), replace(stout, name="Other")
    results = together([first, replace(second, transforms=second.transforms[:15])], targets)
    ours, theirs = (skin(*each) for each in zip(targets, results, strict=True))
    assert (len(ours), len(theirs)) == (20, 15) and 0 < ours[10, :, 1].min() - theirs[10, :, 1].max() < 0.06
    with pytest.raises(SuppleError, match="has a partner"):
        together([first, second], targets, root_motion="IN_PLACE")


def test_partners_stay_in_step_when_one_begins_with_a_t_pose():
    first, second = facing({}, 3.0)
    posed = replace(
        first,
        transforms=np.concatenate(
            [still({"upper_arm.L": (0, 0, 0), "upper_arm.R": (0, 0, 0)}).transforms[:1], first.transforms[1:]]
        ),
    )
    results = together([posed, second], [scaled(DOLL, 1, name) for name in "AB"], contacts=False)
    assert [result.source_frames[[0, -1]].tolist() for result in results] == [[1, 19]] * 2


def test_a_step_lasts_while_a_toe_flutters_under_a_steady_ankle():
    motion = still(
        {"foot.L": np.outer(0.5 + 0.35 * (np.arange(20) > 11) * (np.arange(20) % 2), [1, 0, 0])}, path=(0, 0, 0.05)
    )
    assert contact_mask(run(motion).contacts, 20, "heel.L", "toe.L").all()


def test_partners_from_files_in_different_units_are_refused():
    giant, motion = scaled(DOLL, 100.0, "Giant"), Motion("Rest", np.tile(np.eye(4), (3, len(BONES), 1, 1)), 30.0)
    cast = [
        Casting(source, motion, scaled(DOLL, 1, name), RetargetSettings())
        for source, name in ((DOLL, "A"), (giant, "B"))
    ]
    with pytest.raises(SuppleError, match="'Giant' is 100 times the size of 'Doll'"):
        finish(retarget_together(cast))


def test_partners_who_pass_through_each_other_do_not_jump():
    turn = np.diag([-1.0, -1, 1, 1])
    turn[1, 3] = -2.0
    targets = [scaled(DOLL, 1, name) for name in "AB"]
    first, _ = together([WALK, Motion("Back", turn @ WALK.transforms, 30.0)], targets, contacts=False)
    assert np.abs(np.diff(posed_joints(first, DOLL)[:, 0], 2, axis=0)).max() < 0.03
