"""Root motion, cycles, walks in place and relaxed hands, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from supple import Figure, RetargetSettings, SuppleError, finish, retarget_motion
from supple.core.arrays import smoothstep, unit
from supple.humanoid.parts import FINGERS
from supple.rig.clip import Contact
from supple.rig.rotations import rigid_transforms, transform_points
from supple.tools.retarget.heading import yaws
from tests.bipeds import biped, perform, posed_joints, sway, walk
from tests.shapes import skeleton

SOURCE, BONES = biped(named=True)
HIPS, FEET = BONES["hips"], [BONES["foot.L"], BONES["foot.R"]]


def extended(figure, rows):
    """With more bones, from each one's name to its parent's and its place."""
    own = figure.skeleton
    names = [*own.names, *rows]
    parents = [*own.parents, *(names.index(parent) if parent else -1 for parent, _ in rows.values())]
    if "root" in rows:
        parents[HIPS] = names.index("root")
    return Figure(figure.name, skeleton([*own.heads, *(place for _, place in rows.values())], parents, names))


def with_hands(figure, splay=0.0, curl=0.0):
    rows = {}
    for side, sign in (("L", 1), ("R", -1)):
        wrist = figure.skeleton.heads[BONES[f"hand.{side}"]]
        for number, finger in enumerate(FINGERS):
            parent, place = (
                f"hand.{side}",
                wrist + np.array([sign * (0.09 if number else 0.03), 0.02 * (number - 2.5), 0]),
            )
            for joint in (1, 2, 3):
                rows[f"{finger}{joint}.{side}"], parent = (parent, place), f"{finger}{joint}.{side}"
                aside = splay * (number - 2.5) if number else -0.8
                place = place + 0.03 * unit(np.array([sign, aside, -curl * joint]))
    return extended(figure, rows)


TARGET = extended(biped(thigh=0.3, named=True)[0], {"root": ("", (0, 0, 0))})


def run(motion, target=TARGET, source=SOURCE, contacts=None, **settings):
    return finish(
        retarget_motion(source, motion, target, RetargetSettings(**settings), contacts=contacts, device="cpu")
    )


def curving(turn, frames=70, period=34):
    """A walk that starts away from the origin, and turns by an angle as it goes."""
    motion = walk(SOURCE, BONES, frames, period)
    path = SOURCE.joints(motion)[:, HIPS] * [0, 1, 0]
    turns = yaws(1.0 + np.linspace(0, turn, frames))
    places = np.cumsum(np.einsum("fij,fj->fi", turns, np.diff(path, axis=0, prepend=path[:1])), axis=0) + np.array(
        [2, 1, 0]
    )
    return replace(motion, transforms=rigid_transforms(turns, path, places)[:, None] @ motion.transforms)


def on_a_treadmill(frames):
    motion = walk(SOURCE, BONES, frames)
    motion.transforms[..., 1, 3] += 1.1 * np.arange(frames)[:, None] / 34
    return motion


def headings(transforms):
    return np.unwrap(np.arctan2(transforms[:, 1, 0], transforms[:, 0, 0]))


def test_the_root_starts_at_the_origin_and_takes_the_turn_without_changing_the_pose():
    motion = curving(4.0)
    rooted, placed = run(motion, root_motion="ROOT", root_turn=True), run(motion, placement="CHARACTER")
    root, hips = rooted.transforms[:, 0], rooted.transforms[:, 1]
    assert TARGET.skeleton.names[rooted.bones[0]] == "root"
    assert np.allclose(root[0], np.eye(4), atol=1e-9)
    assert np.allclose(root[:, 2], [0, 0, 1, 0])
    assert np.allclose(headings(root), np.linspace(0, 4, len(root)), atol=0.1)
    assert np.abs(root - hips)[:, :2, 3].max() < 0.1  # it cuts the corner a little
    assert np.allclose(rooted.transforms[:, 1:], placed.transforms, atol=1e-6)

    in_place = run(motion, root_motion="IN_PLACE", root_turn=True)
    assert np.allclose(root[:, None] @ in_place.transforms, placed.transforms, atol=1e-6)


def test_a_cartwheel_does_not_spin_the_root():
    roll = 2 * np.pi * smoothstep(5, 45, np.arange(50))
    turns = (Rotation.from_rotvec(np.outer(roll, [0, 1, 0])) * Rotation.from_rotvec([0, 0, 0.1])).as_rotvec()
    motion = perform(SOURCE, BONES, np.outer(roll, [0.3, 0, 0]), {"hips": turns})
    root = run(motion, root_motion="ROOT", root_turn=True, contacts=[]).transforms[:, 0]
    assert np.abs(headings(root)).max() < 0.15


def test_root_turn_says_what_it_cannot_do():
    motion = walk(SOURCE, BONES, 10)
    assert "Root Turn does nothing" in run(motion, root_turn=True).notes[0]
    assert "Add Root Bone" in run(motion, SOURCE, root_motion="ROOT").notes[0]


def test_make_loop_cuts_one_straight_stride_and_closes_it():
    motion = curving(0.3, 80, period=30.4)
    standing = np.repeat(motion.transforms[:1], 60, axis=0)
    motion = replace(motion, transforms=np.concatenate([standing, motion.transforms]))
    result = run(motion, make_loop=True, root_motion="ROOT", root_turn=True)
    assert result.is_loop
    assert result.source_frames[0] >= 60
    assert np.ptp(result.source_frames) == pytest.approx(30.4, abs=0.2)
    joints = posed_joints(result, TARGET)
    travel = joints[-1] - joints[0]
    assert np.allclose(travel, [0, -1.1 * 0.72 / 0.84, 0], atol=0.02)
    assert np.allclose(travel, travel[0] * [0, 1, 0], atol=1e-6)
    kicks = np.linalg.norm(np.diff(np.concatenate([joints[-2:-1] - travel, joints]), 2, axis=0), axis=-1).max(1)
    assert kicks[0] <= kicks[1:].max()
    assert result.footing.planted_frames > 25
    assert result.footing.slide < 0.005
    starts = {each.part for each in result.contacts if each.first == 0}
    assert starts == {each.part for each in result.contacts if each.last == len(joints) - 1}


def test_make_loop_refuses_a_clip_without_a_cycle():
    bow = perform(SOURCE, BONES, np.zeros((40, 3)), {"spine0": np.outer(np.linspace(0, 1.4, 40), [1, 0, 0])})
    with pytest.raises(SuppleError, match="never comes back"):
        run(bow, make_loop=True)
    with pytest.raises(SuppleError, match="too short"):
        run(walk(SOURCE, BONES, 5), make_loop=True)


@pytest.mark.parametrize(("frames", "is_loop"), [(35, True), (34, True), (50, False)])
def test_a_walk_in_place_is_planted_and_stays_in_place(frames, is_loop):
    result = run(on_a_treadmill(frames))
    joints = posed_joints(result, TARGET)
    assert result.is_loop == is_loop
    assert len(joints) == (35 if is_loop else frames)
    assert np.ptp(joints[:, HIPS, 1]) < 0.03
    longest = max((each for each in result.contacts if each.part == "heel.R"), key=lambda each: each.last - each.first)
    steps = np.diff(joints[longest.frames, FEET[1], 1])
    assert len(steps) > 15
    assert np.allclose(steps, 1.1 / 34 * 0.72 / 0.84, atol=5e-4)


def test_swaying_and_hopping_on_the_spot_are_no_treadmill():
    hop = perform(SOURCE, BONES, np.outer(np.sin(np.arange(50) / 4).clip(0), [0, 0, 0.3]))
    for motion in (sway(SOURCE, BONES), hop):
        assert np.ptp(posed_joints(run(motion), TARGET)[:, FEET, :2], axis=0).max() < 0.01


def middle_phalanges(result, target):
    """(F, 4, 3) of the left hand's fingers, in its rest frame."""
    bones = [[target.skeleton.names.index(f"{finger}{joint}.L") for joint in (2, 3)] for finger in FINGERS[1:]]
    hand = result.transforms[:, list(result.bones).index(BONES["hand.L"])]
    joints = transform_points(np.linalg.inv(hand)[:, None, None], posed_joints(result, target)[:, bones])
    return unit(joints[:, :, 1] - joints[:, :, 0])


def test_a_relaxed_hand_is_the_same_from_any_rest_pose_and_opens_on_the_floor():
    motion, hands = sway(SOURCE, BONES, 30), []
    for target in (with_hands(SOURCE), with_hands(SOURCE, splay=0.3, curl=0.3)):
        result = run(motion, target, contacts=[Contact("hand.L", 22, 29)], relax_hands=True)
        hands.append(middle_phalanges(result, target))
    assert np.allclose(*hands, atol=1e-3)
    curls = np.degrees(np.arcsin(-hands[0][..., 2]))
    assert (np.diff([25, *curls[0], 75]) > 0).all()
    assert np.abs(curls[22:]).max() < 1
    assert np.abs(np.diff(curls, axis=0)).max() < 15


def test_fingers_that_the_source_moves_are_not_relaxed():
    figure = with_hands(SOURCE)
    bones = {name: index for index, name in enumerate(figure.skeleton.names)}
    motion = perform(figure, bones, np.zeros((8, 3)), {"index1.L": np.outer(np.arange(8), [0, 0.05, 0])})
    relaxed, plain = (run(motion, figure, figure, relax_hands=each) for each in (True, False))
    changed = np.abs(relaxed.transforms - plain.transforms).max((0, 2, 3)) > 1e-4
    assert {figure.skeleton.names[bone][-1] for bone in relaxed.bones[changed]} == {"R"}
