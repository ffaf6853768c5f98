"""What the stack promises for every tool: nothing of the user's is lost, and what is out of date says so."""

import bpy
import numpy as np
import pytest
from mathutils import Quaternion

from supple import finish
from supple.tools.untangle import solve
from supple_addon.blender.actions import Assignment, curves_of, new_action
from supple_addon.blender.curves import Curve
from supple_addon.blender.objects import character_meshes
from supple_addon.results import staleness
from supple_addon.results.clips import listed_clips
from supple_addon.results.contacts import stored_contacts
from supple_addon.tools.clips.panel import row_name, stage_rows
from supple_addon.tools.polish import runs, writer
from supple_addon.tools.untangle.jobs import find_job

from .dolls import add_stage_scene
from .scenes import duplicate, select, skin_points, snapshot

FRAMES = (1, 4, 7)
ops = bpy.ops.supple
TOOLS = {
    "retarget": (ops.retarget, ops.remove_retarget),
    "untangle": (ops.fix_clip, ops.remove_untangle),
    "jiggle": (ops.bake_jiggle, ops.remove_jiggle),
    "polish": (ops.polish, ops.remove_polish),
}
every_tool = pytest.mark.parametrize(("run", "remove"), TOOLS.values(), ids=TOOLS)


@pytest.fixture
def hero():
    return add_stage_scene()


def playing(rig):
    return Assignment.of(rig).action


def states(rig):
    staleness._answers.clear()
    return {row.tool: row.state for row in stage_rows(rig)}


def reopen(path):
    for _ in range(2):  # each save drops what has lost its last user
        bpy.ops.wm.save_as_mainfile(filepath=str(path / "work.blend"))
        bpy.ops.wm.open_mainfile(filepath=str(path / "work.blend"))
    return bpy.data.objects["Hero"]


def turn_of(rig, bone, frame):
    bpy.context.scene.frame_set(frame)
    return rig.pose.bones[bone].matrix_basis.to_quaternion()


def nod(rig, bone="head", frame=4):
    rig.pose.bones[bone].rotation_quaternion = turn_of(rig, bone, frame) @ Quaternion((1, 0, 0), 0.3)
    rig.pose.bones[bone].keyframe_insert("rotation_quaternion", frame=frame)


@every_tool
def test_deleting_a_result_loses_neither_the_clip_nor_the_face(hero, run, remove, tmp_path):
    plain = skin_points(hero, FRAMES)
    run()
    assert np.abs(skin_points(hero, FRAMES) - plain).max() > 1e-3
    bpy.data.actions.remove(playing(hero))
    hero = reopen(tmp_path)
    remove()
    assert sorted(bpy.data.actions.keys()) == ["Face", "Stroll", "Walk"]
    assert np.array_equal(skin_points(hero, FRAMES), plain)
    assert character_meshes(hero)[0].data.shape_keys.key_blocks.keys() == ["Basis", "Smile"]


CLAIMS = {
    "name": lambda action: setattr(action, "name", "Final"),
    "asset": lambda action: action.asset_mark(),
    "marker": lambda action: action.pose_markers.new("Step"),
    "property": lambda action: action.__setitem__("approved", True),
}


@pytest.mark.parametrize(("tool", "claim"), [*zip(TOOLS, CLAIMS, strict=True), ("polish", "name")])
def test_a_claimed_result_is_kept_beside_the_next(hero, tool, claim, tmp_path):
    run, remove = TOOLS[tool]
    run()
    CLAIMS[claim](playing(hero))
    name, claimed = playing(hero).name, skin_points(hero, FRAMES)
    hero.supple_retarget.arm_spacing, hero.supple_untangle.clearance, hero.supple_jiggle.preset = 10, 2, "FAT"
    run()
    assert playing(hero).name != name
    assert np.abs(skin_points(hero, FRAMES) - claimed).max() > 1e-3
    remove()
    hero = reopen(tmp_path)
    ops.play_clip(clip=name)
    assert np.abs(skin_points(hero, FRAMES) - claimed).max() < 1e-5


@pytest.mark.parametrize("bone", ["head", "upper_arm.L"])
def test_an_edit_is_carried_onto_the_next_polish_as_an_offset(hero, bone):
    hero.supple_polish.untangle = hero.supple_polish.jiggle = False
    hero.supple_retarget.arm_spacing = 20
    ops.polish()
    wide = turn_of(hero, bone, 4)
    hero.supple_retarget.arm_spacing = 0
    ops.polish()
    assert (turn_of(hero, bone, 4).rotation_difference(wide).angle > 0.1) == (bone != "head")
    nod(hero, bone)
    hero.supple_retarget.arm_spacing = 20
    ops.polish()
    assert turn_of(hero, bone, 4).rotation_difference(wide @ Quaternion((1, 0, 0), 0.3)).angle < 2e-3
    assert states(hero)["edits"] == "Done"


def test_a_layer_over_a_polished_clip_still_plays_after_the_next_polish(hero):
    hero.supple_polish.give = 0.0
    ops.polish()
    result, data = playing(hero), hero.animation_data
    before = turn_of(hero, "head", 4)
    data.nla_tracks.new().strips.new("Base", 1, result)
    path = hero.pose.bones["head"].path_from_id("rotation_quaternion")
    keys = {(path, index): Curve.linear([1], [value]) for index, value in enumerate(Quaternion((1, 0, 0), 0.3))}
    new_action("Nod", hero, keys).apply(hero)
    data.action_blend_type = "COMBINE"
    assert turn_of(hero, "head", 4).rotation_difference(before).angle == pytest.approx(0.3, abs=1e-3)
    ops.polish()
    assert turn_of(hero, "head", 4).rotation_difference(before).angle == pytest.approx(0.3, abs=0.01)


@every_tool
def test_a_bone_renamed_under_a_result_plays_as_before(hero, run, remove):
    plain = skin_points(hero, FRAMES)
    run()
    hero.data.bones["upper_arm.L"].name = "Arm"
    remove()
    hero.pose.bones["Arm"].rotation_quaternion = (1, 0, 0, 0)
    assert np.abs(skin_points(hero, FRAMES) - plain).max() < 1e-6


def test_a_clip_that_was_switched_from_follows_a_renamed_bone(hero):
    plain = skin_points(hero, FRAMES)
    ops.play_clip(clip="Walk")
    hero.data.bones["upper_arm.L"].name = "Arm"
    ops.play_clip(clip="Stroll")
    hero.pose.bones["Arm"].rotation_quaternion = (1, 0, 0, 0)
    assert np.abs(skin_points(hero, FRAMES) - plain).max() < 1e-6
    assert sorted(bpy.data.actions.keys()) == ["Face", "Stroll", "Walk"]


@every_tool
def test_a_duplicate_and_its_original_can_both_remove(hero, run, remove):
    plain = skin_points(hero, FRAMES)
    run()
    done, copy = skin_points(hero, FRAMES), duplicate(hero, copy_actions=False)
    assert playing(copy) == playing(hero)
    remove()
    assert np.abs(skin_points(copy, FRAMES) - plain).max() < 1e-6
    assert np.abs(skin_points(hero, FRAMES) - done).max() < 1e-6
    select(hero)
    remove()
    assert np.abs(skin_points(hero, FRAMES) - plain).max() < 1e-6
    assert sorted(bpy.data.actions.keys()) == ["Face", "Stroll", "Walk"]


def test_a_change_makes_its_stage_stale_and_the_later_ones(hero):
    assert list(states(hero).items()) == [("retarget", "Off"), ("untangle", "Off"), ("jiggle", "Off")]
    ops.polish()
    changes = [
        (hero.supple_jiggle, "preset", "FAT", ["Done", "Done", "Stale", "Stale"]),
        (hero.supple_untangle, "clearance", 2, ["Done", *["Stale"] * 3]),
        (hero.supple_untangle, "give", 0.5, ["Done", *["Stale"] * 3]),
        (hero.pose.bones["head"], "supple_locked", True, ["Done", *["Stale"] * 3]),
        (hero.supple_retarget, "arm_spacing", 10, ["Stale"] * 4),
        (Assignment.of(hero.supple_retarget.source).curves[0].keyframe_points[1], "co", (2, 5), ["Stale"] * 4),
    ]
    for owner, name, value, expected in changes:
        before = np.copy(getattr(owner, name)).tolist()
        setattr(owner, name, value)
        assert list(states(hero).values()) == expected, name
        setattr(owner, name, before)
        assert list(states(hero).values()) == ["Done"] * 4, name


def test_a_changed_clip_of_the_character_s_own_is_picked_up(hero):
    ops.fix_clip()
    before = turn_of(hero, "head", 4)
    ops.play_clip(clip="Stroll")
    nod(hero)
    assert states(hero)["untangle"] == "Stale" and "The clip has changed" in stage_rows(hero)[1].lines
    ops.run_stage(tool="untangle")
    assert states(hero)["untangle"] == "Done"
    assert turn_of(hero, "head", 4).rotation_difference(before).angle == pytest.approx(0.3, abs=0.02)


def test_stages_are_run_and_removed_one_by_one_in_one_row(hero):
    start = snapshot()
    for tool in ("retarget", "untangle", "jiggle"):
        ops.run_stage(tool=tool)
    assert set(states(hero).values()) == {"Done"} and all(row.lines for row in stage_rows(hero))
    assert sorted(map(row_name, listed_clips(hero))) == ["Stroll", "Walk"]
    assert not finish(find_job(hero, "cpu", mark=False)).figures["colliding_frames"]
    ops.remove_stage(tool="untangle")
    assert list(states(hero).values()) == ["Done", "Off", "Stale"]
    assert finish(find_job(hero, "cpu", mark=False)).figures["colliding_frames"] > 4
    with pytest.raises(RuntimeError, match="no stage 'untangle'"):
        ops.remove_stage(tool="untangle")
    ops.remove_stage(tool="retarget")
    bpy.context.scene.frame_set(1)
    assert snapshot() == start


def test_a_named_clip_is_still_replaced(hero):
    ops.retarget()
    with pytest.raises(RuntimeError, match="'Stroll' already"):
        ops.name_clip(name="Stroll")
    ops.name_clip(name="March")
    hero.supple_polish.give = 0.0
    ops.polish()
    assert sorted(bpy.data.actions.keys()) == ["Face", "March", "Stroll", "Walk"]


def spy_on(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **named: calls.append(given) or real(*given, **named))
    return calls


def test_polish_reads_once_writes_once_and_hands_on_the_contacts(monkeypatch):
    hero = add_stage_scene(seconds=1.0)
    reads, writes = spy_on(monkeypatch, runs, "read_character"), spy_on(monkeypatch, writer, "writing")
    solves = spy_on(monkeypatch, solve, "untangle_motion")
    ops.polish()
    assert (len(reads), len(writes)) == (1, 1)
    assert list(solves[0][1].contacts) == stored_contacts(playing(hero)) != []


def flesh(rig):
    keys = character_meshes(rig)[0].data.shape_keys
    whole = skin_points(rig, range(1, 9))
    for key in keys.key_blocks[2:]:
        key.mute = True
    offsets = whole - skin_points(rig, range(1, 9))
    for key in keys.key_blocks[2:]:
        key.mute = False
    return offsets


def test_polish_jiggles_and_frees_the_clip_as_it_was_edited(hero):
    hero.supple_polish.retarget, hero.supple_polish.give = False, 0.0  # dents would count as jiggle here
    ops.polish()
    calm, own = np.abs(flesh(hero)).max(), Assignment.of(hero).curves
    plain = {(curve.data_path, curve.array_index): curve for curve in curves_of_clip("Stroll")}
    for curve in own:
        for number, point in enumerate(curve.keyframe_points):
            if "arm" in curve.data_path:
                point.co.y = plain[curve.data_path, curve.array_index].evaluate(point.co.x)
            elif curve.data_path == 'pose.bones["hips"].location' and number in (3, 4):
                point.co.y += 0.15
    hero.pose.bones["head"].supple_locked = True
    ops.polish()
    assert np.abs(flesh(hero)).max() > 2 * calm
    assert not finish(find_job(hero, "cpu", mark=False)).figures["colliding_frames"]
    assert set(states(hero).values()) == {"Off", "Done"}


def curves_of_clip(name):
    return curves_of(bpy.data.actions[name], bpy.data.actions[name].slots[0])


@pytest.mark.parametrize("then", [ops.bake_jiggle, ops.remove_jiggle])
def test_the_only_copy_of_a_deleted_face_is_kept(hero, then):
    ops.bake_jiggle()
    bpy.data.actions.remove(bpy.data.actions["Face"])
    then()
    curves = [curve for action in bpy.data.actions for slot in action.slots for curve in curves_of(action, slot)]
    assert [curve.evaluate(8) for curve in curves if "Smile" in curve.data_path] == [1]


def test_a_face_makes_stages_stale_only_when_it_changes(hero):
    ops.fix_clip()
    ops.bake_jiggle()
    assert "Stale" not in states(hero).values()
    curves_of_clip("Face")[0].keyframe_points[1].co.y = 0.5
    assert states(hero)["jiggle"] == "Stale"
    ops.bake_jiggle()
    bpy.context.scene.frame_set(8)
    assert character_meshes(hero)[0].data.shape_keys.key_blocks["Smile"].value == 0.5
    ops.remove_jiggle()
    assert "Stale" not in states(hero).values()


def test_a_stage_is_run_again_within_its_strip(hero):
    ops.fix_clip()
    result, data = playing(hero), hero.animation_data
    strip, data.action = data.nla_tracks.new().strips.new("Base", 1, result), None
    before, hero.supple_untangle.clearance = skin_points(hero, FRAMES), 2
    ops.run_stage(tool="untangle")
    assert np.abs(skin_points(hero, FRAMES) - before).max() > 0.005
    ops.run_stage(tool="jiggle")
    assert (data.action, strip.action) == (None, result) and np.abs(flesh(hero)).max() > 1e-3
    assert list(states(hero).values()) == ["Off", "Done", "Done"]


def test_a_clip_in_which_nothing_jiggles_is_polished(hero):
    hero.supple_polish.retarget = False
    for curve in Assignment.of(hero).curves:
        for point in curve.keyframe_points:
            point.co.y = curve.keyframe_points[0].co.y
    ops.polish()
    assert not finish(find_job(hero, "cpu", mark=False)).figures["colliding_frames"]


def test_a_deleted_shape_key_makes_the_jiggle_stale_until_the_next_bake(hero):
    ops.bake_jiggle()
    baked, body = flesh(hero), character_meshes(hero)[0]
    body.shape_key_remove(body.data.shape_keys.key_blocks["Jiggle.001"])
    assert states(hero)["jiggle"] == "Stale"
    ops.bake_jiggle()
    assert states(hero)["jiggle"] == "Done" and np.allclose(flesh(hero), baked, atol=1e-6)


def test_a_named_copy_of_a_result_outlasts_it(hero):
    ops.bake_jiggle()
    baked, backup = skin_points(hero, FRAMES), playing(hero).copy()
    backup.name, backup.use_fake_user = "Backup", True
    assert backup in listed_clips(hero)
    ops.remove_jiggle()
    ops.play_clip(clip="Backup")
    assert np.array_equal(skin_points(hero, FRAMES), baked)


def test_a_result_follows_the_name_and_the_markers_of_its_original(hero):
    ops.fix_clip()
    original = bpy.data.actions["Stroll"]
    original.name, original.pose_markers.new("Step").frame = "Amble", 3
    ops.fix_clip()
    assert playing(hero).name == "Amble.untangled" and playing(hero).pose_markers["Step"].frame == 3
