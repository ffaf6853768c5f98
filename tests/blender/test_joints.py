import json
import pickle
from types import SimpleNamespace

import bpy
import numpy as np
import pytest
import torch
from scipy import sparse

from supple.io.tracks.names import LAYOUTS
from supple_addon.blender.actions import animated_range
from supple_addon.blender.curves import read_keyframes, write_keyframes
from supple_addon.cli.main import main
from supple_addon.files.scenes import open_file, save_file
from supple_addon.write.posing import read_pose
from tests.bipeds import biped, walk
from tests.smpl import Z_UP, amass, model_arrays, six_d
from tools.estimates import estimate

from .scenes import add_rigify, link, select, skin_points, snapshot

FIGURE, BONES = biped()
WALK = walk(FIGURE, BONES, 40)
JOINTS = estimate(FIGURE, WALK, "SMPL", 22)


@pytest.fixture
def hero():
    bpy.ops.supple.add_sample()
    bpy.context.scene.render.fps = 30
    select(rig := bpy.data.objects["Sample"])
    return rig


@pytest.fixture
def model(tmp_path):
    np.savez(path := tmp_path / "model.npz", **model_arrays())
    return path


def heads(rig, names, frames):
    places = []
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        places.append([rig.matrix_world @ rig.pose.bones[name].head for name in names])
    return np.array(places)


def thigh_error(rig, frames=range(1, 41), names=("thigh_l", "calf_l")):
    ours, theirs = np.diff(heads(rig, names, frames), axis=1)[:, 0], (JOINTS[:, 4] - JOINTS[:, 1])[np.array(frames) - 1]
    return torch.cosine_similarity(torch.tensor(ours), torch.tensor(theirs)).clamp(max=1).acos().rad2deg().mean().item()


def add_empties(joints=JOINTS):
    empties = [link(f"mocap:{name}", None) for name in LAYOUTS["SMPL"][22]]
    for frame, row in enumerate(joints, 1):
        for empty, place in zip(empties, row, strict=True):
            empty.location = place
            empty.keyframe_insert("location", frame=frame)
    return empties


def test_a_file_of_joints_is_imported_and_retargeted(hero, tmp_path):
    np.save(path := tmp_path / "walk.npy", 100 * estimate(FIGURE, WALK, "COCO", 17, 0.02) @ Z_UP)
    bpy.ops.supple.import_clip(filepath=str(path))
    hero.supple_retarget.source.location.x = 5
    before = snapshot()
    assert bpy.ops.supple.retarget() == {"FINISHED"}
    assert hero.animation_data.action.name == "walk.Sample" and thigh_error(hero) < 6
    assert abs(heads(hero, ["pelvis"], [20])[0, 0, 0]) < 0.2
    bpy.context.scene.frame_set(before["state"][0])
    bpy.ops.supple.remove_retarget()
    assert snapshot() == before


def test_loose_empties_are_a_source_in_the_scene_and_in_a_file(hero, tmp_path):
    select(add_empties(JOINTS @ Z_UP)[7], hero)
    bpy.ops.supple.retarget()
    assert thigh_error(hero) < 4
    save_file(character := tmp_path / "hero.blend")
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.render.fps = 30
    add_empties()
    save_file(clip := tmp_path / "empties.blend")
    assert main(["retarget", str(clip), str(character), "-o", str(tmp_path / "out.blend")]) == 0
    assert thigh_error(bpy.data.objects["Sample"]) < 4


def test_the_commands_take_joints_and_parameters_and_report_what_they_mended(hero, tmp_path):
    save_file(character := tmp_path / "hero.blend")
    (clips := tmp_path / "clips").mkdir()
    np.save(clips / "walk.npy", np.where(np.arange(40)[:, None, None] == 9, np.nan, JOINTS))
    np.savez(clips / "turn.npz", **amass(24))
    tail = [str(character), "-o", str(tmp_path / "out.blend"), "--report", str(report := tmp_path / "report.json")]
    assert main(["retarget", str(clips / "walk.npy"), *tail, "--source-fps", "15"]) == 0
    figures = json.loads(report.read_text())
    assert figures["frames"] == 79 and "Bridged" in figures["notes"][0]
    assert "walk" not in bpy.context.scene.objects
    assert main(["polish", str(clips), *tail, "--no-jiggle", "--no-untangle"]) == 0
    assert [(row["clip"], row["frames"]) for row in json.loads(report.read_text())["clips"]] == [
        ("turn.npz", 12),
        ("walk.npy", 40),
    ]


def test_a_bad_file_changes_nothing(hero, tmp_path):
    np.save(path := tmp_path / "two.npy", np.stack([JOINTS, JOINTS]))
    before = snapshot()
    with pytest.raises(RuntimeError, match="choose one with Take or Person, from 1"):
        bpy.ops.supple.import_clip(filepath=str(path))
    assert snapshot() == before


def test_denoise_calms_a_clip_on_its_own_frames_and_can_be_repeated(hero):
    select(add_empties()[0], hero)
    bpy.ops.supple.retarget()
    clean, shaky = heads(hero, ["hand_l", "foot_r"], range(1, 41)), hero.animation_data.action
    random = np.random.default_rng(0)
    for curve in shaky.layers[0].strips[0].channelbags[0].fcurves:
        frames, values = read_keyframes(curve)
        write_keyframes(
            curve, frames + 10, values + random.normal(0, 0.02, len(values)) * ("rotation" in curve.data_path)
        )

    def error():
        return np.linalg.norm(np.diff(heads(hero, ["hand_l", "foot_r"], range(11, 51)) - clean, axis=0), axis=-1).mean()

    before = error()
    for _ in range(2):
        bpy.ops.supple.denoise()
        assert hero.animation_data.action.name == shaky.name and animated_range(hero) == (11, 50)
    assert error() < 0.35 * before


@pytest.mark.parametrize("is_rigify", [False, True])
def test_the_preview_follows_playing_and_posing_and_leaves_no_trace(hero, is_rigify):
    rig, names = (add_rigify(), ("ORG-thigh.L", "ORG-shin.L")) if is_rigify else (hero, ("thigh_l", "calf_l"))
    empties = add_empties()
    select(empties[0], rig)
    bpy.context.scene.frame_set(30)
    before, pose = snapshot(), read_pose(rig)
    bpy.ops.supple.preview_retarget()
    assert thigh_error(rig, range(1, 31), names) < 4
    knee = rig.pose.bones[names[1]].head.copy()
    for index in (4, 7, 10):
        empties[index].location.x += 0.2
    bpy.context.view_layer.update()
    bpy.context.view_layer.update()
    assert rig.pose.bones[names[1]].head.x > knee.x + 0.1
    bpy.ops.supple.preview_retarget()
    bpy.context.scene.frame_set(30)
    assert snapshot() == before and read_pose(rig) == pose


def test_the_preview_follows_an_armature_and_is_not_saved(hero, tmp_path):
    bpy.context.scene.frame_set(19)
    pose = read_pose(hero)
    bpy.ops.supple.preview_retarget()
    assert np.ptp(heads(hero, ["pelvis"], range(1, 20))[:, 0, 2]) > 0.05
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    open_file(tmp_path / "saved.blend")
    assert read_pose(bpy.data.objects["Sample"]) == pose


@pytest.mark.parametrize("is_pickled", [False, True])
def test_an_smpl_body_is_skinned_as_smplx_does_it(model, tmp_path, is_pickled):
    from smplx import SMPL

    arrays, parameters = model_arrays(), amass(joints=24, reach=1.0)
    if is_pickled:
        (model := model.with_suffix(".pkl")).write_bytes(
            pickle.dumps(arrays | {"J_regressor": sparse.csc_matrix(arrays["J_regressor"])}, 2)
        )
    np.savez(path := tmp_path / "turn.npz", **parameters)
    bpy.ops.supple.import_smpl(filepath=str(path), model=str(model))
    reference = SMPL("", data_struct=SimpleNamespace(**arrays, posedirs=np.zeros((len(arrays["weights"]), 3, 207))))
    poses, moves, betas = (torch.tensor(parameters[key]).float() for key in ("poses", "trans", "betas"))
    wanted = reference(betas[None, :10], poses[-1:, 3:], poses[-1:, :3], moves[-1:]).vertices.detach().numpy()
    assert np.abs(skin_points(bpy.context.object, [12]) - wanted).max() < 0.002


@pytest.mark.parametrize("suffix", [".npz", ".npy"])
def test_untangled_parameters_are_written_back_in_their_layout(model, tmp_path, suffix):
    parameters = amass(reach=1.0, up=Z_UP if suffix == ".npz" else np.eye(3))
    path, out, report = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}", tmp_path / "report.json"
    np.savez(path, **parameters) if suffix == ".npz" else np.save(path, six_d(parameters)[None])

    def untangle(source, result):
        assert (
            main(["untangle", str(source), "-o", str(result), "--smpl-model", str(model), "--report", str(report)]) == 0
        )
        return np.load(result)

    before, after = np.load(path), untangle(path, out)
    again = untangle(out, tmp_path / f"again{suffix}")
    if suffix == ".npz":
        assert list(after) == list(before) and all(
            np.array_equal(after[key], before[key]) for key in before if key != "poses"
        )
        before, after, again = before["poses"], after["poses"], again["poses"]
    assert (after.shape, after.dtype) == (before.shape, before.dtype)
    assert np.abs(after - before).max() > 0.05 and np.array_equal(after[..., :3], before[..., :3])
    assert np.abs(again - after).max() < 0.02  # nothing was left to fix


def test_untangling_parameters_without_a_model_says_what_to_do(tmp_path, capsys):
    np.savez(path := tmp_path / "in.npz", **amass())
    assert main(["untangle", str(path), "-o", str(tmp_path / "out.npz")]) == 2
    assert "--smpl-model" in capsys.readouterr().err
