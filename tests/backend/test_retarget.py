import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from supple import BoneLink, Figure, Motion, RetargetSettings, SuppleError, finish, match_bones, retarget_motion
from supple.baking.keyframes import needed_frames
from supple.retarget.presets import dump_links, parse_links
from supple.rig.body_parts import find_parts
from supple.rig.bone_names import part_of, side_of
from supple.rig.figure import unit
from supple.rig.kinematics import ForwardKinematics, two_bone_ik
from supple.rig.vrm import humanoid_table
from tests.bipeds import biped, perform, posed_joints, sway
from tests.shapes import skeleton

SOURCE, BONES = biped()
SWAY = sway(SOURCE, BONES)
LIMBS = [
    [f"{part}.{side}" for part in limb]
    for limb in (("thigh", "shin", "foot"), ("upper_arm", "forearm", "hand"))
    for side in "LR"
]


@pytest.fixture
def retarget(device):
    def run(target=SOURCE, motion=SWAY, source=SOURCE, fps=None, links=None, **settings):
        job = retarget_motion(
            source, motion, target, RetargetSettings(**settings), fps=fps, links=links, device=device.type
        )
        return posed_joints(finish(job), target)

    return run


def limb_error(joints, bones, expected=None):
    """Degrees, at worst."""
    ours = unit(np.diff(joints[:, [[bones[name] for name in limb] for limb in LIMBS]], axis=2))
    expected = SOURCE.joints(SWAY) if expected is None else expected
    theirs = unit(np.diff(expected[:, [[BONES[name] for name in limb] for limb in LIMBS]], axis=2))
    return np.degrees(np.linalg.norm(ours - theirs, axis=-1).max())


def placed(figure, rotation=(0, 0, 0), scale=1.0):
    matrix = np.eye(4)
    matrix[:3, :3] = scale * Rotation.from_rotvec(rotation).as_matrix()
    return replace(figure, skeleton=replace(figure.skeleton, rest=matrix @ figure.skeleton.rest)), matrix


def test_kinematics_are_batched_and_differentiable(device):
    kinematics = ForwardKinematics(np.array([-1, 0, 1]), np.array([[0, 0, 0], [1.0, 0, 0], [2.0, 0, 0]]), device)
    quarter = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]], device=device).expand(2, 4, 3, 3, 3).requires_grad_()
    joints = kinematics(quarter, torch.zeros(2, 4, 3, device=device)).joints
    assert joints[1, 3].tolist() == [[0, 0, 0], [0, 1, 0], [-1, 1, 0]]
    assert torch.autograd.grad(joints.sum(), quarter)[0].abs().sum() > 0


def test_ik_reaches_its_goal_with_true_gradients():
    base, middle, end, hinge = torch.tensor([[0, 0, 1.0], [0, -0.1, 0.5], [0, 0, 0], [1, 0, 0]], dtype=torch.float64)

    def reached(goal):
        upper, lower = two_bone_ik(base, middle, end, hinge, goal)
        return base + upper @ (middle - base) + lower @ (end - middle)

    goal = torch.tensor([0.2, -0.1, 0.3], dtype=torch.float64, requires_grad=True)
    assert torch.allclose(reached(goal), goal)
    assert torch.autograd.gradcheck(reached, goal)


@pytest.mark.parametrize("shape", [{}, {"arm_drop": 1.5}, {"spread": 0.35}, {"spine": 5}, {"thigh": 0.28}])
@pytest.mark.parametrize("turn", [(0, 0, 0), (0, 0, np.pi), (0.7, 0.1, 0)])
def test_parts_are_found_and_limbs_point_as_in_the_source(retarget, shape, turn):
    target, bones = biped(**shape)
    target = placed(target, turn, 100.0)[0]
    assert find_parts(target).parts == {name: bone for name, bone in bones.items() if "spine" not in name}
    assert limb_error(retarget(target, contacts=False), bones) < 0.1


@pytest.mark.parametrize(
    "names",
    [
        "mixamorig:LeftArm mixamorig:LeftForeArm mixamorig:LeftUpLeg",
        "J_Bip_L_UpperArm J_Bip_L_LowerArm J_Bip_L_UpperLeg",
        "CC_Base_L_Upperarm CC_Base_L_Forearm CC_Base_L_Thigh",
        "lShldrBend lForearmBend lThighBend",
        "DEF-upper_arm.L DEF-forearm.L DEF-thigh.L",
    ],
)
def test_names_as_hints(names):
    assert [(part_of(name), side_of(name)) for name in names.split()] == [
        ("upper_arm", "L"),
        ("forearm", "L"),
        ("thigh", "L"),
    ]


def test_smpl_names_do_not_mislead():
    figure, bones = biped()
    smpl = {
        "clavicle": "collar",
        "upper_arm": "shoulder",
        "forearm": "elbow",
        "hand": "wrist",
        "thigh": "hip",
        "shin": "knee",
        "foot": "ankle",
        "toe": "foot",
    }
    names = tuple(
        f"{'left' if name[-1] == 'L' else 'right'}_{smpl[name[:-2]]}" if "." in name else name for name in bones
    )
    parts = find_parts(replace(figure, skeleton=replace(figure.skeleton, names=names))).parts
    assert parts == {name: bone for name, bone in bones.items() if "spine" not in name}


def test_twist_bones_ik_helpers_and_hair_are_passed_over():
    figure, bones = biped()
    heads, parents = list(figure.skeleton.heads), list(figure.skeleton.parents)

    def add(parent, *places):
        for place in places:
            heads.append(place)
            parents.append(parent)
            parent = len(heads) - 1

    for side, sign in (("L", 1), ("R", -1)):
        for top, bottom in (("upper_arm", "forearm"), ("forearm", "hand"), ("thigh", "shin"), ("shin", "foot")):
            start, stop = heads[bones[f"{top}.{side}"]], heads[bones[f"{bottom}.{side}"]]
            add(bones[f"{top}.{side}"], start + 0.3 * (stop - start), start + 0.6 * (stop - start))
        add(bones["hips"], heads[bones[f"foot.{side}"]])
        add(bones["hips"], *((sign * 0.15, 0.1, z) for z in (0.9, 0.8, 0.7, 0.6)))  # a skirt
        add(bones["head"], *((sign * 0.1, 0.1, z) for z in (1.7, 1.45, 1.2, 0.95)))
    parts = find_parts(Figure("Busy", skeleton(heads, parents))).parts
    assert parts == {name: bone for name, bone in bones.items() if "spine" not in name}


def test_planted_feet_stay_planted_on_short_thighs(retarget):
    target, bones = biped(thigh=0.42 * 0.7)
    feet = [bones["foot.L"], bones["foot.R"]]
    assert np.ptp(retarget(target, contacts=False)[:, feet], axis=0).max() > 0.005
    joints = retarget(target)
    assert np.ptp(joints[:, feet], axis=0).max() < 5e-4
    assert joints[0, bones["toe.L"], 2] == pytest.approx(0, abs=1e-3)


def test_a_source_with_spread_legs_does_not_cross_the_targets(retarget):
    source, bones = biped(spread=0.35)
    closed = perform(source, bones, np.zeros((5, 3)), {"thigh.L": (0, 0.35, 0), "thigh.R": (0, -0.35, 0)})
    np.testing.assert_allclose(
        retarget(source=source, motion=closed)[0, [BONES["foot.L"], BONES["foot.R"]], 0], [0.1, -0.1], atol=2e-3
    )


def test_a_z_up_file_in_another_unit_with_a_leading_t_pose(retarget):
    source, matrix = placed(SOURCE, (np.pi / 2, 0, 0), 37.0)
    transforms = np.concatenate([np.broadcast_to(np.eye(4), SWAY.transforms[:1].shape), SWAY.transforms])
    motion = Motion("Lying", matrix @ transforms @ np.linalg.inv(matrix), 30.0)
    np.testing.assert_allclose(retarget(source=source, motion=motion), retarget(), atol=2e-3)


def test_a_rest_pose_that_is_not_human_shaped(retarget):
    parents, heads = SOURCE.skeleton.parents, SOURCE.skeleton.heads
    # Each bone's axes point along it, and the file rests with all of them unturned.
    axes = np.tile(np.eye(3), (len(heads), 1, 1))
    rest = heads.copy()
    for bone in range(1, len(heads)):
        children = np.flatnonzero(parents == bone)
        along = heads[children[0]] - heads[bone] if len(children) else heads[bone] - heads[parents[bone]]
        axes[bone] = Rotation.align_vectors(along, [1, 0, 0])[0].as_matrix()
        rest[bone] = rest[parents[bone]] + axes[parents[bone]].T @ (heads[bone] - heads[parents[bone]])
    transforms = SWAY.transforms.copy()
    transforms[..., :3, :3] = transforms[..., :3, :3] @ axes
    transforms[..., :3, 3] = SOURCE.joints(SWAY) - np.einsum("fbij,bj->fbi", transforms[..., :3, :3], rest)
    source = Figure("Sticks", skeleton(rest, parents, [f"joint{bone}" for bone in range(len(rest))]))
    joints = retarget(source=source, motion=Motion("Sway", transforms, 30.0), contacts=False)
    assert limb_error(joints, BONES) < 0.1
    assert np.abs(joints - SOURCE.joints(SWAY)).max() < 0.06


def test_jumps_and_stairs_keep_their_heights(retarget):
    heights = np.concatenate(
        [np.zeros(20), 0.3 * np.linspace(0, 1, 16) + 0.4 * np.sin(np.linspace(0, np.pi, 16)), np.full(20, 0.3)]
    )
    motion = perform(SOURCE, BONES, np.column_stack([0 * heights, -np.clip(np.arange(56) - 20, 0, 15) * 0.04, heights]))
    target = placed(SOURCE, scale=2.0)[0]
    np.testing.assert_allclose(retarget(target, motion)[:, BONES["toe.L"], 2], 2 * heights, atol=0.02)


def test_hands_that_meet_still_meet_on_broad_shoulders(retarget):
    clap = perform(
        SOURCE,
        BONES,
        np.zeros((5, 3)),
        {
            "upper_arm.L": (0, 0, -1.45),
            "forearm.L": (0, 0, -0.7),
            "upper_arm.R": (0, 0, 1.45),
            "forearm.R": (0, 0, 0.7),
        },
    )
    target, bones = biped(shoulder=0.3)

    def gap(joints):
        return np.linalg.norm(joints[2, bones["hand.L"]] - joints[2, bones["hand.R"]])

    assert gap(retarget(target, clap, contacts=False)) > 0.3
    assert gap(retarget(target, clap)) < gap(SOURCE.joints(clap)) + 0.06


def test_planted_knees_hold(device):
    phase = np.linspace(0, 1, 30)
    lean = 0.5 * np.sin(5 * phase)
    turns = {
        f"{part}.{side}": np.outer(angle, [1, 0, 0])
        for side in "LR"
        for part, angle in (("thigh", lean), ("shin", np.pi / 2 - lean), ("foot", 1.1 + 0 * lean))
    }
    motion = perform(
        SOURCE, BONES, np.column_stack([0 * lean, -0.42 * np.sin(lean), 0.42 * np.cos(lean) - 0.87]), turns
    )
    target, bones = biped(thigh=0.3)
    result = finish(retarget_motion(SOURCE, motion, target, device=device.type))
    assert "knee.L" in {contact.part for contact in result.contacts}
    assert np.ptp(posed_joints(result, target)[:, bones["shin.L"]], axis=0).max() < 0.01


@pytest.mark.parametrize("fps", [24.0, 30.0, 60.0])
def test_a_loop_stays_a_loop_at_any_rate(retarget, fps):
    target, _ = biped(thigh=0.3)
    joints = retarget(target, sway(SOURCE, BONES, 31, 30.0), fps=fps)
    assert len(joints) == fps + 1
    np.testing.assert_allclose(joints[-1], joints[0], atol=1e-6)
    kicks = np.abs(np.diff(np.concatenate([joints[:-1], joints]), 2, axis=0)).max((1, 2))
    assert kicks[int(fps) - 1] < 1.2 * kicks[: int(fps) - 2].max()


def test_in_place_and_starting_at_the_character(retarget):
    path = np.outer(np.arange(30), [0.05, 0, 0]) + np.array([5, 5, 0])
    motion = perform(SOURCE, BONES, path, {"hips": (0, 0, np.pi / 2)})
    assert np.abs(retarget(motion=motion, root_motion="IN_PLACE")[:, 0, :2]).max() < 1e-3
    np.testing.assert_allclose(
        retarget(motion=motion, placement="CHARACTER")[[0, -1], 0, :2], [[0, 0], [0, -1.45]], atol=1e-3
    )


def test_arm_spacing_and_offsets(retarget):
    still = perform(SOURCE, BONES, np.zeros((3, 3)))
    spaced = retarget(motion=still, arm_spacing=30.0)[0]
    assert spaced[[BONES["hand.L"], BONES["hand.R"]], 2] == pytest.approx([1.42 + 0.27] * 2, abs=5e-3)
    links = [
        replace(link, offset=(0, 0, -np.pi / 2)) if link.part == "forearm.L" else link
        for link in match_bones(SOURCE, SOURCE)
    ]
    assert retarget(motion=still, links=links)[0, BONES["hand.L"], 1] == pytest.approx(-0.26, abs=1e-3)


def test_a_single_pose(retarget):
    assert (
        limb_error(retarget(motion=replace(SWAY, transforms=SWAY.transforms[:1])), BONES, SOURCE.joints(SWAY)[:1]) < 0.1
    )


def test_missing_parts_are_named(retarget):
    with pytest.raises(SuppleError, match=r"No hips, upper_arm.L, .* found in 'Snake'"):
        retarget(Figure("Snake", skeleton([(0, 0, z) for z in range(6)], range(-1, 5))))


def test_reduced_keys_stay_within_the_tolerance():
    tracks = np.column_stack([np.sin(np.arange(200) / 15), np.zeros(200)])
    kept = needed_frames(tracks, 0.01)
    assert len(kept) < 60
    assert np.abs(np.interp(np.arange(200), kept, tracks[kept, 0]) - tracks[:, 0]).max() <= 0.01


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_presets_come_back_whole(encoding):
    links = [BoneLink("hips", 'Hü"fte', "腰", offset=(0.1, 0.0, 0.0)), BoneLink("extra", "", "ear")]
    assert parse_links(dump_links(links).encode(encoding), "list.json") == links


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "{",
        '{"kind": "supple-bone-list", "version": 1, "links": [{"part": "wing"}]}',
        '{"kind": "supple-bone-list", "version": 2}',
    ],
)
def test_bad_presets_are_explained(text):
    with pytest.raises(SuppleError, match=r"'list\.json'"):
        parse_links(text.encode(), "list.json")


@pytest.mark.parametrize(
    ("extension", "bones"), [("VRM", [{"bone": "leftHand", "node": 0}]), ("VRMC_vrm", {"leftHand": {"node": 0}})]
)
def test_vrm_tables(extension, bones):
    document = json.dumps(
        {"nodes": [{"name": "Paw"}], "extensions": {extension: {"humanoid": {"humanBones": bones}}}}
    ).encode()
    assert humanoid_table(bytes(12) + struct.pack("<I", len(document)) + b"JSON" + document) == {"hand.L": "Paw"}
    assert humanoid_table(b"glTF") == {}
