import subprocess
import sys

import bpy
import numpy as np
import pytest

from supple import finish
from supple_addon.blender import sampling
from supple_addon.blender.actions import Assignment
from supple_addon.blender.objects import character_meshes
from supple_addon.results.key_pool import bakes_of
from supple_addon.results.staleness import is_stale
from supple_addon.sample.hop import add_hop
from supple_addon.tools.polish.jobs import polish_job
from supple_addon.tools.untangle.jobs import find_job

from .scenes import skin_points, snapshot

FRAMES = range(1, 13, 3)


@pytest.fixture
def sample():
    """With only the start of the actor's clip."""
    bpy.ops.supple.add_sample()
    clip = bpy.data.actions["Workout"]
    clip.use_frame_range, clip.frame_start, clip.frame_end = True, 1, 12
    return bpy.context.object


def colliding(rig):
    return finish(find_job(rig, "cpu", mark=False)).figures["colliding_frames"]


def test_one_click_a_switch_a_second_click_and_remove(sample):
    start = snapshot()
    figures = finish(polish_job(sample.supple_retarget.source, sample, "cpu")).figures
    assert figures["colliding_frames_before"] > 6
    assert figures["foot_slide_cm_s"] < 0.5 < figures["foot_slide_before_cm_s"]
    assert colliding(sample) == figures["colliding_frames"] == 0  # with the flesh moving
    assert figures["dent_keys"] and 1 < figures["deepest_dent_cm"] < 10 and figures["dent_error_mm"] < 3
    assert 0 < figures["pose_change_deg"] < figures["largest_pose_change_deg"]
    polished, names = skin_points(sample, FRAMES), bpy.data.actions.keys()
    assert Assignment.of(sample).action.name == "Workout.Sample"
    assert not is_stale(Assignment.of(sample).action, sample)

    bpy.ops.supple.compare(after=False)
    assert colliding(sample) > 6
    assert not any(key.value for key in character_meshes(sample)[0].data.shape_keys.key_blocks[1:])
    bpy.ops.supple.compare(after=True)
    assert np.array_equal(skin_points(sample, FRAMES), polished)

    bpy.ops.supple.polish()
    assert bpy.data.actions.keys() == names
    assert np.abs(skin_points(sample, FRAMES) - polished).max() < 1e-3
    bpy.context.scene.frame_set(1)
    bpy.ops.supple.remove_polish()
    assert snapshot() == start


@pytest.mark.parametrize(
    ("stages", "made"),
    [
        ((True, False, False), ["Workout.Sample"]),
        ((False, True, False), ["Own.untangled"]),
        ((False, False, True), ["Own.jiggle"]),
        ((False, True, True), ["Own.polished"]),
    ],
)
def test_each_stage_is_optional(sample, stages, made):
    add_hop(sample, 8, arm_drop=0.9).name = "Own"
    start, settings = snapshot(), sample.supple_polish
    settings.retarget, settings.untangle, settings.jiggle = stages
    settings.give = 0.0
    for _ in range(2):
        bpy.ops.supple.polish()
        assert sorted(set(bpy.data.actions.keys()) - set(start["actions"])) == made
    assert (colliding(sample) == 0) == settings.untangle
    assert bool(bakes_of(sample)) == settings.jiggle
    bpy.ops.supple.compare(after=False)
    assert Assignment.of(sample).action.name == ("Workout.Sample.raw" if settings.retarget else "Own")
    bpy.ops.supple.remove_polish()
    assert snapshot() == start


def test_polishing_again_retires_what_was_made_of_the_earlier_result(sample):
    sample.supple_polish.give = 0.0
    bpy.ops.supple.polish()
    sample.name, sample.supple_polish.jiggle, sample.supple_polish.untangle = "Renamed", False, False
    bpy.ops.supple.polish()
    bpy.ops.supple.fix_clip()
    bpy.ops.supple.polish()
    assert bpy.data.actions.keys() == ["Hop", "Workout", "Workout.Renamed"]
    assert not bpy.data.shape_keys


def test_nothing_changes_before_the_last_step(sample, monkeypatch):
    monkeypatch.setattr(sampling, "_SLICE_SECONDS", 0.0)
    character_meshes(sample)[0].modifiers.new("Smooth", "CORRECTIVE_SMOOTH")  # which is measured on the rig itself
    start, stage, fractions = snapshot(), None, []
    for step in polish_job(sample.supple_retarget.source, sample, "cpu"):
        assert step.stage == stage or snapshot() == start
        stage = step.stage
        fractions.append(step.fraction)
    assert np.diff(fractions).min() > -0.01
    assert bakes_of(sample)


def test_nothing_to_do_is_explained(sample):
    sample.supple_retarget.source = None
    sample.supple_polish.untangle = sample.supple_polish.jiggle = False
    with pytest.raises(RuntimeError, match="nothing to do"):
        bpy.ops.supple.polish()


def polish(rig):
    return finish(polish_job(rig.supple_retarget.source, rig, "cpu")).figures


@pytest.mark.slow
def test_polishing_again_solves_only_what_a_change_reaches(sample):
    assert polish(sample)["kept"] == {}
    sample.supple_polish.give = 0.5
    assert polish(sample)["kept"] == {"retarget": 1, "jiggle": 1}
    again = skin_points(sample, FRAMES)
    bpy.ops.supple.remove_polish()
    assert polish(sample)["kept"] == {}
    assert np.abs(skin_points(sample, FRAMES) - again).max() < 1e-5

    sample.supple_jiggle.softness = 1.3
    figures = polish(sample)
    assert figures["kept"] == {"retarget": 1, "untangle": 1, "dents": 1}
    assert colliding(sample) == figures["colliding_frames"] == 0
    assert np.abs(skin_points(sample, FRAMES) - again).max() > 1e-3
    assert not is_stale(Assignment.of(sample).action, sample)

    sample.pose.bones["upperarm_l"].supple_locked = True
    assert "untangle" not in polish(sample)["kept"]
    character_meshes(sample)[0].vertex_groups["spine_02"].add([0], 0.1, "ADD")  # which no stage's stamp covers
    assert polish(sample)["kept"] == {}


@pytest.mark.slow
def test_the_command_loads_no_library_that_it_does_not_use(sample, tmp_path):
    bpy.context.view_layer.objects.active = sample.supple_retarget.source
    bpy.ops.export_anim.bvh(filepath=str(clip := tmp_path / "clip.bvh"), frame_start=1, frame_end=12)
    bpy.ops.wm.save_as_mainfile(filepath=str(path := tmp_path / "sample.blend"), copy=True)
    script = (
        "import os, sys, supple_addon; supple_addon.register(); from supple_addon.cli.main import main\n"
        "status = main(sys.argv[1:])\n"
        "print(status, *sys.modules, flush=True); os._exit(0)"
    )
    words = [sys.executable, "-c", script, "polish", clip, path, "-o", tmp_path / "out.blend"]
    status, *modules = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    assert (status, "torch" in modules) == ("0", True)
    assert {"roma", "sympy", "torch._dynamo", "trimesh"}.isdisjoint(modules)
    assert {"scipy.cluster", "scipy.interpolate", "scipy.optimize"}.isdisjoint(modules)
