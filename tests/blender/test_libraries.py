"""Polish over folders of clips."""

import csv
import json
import subprocess
import sys
import time

import bpy
import numpy as np
import pytest

from supple import finish
from supple.core.workers import local_workers
from supple_addon.blender.curves import read_keyframes
from supple_addon.blender.disk import quiet
from supple_addon.blender.objects import character_meshes
from supple_addon.cli.main import main, make_parser
from supple_addon.files.scenes import main_rig, open_file, save_file
from supple_addon.results.clips import clips_of, find_clip, listed_clips, play_clip
from supple_addon.results.key_pool import bakes_of, key_curves
from supple_addon.results.staleness import is_stale
from supple_addon.sample.body import add_actor, add_body
from supple_addon.sample.hop import add_hop
from supple_addon.tools.polish.jobs import polish_job
from supple_addon.tools.polish.summary import write_csv

from .dolls import add_stage_scene
from .scenes import select, skin_points

NAMES = ["007", "=hop", "läuft"]
FRAMES = range(1, 8, 2)


@pytest.fixture
def library(tmp_path):
    """Three short clips, a cut-off one, a file that is no clip, and a character."""
    folder = tmp_path / "clips"
    (folder / "more").mkdir(parents=True)
    bpy.context.scene.render.fps = 30
    actor = add_actor()
    for index, (name, where) in enumerate(zip(NAMES, (folder, folder, folder / "more"), strict=True)):
        add_hop(actor, 8 + 2 * index, arm_drop=0.4 + 0.15 * index)
        with quiet():
            bpy.ops.export_anim.bvh(filepath=str(where / f"{name}.bvh"), frame_start=1, frame_end=8 + 2 * index)
    (folder / "cut.bvh").write_bytes((folder / "007.bvh").read_bytes()[:900])
    (folder / "notes.txt").write_text("No clip")
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.render.fps = 30
    save_file(tmp_path / "man.blend", add_body())
    return [str(folder), str(tmp_path / "man.blend")]


def played(path):
    """Each clip's skin, by its name."""
    open_file(path, 30)
    rig, skins = main_rig(path), {}
    for name in [clip.name for clip in listed_clips(rig)]:
        play_clip(rig, find_clip(rig, name))
        skins[name] = skin_points(rig, FRAMES)
    return skins


def test_a_folder_becomes_one_action_each_with_shared_keys_and_a_summary(library, tmp_path):
    out = tmp_path / "out" / "all.blend"
    assert main(["polish", *library, "-o", str(out), "--shared-keys", "12"]) == 0
    assert sorted(path.name for path in out.parent.iterdir()) == ["all.blend", "all.summary.csv", "all.summary.json"]
    summary = json.loads((out.parent / "all.summary.json").read_text(encoding="utf-8"))
    assert [(row["clip"], row["status"]) for row in summary["clips"]] == [
        *((f"{name}.bvh", "done") for name in NAMES),
        ("cut.bvh", "skipped"),
    ]
    assert all(row["colliding_frames"] == 0 and 0 < row["key_error"] < 0.3 for row in summary["clips"][:3])
    assert all(0 < row["dent_keys"] <= 6 and row["give"] == 0.7 for row in summary["clips"][:3])
    with (out.parent / "all.summary.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["action"] for row in csv.DictReader(file)] == ["'007", "'=hop", "läuft", ""]

    assert sorted(played(out)) == NAMES
    rig = main_rig(out)
    assert len(character_meshes(rig)[0].data.shape_keys.key_blocks) - 1 == summary["shape_keys"] == 12
    assert [is_stale(bake, rig) for bake in bakes_of(rig)] == [False] * 3
    select(rig)
    assert [obj.type for obj in bpy.context.scene.objects].count("ARMATURE") == 1
    assert len(bpy.data.scenes["Supple Sources"].objects) == 3


@pytest.mark.slow
def test_exports_hold_one_animation_each_and_the_same_targets(library, tmp_path):
    assert main(["polish", *library, "-o", str(tmp_path / "game.glb"), "--no-untangle", "--per-clip"]) == 0
    assert main(["polish", *library, "-o", str(tmp_path / "game.glb"), "--no-untangle"]) == 0
    together = played(tmp_path / "game.glb")
    assert sorted(together) == NAMES
    targets = character_meshes(main_rig(tmp_path))[0].data.shape_keys.key_blocks.keys()
    for name in NAMES:
        assert np.abs(played(tmp_path / "game" / f"{name}.glb")[name] - together[name]).max() < 1e-3
        assert character_meshes(main_rig(tmp_path))[0].data.shape_keys.key_blocks.keys() == targets


@pytest.mark.slow
def test_a_killed_run_resumes_and_workers_agree_with_one_process(library, tmp_path):
    alone, shared = tmp_path / "alone.blend", tmp_path / "out" / "shared.blend"
    words = ["polish", *library, "--no-jiggle", "-o"]
    process = subprocess.Popen([sys.executable, "-m", "supple_addon.cli", *words, str(shared)])
    while not (drafts := list(shared.parent.glob(".*.parts/*.0.npz")))[1:]:
        assert process.poll() is None
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert not shared.exists()
    first = min(drafts, key=lambda path: path.stat().st_mtime_ns)
    kept = tmp_path / "kept"
    kept.hardlink_to(first)

    job = resume([*words, str(shared), "--jobs", "2"])
    for step in job:
        assert step.stage != "Freeing the limbs" or first.samefile(kept)
    assert main([*words, str(alone)]) == 0
    ours, theirs = played(alone), played(shared)
    assert all(np.abs(ours[name] - theirs[name]).max() < 5e-3 for name in NAMES)


def resume(words):
    arguments = make_parser().parse_args(words)
    return arguments.run(arguments)


@pytest.mark.slow
def test_a_dask_cluster_runs_the_same_tasks(library, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    out = tmp_path / "all.blend"
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert main(["polish", *library, "-o", str(out), "--no-jiggle", "--scheduler", cluster.scheduler_address]) == 0
    assert sorted(played(out)) == NAMES


def test_a_worker_that_crashes_loses_only_its_task(tmp_path):
    script = (
        "import json, os, sys\n"
        "for task in map(json.loads, sys.stdin):\n"
        "    os._exit(9) if task['crash'] else open(task['result'], 'w').close()"
    )
    tasks = [{"result": str(tmp_path / str(number)), "crash": number == 1} for number in range(4)]
    with local_workers([sys.executable, "-c", script], 1) as run:
        assert [finish(job) for job in list(map(run, tasks))] == ["", "Its worker stopped with status 9", "", ""]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "2", "3"]


def test_the_panel_polishes_a_folder_into_the_scene(library):
    rig = bpy.data.objects["Sample"]
    select(rig)
    rig.supple_polish.untangle, rig.supple_polish.give = False, 0.0
    for _ in range(2):
        bpy.ops.supple.polish_folder(directory=library[0])
        assert sorted(bake.name for bake in bakes_of(rig)) == NAMES
    assert len(bpy.data.objects) == 2
    assert bpy.context.object == rig
    bpy.ops.supple.remove_polish()
    assert not any(NAMES[2] in action.name for action in bpy.data.actions)


@pytest.mark.slow
def test_keys_that_are_enlarged_for_one_clip_play_the_next_as_they_should():
    skins = []
    for keys in ("SHARED", "UNIT"):  # only the second must fit its values into 0 to 1
        hero = add_stage_scene()
        hero.supple_jiggle.keys, hero.supple_jiggle.amount = keys, 3.0
        hero.supple_polish.untangle, hero.supple_polish.give = False, 0.0
        finish(polish_job(hero.supple_retarget.source, hero, "cpu", ["Stroll", "Walk"]))
        skins.append(skin_points(hero, FRAMES))
    assert np.abs(np.subtract(*skins)).max() < 1e-4


def test_values_from_0_to_1_cost_one_key_a_run_and_play_the_same():
    skins, counts = [], []
    for keys in ("SHARED", "UNIT"):
        hero = add_stage_scene()
        hero.supple_jiggle.keys, hero.supple_polish.shared_keys = keys, 5 + (keys == "UNIT")
        hero.supple_polish.untangle, hero.supple_polish.give = False, 0.0
        for clip in ("Stroll", "Walk"):  # the second reuses the keys of the first
            finish(polish_job(hero.supple_retarget.source, hero, "cpu", [clip]))
            skins.append(skin_points(hero, FRAMES))
        counts.append(len({entry.key.name for entry in key_curves(hero)}))
    assert np.abs(np.subtract(skins[:2], skins[2:])).max() < 1e-4
    assert counts[1] == counts[0] + 2
    values = np.concatenate([read_keyframes(entry.curve)[1].ravel() for entry in key_curves(hero)])
    assert values.min() == 0 and values.max() <= 1


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_every_take_arrives_once_beside_other_animation(library, tmp_path, suffix):
    actor = add_actor()
    for name, frames in (("Idle", 8), ("Idle.001", 10), ("Empty", 8)):
        action = add_hop(actor, frames)
        action.name, action.use_fake_user = name, True
    action.use_frame_range, action.frame_start, action.frame_end = True, 1, 200_000
    bpy.data.objects["Sample"].keyframe_insert("location", frame=90)
    save_file(tmp_path / "crowd.blend", actor)
    bpy.data.batch_remove([bpy.data.objects["Sample Body"], bpy.data.objects["Sample"].animation_data.action])
    bpy.data.objects.remove(bpy.data.objects["Sample"])
    save_file(tmp_path / "takes.blend", actor)
    words = [
        str(tmp_path / "takes.blend"),
        str(tmp_path / "crowd.blend"),
        "--all-actions",
        "--no-untangle",
        "--no-jiggle",
    ]
    assert main(["polish", *words, "-o", str(tmp_path / f"all{suffix}")]) == 0
    rows = json.loads((tmp_path / "all.summary.json").read_text())["clips"]
    assert [(row["status"], row.get("frames")) for row in rows] == [("done", 8), ("done", 10), ("skipped", None)]
    open_file(tmp_path / f"all{suffix}", 30)
    lengths = {clip.name.rpartition("|")[2]: round(np.ptp(clip.frame_range)) for clip in clips_of(main_rig(tmp_path))}
    assert lengths == {"takes.Idle": 7, "takes.Idle.001": 9}


def test_no_input_is_overwritten(library, tmp_path, capsys):
    for clips in (library[0], f"{library[0]}/007.bvh"):
        assert main(["polish", clips, library[1], "-o", str(tmp_path / "clips.glb"), "--per-clip"]) == 2
        assert "could overwrite" in capsys.readouterr().err


def test_ctrl_c_within_an_importer_stops_the_run(library, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("io_anim_bvh.import_bvh.load", interrupt)
    assert main(["polish", *library, "-o", str(tmp_path / "all.glb"), "--no-jiggle"]) == 130


def test_a_lone_bad_clip_or_an_empty_folder_is_bad_input(library, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    for clip in (f"{library[0]}/cut.bvh", str(tmp_path / "empty"), str(tmp_path / "none.bvh")):
        assert main(["polish", clip, library[1], "-o", str(tmp_path / "out" / "all.glb")]) == 2
        assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.glob("out/*"))


def test_a_clip_in_the_character_s_place_is_explained(library, tmp_path, capsys):
    assert main(["polish", library[1], f"{library[0]}/007.bvh", "-o", str(tmp_path / "out.glb")]) == 2
    assert "CHARACTER last" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["=1+1", "-2", "@a", "\tx", "1e5", "01-02", "Mar 1", "SEPT2", "TRUE", "3:15 pm"])
def test_a_name_stays_text_in_a_spreadsheet(name, tmp_path):
    write_csv(tmp_path / "table.csv", [{"action": name}, {"action": 'walk, "slow" 02_01'}])
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["action"] for row in csv.DictReader(file)] == [f"'{name}", 'walk, "slow" 02_01']


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["8", "300"])  # the dents need all of their share, or leave some to the jiggle
def test_workers_agree_on_the_shape_keys_of_one_process(library, tmp_path, keys):
    summaries = []
    for jobs in "12":
        words = ["-o", str(tmp_path / "all.blend"), "--no-untangle", "--shared-keys", keys, "--jobs", jobs]
        assert main(["polish", *library, *words]) == 0
        summaries.append(json.loads((tmp_path / "all.summary.json").read_text(encoding="utf-8")))
    assert summaries[0]["shape_keys"] == summaries[1]["shape_keys"] > 0
    for name in ("key_error", "dent_error_mm"):
        alone, shared = ([row[name] for row in each["clips"][:3]] for each in summaries)
        assert shared == pytest.approx(alone, rel=0.02)
