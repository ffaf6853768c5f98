"""Four-legged bodies, wings and tails."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.transform import Rotation

from supple import Character, Motion, RetargetSettings, finish, retarget_motion
from supple.core.arrays import smoothstep
from supple.geometry.scenery import Scenery
from supple.humanoid.body_parts import find_parts
from supple.humanoid.contacts import footfalls
from supple.humanoid.stance import Stance
from supple.posing.timeline import Timeline
from supple.rig.rotations import rigid_transforms, transform_points
from supple.tools.retarget.footing import check_footing
from supple.tools.retarget.mapping import match_bones
from supple.tools.retarget.online import OnlineRetarget
from supple.tools.retarget.proxy import Proxy
from supple.tools.retarget.tails import lift_tail
from tests.backend.test_retarget import laid_out
from tests.shapes import tube

TRUNK = "L R; Hips 0 40 {0} hips, Spine 0 0 {0}, Chest 0 -40 {1} chest, Neck 0 -60 {1} neck, Head 0 -85 {1} head;"
TAIL = "; Hips > Tail1 0 55 {0} tail, Tail2 0 95 {0}, Tail3 0 135 {0}, Tail4 0 175 {0}"
DOG = TRUNK.format(85, 85) + (
    """Hips > @A 12 40 80 thigh, @B 12 25 45 shin, @C 12 40 8 foot, @D 12 30 3 toe;
    Chest > @E 12 -40 80 upper_arm, @F 12 -25 45 forearm, @G 12 -40 8 hand, @H 12 -50 3"""
    + TAIL.format(85)
)
# Low behind and high in front, with a pelvis, a hock and a shoulder blade.
DRAGON = TRUNK.format(55, 70) + (
    """Hips > @P 6 30 56, @A 20 42 50 thigh, @B 20 30 34 shin, @K 20 48 22, @C 20 42 7 foot, @D 20 30 3 toe;
    Chest > @S 6 -30 75 clavicle, @E 20 -45 62 upper_arm, @F 20 -35 38 forearm, @G 20 -42 8 hand, @H 20 -54 3"""
    + TAIL.format(55)
)
WINGS = "; Spine > @Wing1 15 0 70, @Wing2 80 -10 75, @Wing3 150 0 75, @Wing4 260 10 70"
BIPED = """L R; Hips 0 0 95 hips, Spine 0 0 110, Chest 0 0 130 chest, Neck 0 0 148 neck, Head 0 0 158 head;
    Hips > @A 10 0 90 thigh, @B 10 -1 50 shin, @C 10 2 8 foot, @D 10 -12 2 toe;
    Chest > @S 4 0 142 clavicle, @E 18 0 142 upper_arm, @F 46 1 142 forearm, @G 72 0 142 hand"""
RAISED = "; Chest > @Wing1 6 12 135, @Wing2 40 25 170, @Wing3 80 30 200, @Wing4 {} 35 190"
PAWS = ("foot.L", "foot.R", "hand.L", "hand.R")


def animal(layout):
    """With a tube 6 cm thick round each bone, so that the toes stand on the floor. Returns it and its parts."""
    figure, parts = laid_out(layout, named=False)
    heads, vertices, triangles, owners = figure.skeleton.heads, [], [], []
    for bone, parent in list(enumerate(figure.skeleton.parents))[1:]:
        points, faces, _ = tube(heads[parent], heads[bone], [0.03] * 3, sides=8)
        triangles.append(faces + len(owners))
        vertices.append(points)
        owners += [parent] * len(points)
    vertices, weights = np.concatenate(vertices), sparse.csr_array(np.eye(len(heads))[owners])
    vertices[:, 2] = vertices[:, 2].clip(0.005) - 0.005
    return Character("Animal", figure.skeleton, vertices, np.concatenate(triangles), weights), parts


def amble(frames=40, period=24, stride=0.6, droop=0.5):
    """The dog's walk with a drooping tail, and (4, F) when each paw is down."""
    (dog, parts), times = animal(DOG), np.arange(frames) / period
    heads, travel = dog.skeleton.heads, np.outer(times, [0, -stride, 0])
    transforms, down = np.tile(np.eye(4), (frames, len(heads), 1, 1)), []
    transforms[..., :3, 3] = travel[:, None]

    def pitch(bone, angles, places):
        turns = Rotation.from_rotvec(np.outer(angles, [1, 0, 0])).as_matrix()
        transforms[:, dog.skeleton.lineage[:, bone]] = rigid_transforms(turns, heads[bone], places)[:, None]

    def slope(vectors):
        return np.arctan2(vectors[..., 1], -vectors[..., 2])

    pitch(parts["tail"], np.full(frames, -droop), heads[parts["tail"]] + travel)
    for paw, lag, bend in zip(PAWS, (0.0, 0.5, 0.75, 0.25), (-1, -1, 1, 1), strict=True):
        (cycle, phase), top = np.divmod(times + lag, 1), parts[paw] - 2
        swing, hip, segments = smoothstep(0.6, 1.0, phase), heads[top] + travel, np.diff(heads[top : top + 3], axis=0)
        goal = heads[top + 2] + np.outer(cycle + swing + 0.3 - lag, [0, -stride, 0])
        goal[:, 2] += 0.12 * np.sin(np.pi * swing)
        (a, b), reach = np.linalg.norm(segments, axis=1), np.linalg.norm(goal - hip, axis=1)
        upper = slope(goal - hip) + bend * np.arccos((a * a + reach**2 - b * b) / (2 * a * reach))
        pitch(top, upper - slope(segments[0]), hip)
        knee = transform_points(transforms[:, top], heads[top + 1])
        pitch(top + 1, slope(goal - knee) - slope(segments[1]), knee)
        pitch(top + 2, np.zeros(frames), goal)
        down.append(phase < 0.6)
    return dog, Motion("Amble", transforms, 30.0), np.array(down)


def whole(figure, bones, transforms):
    return transforms[:, figure.skeleton.reduced(bones)[1]]


def skin_of(figure, transforms, bone=0):
    own = figure.weights @ figure.skeleton.lineage[:, bone] > 0.5
    return transform_points(transforms[:, figure.weights.indices[own]], figure.vertices[own])


@pytest.fixture(scope="module")
def walked():
    (dog, motion, down), (dragon, parts) = amble(), animal(DRAGON + WINGS)
    result = finish(retarget_motion(dog, motion, dragon, device="cpu"))
    return dragon, parts, whole(dragon, result.bones, result.transforms), down


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    "layout",
    [
        DOG,
        DRAGON + WINGS,
        DRAGON + WINGS.replace("Spine", "Hips").replace("260", "900"),
        BIPED + RAISED.format(110),
        BIPED + RAISED.format(230) + TAIL.format(90),
        BIPED + RAISED.format(230).replace("Chest >", "Chest > Back 0 8 133,"),
    ],
    ids=["dog", "dragon", "vast wings on the hips", "angel", "demon", "wings on a bone of their own"],
)
def test_wings_are_neither_legs_nor_arms_nor_a_head(layout, named):
    figure, expected = laid_out(layout, named)
    found = find_parts(figure).parts
    assert {part: found.get(part) for part in expected} == expected
    assert Stance.of(figure).four_legged == (not layout.startswith(BIPED))


def test_a_bird_has_no_arms():
    figure, _ = laid_out(BIPED.rpartition(";")[0] + RAISED.format(110), named=True)
    assert "upper_arm.L" not in find_parts(figure).parts


def test_arms_that_dangle_from_a_level_trunk_are_no_legs():
    layout = DOG.replace("-25 45 forearm", "-38 68 forearm").replace("-40 8 hand", "-42 57 hand")
    assert not Stance.of(laid_out(layout.replace("-50 3", "-43 54"), named=False)[0]).four_legged


def test_wings_that_reach_the_floor_leave_a_doubt():
    folded = "; Spine > @Wing1 15 -10 70, @Wing2 40 -30 60, @Wing3 45 -20 30, @Wing4 50 -35 2"
    for named in (False, True):
        figure, expected = laid_out(DRAGON + folded, named)
        found = find_parts(figure)
        assert found.parts["hand.L"] == expected["hand.L"]
        assert ("hand.L" in found.doubtful) == (not named)


def test_every_paw_that_the_source_plants_stands_still_on_the_floor(walked):
    dragon, parts, transforms, down = walked
    for paw, is_down in zip(PAWS, down, strict=True):
        skin = skin_of(dragon, transforms, parts[paw])
        assert np.abs(skin[is_down, :, 2].min(1)).max() < 2e-3
        assert np.abs(np.diff(skin, axis=0)[is_down[1:] & is_down[:-1]]).max() < 2e-3
        assert skin[..., 2].min(1).max() > 0.04


def test_a_tail_bends_out_of_the_floor_and_wings_keep_their_rest_pose(walked):
    dragon, parts, transforms, _ = walked
    assert -1e-3 < skin_of(dragon, transforms, parts["tail"])[..., 2].min() < 0.01
    assert np.abs(transforms[:, -1] - transforms[:, parts["chest"] - 1]).max() < 1e-6
    hips = transform_points(transforms[:, 0], dragon.skeleton.heads[0])
    assert np.abs(hips[:, 2] - dragon.skeleton.heads[0, 2]).max() < 0.03


def test_a_tail_that_the_source_lacks_bends_too():
    dog, motion, _ = amble(frames=8)
    dragon, parts = animal(DRAGON.replace("175 55", "175 -20"))
    dragon = replace(dragon, vertices=dragon.vertices - np.outer(dragon.vertices[:, 1] > 1.7, [0, 0, 0.2]))
    links = [replace(link, source="") if link.part == "tail" else link for link in match_bones(dog, dragon)]
    result = finish(retarget_motion(dog, motion, dragon, links=links, device="cpu"))
    assert abs(skin_of(dragon, whole(dragon, result.bones, result.transforms), parts["tail"])[..., 2].min()) < 0.01


def test_a_long_tail_stays_out_of_the_floor_from_one_window_of_frames_to_the_next():
    dragon, parts = animal(DRAGON.replace("175 55", "400 55"))
    swing = Rotation.from_rotvec(np.outer(-0.8 - 0.3 * np.sin(np.arange(300) / 2), [1, 0, 0])).as_matrix()
    tail, proxy = dragon.skeleton.heads[parts["tail"]], Proxy(Stance.of(dragon), set(range(len(dragon.skeleton.names))))
    posed = np.tile(np.eye(4), (300, len(proxy.bones), 1, 1))
    posed[:, proxy.below("tail")] = rigid_transforms(swing, tail, tail)[:, None]
    lifted = finish(lift_tail(proxy, posed, Scenery(0.0, [], 1.0, tail), Timeline(300, 30.0)))
    assert -2e-3 < skin_of(dragon, whole(dragon, proxy.bones, lifted), parts["tail"])[..., 2].min() < 0.01


def test_the_plain_copy_follows_the_footfalls_and_bends_no_joint_backwards():
    (dog, motion, down), (dragon, parts) = amble(droop=0.0), animal(DRAGON.replace("-35 38", "-42 38"))
    result = finish(retarget_motion(dog, motion, dragon, RetargetSettings(contacts=False), device="cpu"))
    online = OnlineRetarget(dog, dragon)
    stepped = np.array([online.step(pose) for pose in motion.transforms[:3]])
    for transforms in (whole(dragon, result.bones, result.transforms), whole(dragon, online.bones, stepped)):
        for paw, is_down in zip(PAWS, down[:, : len(transforms)], strict=True):
            assert np.abs(skin_of(dragon, transforms, parts[paw])[is_down, :, 2].min(1)).max(initial=0) < 5e-3
        joints = transform_points(transforms, dragon.skeleton.heads)
        for first, sign in ((parts["thigh.L"], 1), (parts["shin.L"], -1), (parts["upper_arm.L"], -1)):
            upper, lower = (joints[:, end] - joints[:, start] for start, end in pairwise(range(first, first + 3)))
            assert (sign * np.cross(upper, lower)[:, 0] > 0).all()


def test_the_report_counts_front_paws():
    dog, motion, _ = amble(droop=0.0)
    hovering = motion.transforms.copy()
    hovering[:, dog.skeleton.lineage[:, find_parts(dog).parts["hand.L"]], 2, 3] += 0.03
    assert check_footing(dog, motion).gap < 1e-3 < 5e-3 < check_footing(dog, replace(motion, transforms=hovering)).gap


@pytest.mark.parametrize(
    ("planted", "clearance", "speed", "expected"),
    [
        ("11110", [0.04, 0, 0, 0, 0.1], 0.0, "01110"),  # still coming down
        ("11011", [0, 0, 0, 0, 0], 2.0, "11111"),  # never left
        ("11000", [0, 0, 0, 0, 0.1], 0.5, "11110"),  # skates
        ("11000", [0, 0, 0, 0, 0.1], -2.5, "11100"),  # skates further than a leg can reach
        ("11000", [0, 0, 0, 0, 0.1], 1.2, "11000"),  # is dragged forwards
        ("00000", [0.3, 0.15, 0.03, 0.06, 0.2], 2.0, "00100"),  # strikes between two frames
        ("00000", [0.05, 0.04, 0.03, 0.04, 0.05], 2.0, "00000"),  # passes over
    ],
)
def test_footfalls(planted, clearance, speed, expected):
    forwards = np.outer(np.arange(5) / 30, [0, -1, 0])
    points = speed * forwards + np.outer(clearance, [0, 0, 1])
    found = footfalls(np.array(list(planted)) == "1", points[:, None], forwards, 30.0)
    assert "".join(str(int(each)) for each in found) == expected
