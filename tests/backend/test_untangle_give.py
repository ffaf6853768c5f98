from dataclasses import replace

import numpy as np
import pytest

from supple import SuppleError, find_collisions, finish
from supple.rig.rotations import transform_points
from supple.tools.untangle.model import prepare_collisions
from tests.backend.test_untangle import BONES, DOLL, FIGURE, gap, joint, pose, skin, swinging, untangle
from tests.bipeds import doll, perform

TRUNK = ["hips", "spine0", "chest"]
ARM = ["upper_arm.L", "forearm.L", "hand.L"]
ARM_IN_THE_BELLY = {"upper_arm.L": [0, 1.6, 0]}


def on(*parts):
    return DOLL.weights[:, [BONES[name] for name in parts]].sum(1) > 0.5


def soft(depth, parts=TRUNK):
    return depth * on(*parts)


def sunk(motion, parts, frame=0):
    """How far each vertex of some parts lies within the trunk, which is round and upright."""
    points, rings = skin(motion, frame)[on(*parts)], DOLL.vertices[on(*TRUNK) & (DOLL.vertices[:, 2] < 1.35)]
    heights, radii = rings[:, 2], np.linalg.norm(rings[:, :2], axis=1)
    order = np.argsort(heights)[radii[np.argsort(heights)] > 0.05]
    return np.interp(points[:, 2], heights[order], radii[order], 0, 0) - np.linalg.norm(points[:, :2], axis=1)


def held_out(motion, result):
    """(F,) degrees by which the left arm has moved."""
    was, now = (joint(each, "hand.L") - joint(each, "upper_arm.L") for each in (motion, result.motion))
    return np.degrees(np.linalg.norm(now - was, axis=1) / np.linalg.norm(was, axis=1))


@pytest.mark.parametrize(("belly", "arm"), [(0.02, 0.0), (0.04, 0.0), (0.02, 0.02)])
def test_an_arm_stays_in_the_belly_by_the_give_of_both(belly, arm, device):
    motion = pose(ARM_IN_THE_BELLY)
    result = untangle(motion, give=soft(belly) + soft(arm, ARM), device=device.type)
    assert sunk(motion, ARM).max() > 0.08
    assert sunk(result.motion, ARM).max() == pytest.approx(belly + arm, abs=0.007)
    assert not result.after.events


def test_a_press_is_left_alone_and_still_reported_as_it_was():
    motion = pose({"upper_arm.L": [0, 1.32, 0]})
    result, rigid = untangle(motion, give=soft(0.05)), finish(find_collisions(DOLL, motion))
    assert rigid.events
    assert result.before.events == rigid.events
    assert not result.after.events
    assert np.array_equal(result.motion.transforms, motion.transforms)


def test_what_is_deeper_than_the_give_and_cannot_move_is_listed():
    assert untangle(pose(ARM_IN_THE_BELLY), give=soft(0.02), locked=DOLL.skeleton.names).after.events


def test_however_soft_the_belly_an_arm_keeps_its_far_side_clear():
    result = untangle(pose({"upper_arm.L": [0, 1.7, 0]}), give=soft(0.3))
    assert 0.03 < sunk(result.motion, ARM).max() < 0.075  # the arm is 0.08 thick there


def test_a_hand_that_is_buried_to_the_wrist_is_no_press():
    """Its skin crosses nothing, and its forearm is only just in."""
    motion, end = pose({}), [BONES["forearm.L"], BONES["hand.L"]]
    transforms = motion.transforms.copy()
    transforms[0, end] = [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]  # pointing at the belly
    transforms[0, end, :3, 3] = [0, -0.215, 1.18] - transform_points(transforms[0, end[1]], joint(motion, "hand.L")[0])
    motion, upper = replace(motion, transforms=transforms), on("upper_arm.L")
    result = untangle(motion, give=soft(0.1), excluded=upper, locked=DOLL.skeleton.names)
    assert sunk(motion, ["hand.L"]).min() > 0
    assert result.after.events


def test_hard_parts_of_a_soft_body_still_part_exactly():
    clap = untangle(pose({"upper_arm.L": [0, 0, -1.84], "upper_arm.R": [0, 0, 1.84]}), give=soft(0.05))
    assert clap.before.events
    assert not finish(find_collisions(DOLL, clap.motion)).events
    assert gap(clap.motion, ["hand.L"], ["hand.R"]) < 0.02


def test_a_partner_is_not_pressed_into():
    theirs = pose({})
    theirs.transforms[..., :3, 3] += [0.6, 0.2, 0.22]  # its belly against the left arm
    partners = [(replace(DOLL, name="Other"), theirs)]
    result = untangle(pose({}), give=np.full(len(DOLL.vertices), 0.05), partners=partners)
    assert result.before.events
    assert not finish(find_collisions(DOLL, result.motion, partners=partners)).events


def test_a_swinging_arm_is_held_out_steadily_and_less():
    motion = swinging(91)
    rigid, giving = (held_out(motion, untangle(motion, give=give)) for give in (None, soft(0.03)))
    assert giving.max() < 0.85 * rigid.max()
    assert np.ptp(giving) < 0.35 * np.ptp(rigid)


def test_no_give_is_the_rigid_body():
    motion = swinging(20)
    assert np.array_equal(untangle(motion, give=soft(0.0)).motion.transforms, untangle(motion).motion.transforms)


@pytest.mark.parametrize("give", [np.zeros(3), soft(-0.01), soft(np.nan)], ids=["too few", "negative", "NaN"])
def test_a_give_that_does_not_fit_is_refused(give):
    with pytest.raises(SuppleError, match="give does not fit"):
        untangle(perform(FIGURE, BONES, np.zeros((1, 3))), give=give)


def test_a_rounder_body_has_wider_folds():
    slim, round_one = (finish(prepare_collisions(doll(waist)[0])).folds.far for waist in (0.13, 0.8))
    assert round_one > 1.1 * slim
