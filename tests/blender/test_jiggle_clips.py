"""What a bake does to actions and shape keys, and how it is undone."""

import bpy
import numpy as np
import pytest

from supple import finish
from supple_addon.blender import runner, sampling
from supple_addon.blender.actions import Assignment, curves_of
from supple_addon.blender.curves import read_keyframes
from supple_addon.blender.objects import character_meshes
from supple_addon.results.key_pool import bakes_of
from supple_addon.results.marks import is_deformation
from supple_addon.results.playing import is_in_step
from supple_addon.results.staleness import is_stale
from supple_addon.tools.jiggle.jobs import bake_job
from tests.shapes import relative_rms

from .scenes import add_belt, add_grub, add_wriggle, bake, body_of, link, select, skin_points, snapshot


def add_face(rig):
    """A keyed shape key, and a driven one."""
    body = body_of(rig)
    body.shape_key_add(name="Basis")
    smile, driven = (body.shape_key_add(name=name, from_mix=False) for name in ("Smile", "Driven"))
    smile.points[-1].co.z += 0.1
    driven.points[-2].co.z -= 0.1
    for frame, value in ((1, 0), (9, 1), (25, 0.2)):
        smile.value = value
        smile.keyframe_insert("value", frame=frame)
    driver = driven.driver_add("value").driver
    driver.expression = "frame / 25"
    return body.data.shape_keys


def push_down(rig, start):
    data = rig.animation_data
    strip = data.nla_tracks.new().strips.new("Strip", start, data.action)
    data.action = None
    return strip


def three_clips(rig, **settings):
    """Returns the skin through each bake."""
    add_belt(rig)
    add_wriggle(rig, "Sway", 3, (0, 1, 0))
    add_wriggle(rig, "Twist", 1, (0.6, 0, 0.8))
    results = {}
    for name in ("Wriggle", "Sway", "Twist"):
        bpy.ops.supple.play_clip(clip=name)
        bake(rig, **settings)
        results[f"{name}.jiggle"] = skin_points(rig)
    return results


def assert_plays(rig, results):
    for name, expected in results.items():
        bpy.ops.supple.play_clip(clip=name)
        np.testing.assert_allclose(skin_points(rig), expected, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("keys", ["SHARED", "UNIT", "PER_FRAME"])
def test_remove_restores_the_start(rig, keys):
    add_belt(rig)
    add_face(rig)
    rig.supple_jiggle.keys = keys
    bpy.context.scene.frame_set(7)
    start = snapshot()
    bpy.ops.supple.bake_jiggle()
    baked = snapshot()
    assert baked["state"] == start["state"]
    assert all(baked["actions"][name] == curves for name, curves in start["actions"].items())
    bpy.ops.supple.bake_jiggle()
    assert snapshot() == baked
    bpy.ops.supple.remove_jiggle()
    assert snapshot() == start


def test_one_action_holds_the_rig_the_face_and_the_jiggle(rig):
    keys, belt = add_face(rig), add_belt(rig)
    offsets = bake(rig)
    action = rig.animation_data.action
    assert (action.name, len(action.slots)) == ("Wriggle.jiggle", 3)
    assert keys.animation_data.action == belt.data.shape_keys.animation_data.action == action
    assert np.abs(offsets[:, -2:]).max() < 1e-6  # the firm ends, where the face keys act, play as before


def test_the_displaced_action_survives_a_purge(rig):
    rig.animation_data.action.use_fake_user = False
    bpy.ops.supple.bake_jiggle()
    bpy.data.orphans_purge(do_recursive=True)
    bpy.ops.supple.remove_jiggle()
    assert rig.animation_data.action.name == "Wriggle"


def test_the_slot_that_plays_is_the_one_baked(rig):
    expected = bake(rig)
    bpy.ops.supple.remove_jiggle()
    action, other = rig.animation_data.action, link("Other", None)
    other.animation_data_create().action = action
    other.animation_data.action_slot = action.slots.new("OBJECT", "Other")
    other.keyframe_insert("location", frame=90)
    np.testing.assert_allclose(bake(rig), expected, atol=1e-6)
    assert other.animation_data.action == action
    assert rig.animation_data.action.frame_range[:] == (1, 25)


@pytest.mark.parametrize("solo", [False, True])
def test_nla_is_flattened(rig, solo):
    expected = bake(rig)
    bpy.ops.supple.remove_jiggle()
    push_down(rig, 11)
    rig.animation_data.nla_tracks[0].is_solo = solo
    bpy.context.scene.frame_set(1)
    start = snapshot()
    assert relative_rms(bake(rig, range(11, 36)), expected) < 1e-3
    baked = skin_points(rig, range(11, 36))
    rig.animation_data.use_nla = False
    np.testing.assert_allclose(skin_points(rig, range(11, 36)), baked, atol=1e-5)
    rig.animation_data.use_nla = True
    bpy.ops.supple.remove_jiggle()
    bpy.context.scene.frame_set(1)
    assert snapshot() == start


def test_an_additive_layer_is_part_of_the_motion(rig):
    push_down(rig, 1)
    add_wriggle(rig, "Layer", 3, (0, 1, 0))
    rig.animation_data.action_blend_type, rig.animation_data.action_influence = "COMBINE", 0.5
    start = snapshot()
    first = bake(rig)
    assert np.abs(first[:, -2:]).max() < 1e-5
    assert np.abs(bake(rig)).max() < 1e-5
    bpy.ops.supple.remove_jiggle()
    bpy.context.scene.frame_set(1)
    assert snapshot() == start


@pytest.mark.parametrize("keys", ["SHARED", "UNIT", "PER_FRAME"])
def test_clips_leave_each_other_right(rig, keys):
    plain = skin_points(rig)
    results = three_clips(rig, keys=keys)
    assert_plays(rig, results)

    bpy.ops.supple.play_clip(clip="Sway")
    bake(rig, preset="CARTOON", amount=4.0)
    results["Sway.jiggle"] = skin_points(rig)
    assert_plays(rig, results)
    bpy.ops.supple.play_clip(clip="Wriggle.jiggle")
    assert rig.supple_jiggle.amount == 1.0
    bpy.ops.supple.remove_jiggle()
    np.testing.assert_allclose(skin_points(rig)[:, 48:], plain, atol=1e-6)
    del results["Wriggle.jiggle"]
    assert_plays(rig, results)

    bpy.ops.supple.remove_jiggle(all_clips=True)
    assert not bpy.data.shape_keys
    assert sorted(bpy.data.actions.keys()) == ["Sway", "Twist", "Wriggle"]


def test_a_clip_chosen_in_the_action_editor(rig):
    sway = add_wriggle(rig, "Sway", 3, (0, 1, 0))
    plain = skin_points(rig)
    expected = bake(rig)
    bpy.ops.supple.remove_jiggle()
    bpy.ops.supple.play_clip(clip="Wriggle")
    bpy.ops.supple.bake_jiggle()
    rig.animation_data.action = sway
    assert not is_in_step(rig)
    bpy.ops.supple.bake_jiggle()
    assert is_in_step(rig)
    assert relative_rms(skin_points(rig) - plain, expected) < 0.07


def test_the_list_switches_rig_and_meshes(rig):
    plain = skin_points(rig)
    bpy.ops.supple.bake_jiggle()
    manager = bpy.context.window_manager
    assert manager.supple_clip == bpy.data.actions.find("Wriggle.jiggle")
    manager.supple_clip = bpy.data.actions.find("Wriggle")
    np.testing.assert_array_equal(skin_points(rig), plain)


@pytest.mark.parametrize("keys", ["SHARED", "UNIT"])
def test_amount_works_without_baking(rig, keys):
    plain, offsets = skin_points(rig), bake(rig, keys=keys)
    for amount in (0.0, 3.5, 0.5):
        rig.supple_jiggle.amount = amount
        np.testing.assert_allclose(skin_points(rig) - plain, amount * offsets, atol=1e-5)
        values = np.concatenate(
            [read_keyframes(curve)[1] for curve in Assignment.of(body_of(rig).data.shape_keys).curves]
        )
        assert keys != "UNIT" or 0 <= values.min() <= values.max() <= 1
    assert not is_stale(rig.animation_data.action, rig)


def test_a_changed_clip_makes_the_bake_stale(rig):
    clip = Assignment.of(rig)
    bpy.ops.supple.bake_jiggle()
    assert not is_stale(rig.animation_data.action, rig)
    clip.curves[0].keyframe_points[5].co.y += 0.1
    assert is_stale(rig.animation_data.action, rig)
    bpy.ops.supple.bake_jiggle()
    assert not is_stale(rig.animation_data.action, rig)
    assert Assignment.of(rig).curves[0].keyframe_points[5].co == clip.curves[0].keyframe_points[5].co


def test_edits_made_on_top_of_a_bake_are_never_lost(rig):
    bpy.ops.supple.bake_jiggle()
    Assignment.of(rig).curves[1].keyframe_points[5].co.y = 0.5
    assert is_stale(rig.animation_data.action, rig)
    for _ in range(2):
        bpy.ops.supple.bake_jiggle()
        assert Assignment.of(rig).curves[1].keyframe_points[5].co.y == 0.5
    bpy.ops.supple.remove_jiggle()
    assert rig.animation_data.action.name == "Wriggle"
    kept = bpy.data.actions["Wriggle.edited"]
    assert curves_of(kept, kept.slots[0])[1].keyframe_points[5].co.y == 0.5
    assert not kept.supple_bake.version
    assert not any(is_deformation(curve) for slot in kept.slots for curve in curves_of(kept, slot))


def test_a_32_frame_cycle_has_no_seam(rig):
    bpy.context.scene.render.fps = 32
    for curve in Assignment.of(rig).curves:
        for point in curve.keyframe_points:
            point.co.x = 1 + (point.co.x - 1) * 32 / 24
        curve.update()
        curve.modifiers.new("CYCLES")
    offsets = bake(rig, range(1, 67))
    np.testing.assert_allclose(offsets[:33], offsets[32:65], atol=1e-5)
    kicks = np.linalg.norm(np.diff(offsets, 2, axis=0), axis=(1, 2))
    assert kicks[31] == pytest.approx(kicks[15], rel=0.1)  # the seam, and the same phase of the other beat


def test_a_frame_range_with_pre_roll(rig):
    add_wriggle(rig, "Long", frames=range(1, 50))
    frames = range(1, 50)
    whole = bake(rig, frames, keys="PER_FRAME")
    bpy.ops.supple.remove_jiggle()
    part = bake(rig, frames, use_range=True, frame_start=20, frame_end=30, pre_roll=19)
    np.testing.assert_allclose(part[19:28], whole[19:28], atol=1e-5)
    assert not part[:13].any()
    assert not part[36:].any()


def test_two_characters_keep_their_own_bakes(rig):
    bpy.ops.supple.bake_jiggle()
    baked, other = skin_points(rig), add_grub("Other")
    add_wriggle(other, "Sway", 3)
    bpy.ops.supple.bake_jiggle()
    bpy.ops.supple.remove_jiggle(all_clips=True)
    np.testing.assert_array_equal(skin_points(rig), baked)


@pytest.mark.parametrize("copies_actions", [False, True])
def test_a_duplicate_of_a_baked_character_goes_its_own_way(rig, copies_actions, monkeypatch):
    monkeypatch.setattr(bpy.context.preferences.edit, "use_duplicate_action", copies_actions)
    results = three_clips(rig)
    select(*character_meshes(rig), rig)
    bpy.ops.object.duplicate()
    twin = bpy.context.object
    twin.supple_jiggle.amount = 0.0
    silenced = skin_points(twin)
    bpy.ops.supple.bake_jiggle()
    assert len(bakes_of(twin)) == 3
    bpy.ops.supple.remove_jiggle()
    np.testing.assert_allclose(skin_points(twin), silenced, atol=1e-6)
    bpy.ops.supple.remove_jiggle(all_clips=True)
    assert not any(obj.data.shape_keys for obj in character_meshes(twin))
    select(rig)
    assert_plays(rig, results)


def test_a_linked_duplicate_cannot_take_the_jiggle_of_its_original(rig):
    bpy.ops.supple.bake_jiggle()
    baked = skin_points(rig)
    select(body_of(rig), rig)
    bpy.ops.object.duplicate(linked=True)
    with pytest.raises(RuntimeError, match="shares its mesh with 'Grub'"):
        bpy.ops.supple.remove_jiggle()
    bpy.ops.supple.make_bakeable()
    bpy.ops.supple.bake_jiggle()
    bpy.ops.supple.remove_jiggle()
    np.testing.assert_array_equal(skin_points(rig), baked)


@pytest.mark.parametrize("copies_actions", [False, True])
def test_a_duplicate_of_a_baked_mesh_keeps_step(rig, copies_actions, monkeypatch):
    monkeypatch.setattr(bpy.context.preferences.edit, "use_duplicate_action", copies_actions)
    plain, offsets = skin_points(rig), bake(rig)
    select(body_of(rig))
    bpy.ops.object.duplicate()
    rig.supple_jiggle.amount = 2.0
    np.testing.assert_allclose(skin_points(rig), np.tile(plain + 2 * offsets, (1, 2, 1)), atol=1e-5)
    bpy.ops.supple.remove_jiggle()
    assert not bpy.data.shape_keys


def test_a_bake_whose_clip_was_deleted_is_the_last_copy_of_it(rig):
    plain, offsets = skin_points(rig), bake(rig)
    bpy.data.actions.remove(bpy.data.actions["Wriggle"])
    bpy.ops.supple.bake_jiggle()
    np.testing.assert_allclose(skin_points(rig), plain + offsets, atol=1e-6)
    bpy.ops.supple.remove_jiggle()
    bpy.ops.supple.play_clip(clip="Wriggle.edited")
    np.testing.assert_allclose(skin_points(rig), plain, atol=1e-6)


@pytest.mark.parametrize("bake_again", [False, True])
@pytest.mark.parametrize("deleted", ["action", "tracks"])
def test_what_is_deleted_by_hand_leaves_no_keys_behind(rig, deleted, bake_again):
    plain, offsets = skin_points(rig), bake(rig)
    bpy.context.scene.frame_set(8)
    if deleted == "action":
        bpy.data.actions.remove(rig.animation_data.action)
    else:
        for data in (rig.animation_data, body_of(rig).data.shape_keys.animation_data):
            data.nla_tracks.remove(data.nla_tracks[0])
    bpy.ops.supple.play_clip(clip="Wriggle")
    np.testing.assert_allclose(skin_points(rig), plain, atol=1e-6)
    if bake_again:
        np.testing.assert_allclose(bake(rig), offsets, atol=1e-6)
    if bake_again or deleted == "tracks":  # playing a clip has cleared up after a deleted action
        bpy.ops.supple.remove_jiggle()
    assert not bpy.data.shape_keys
    assert not rig.animation_data.nla_tracks


@pytest.mark.parametrize("bake_again", [False, True])
def test_names_changed_under_a_bake_reach_the_clip(rig, bake_again):
    keys = add_face(rig)
    plain = skin_points(rig)
    bpy.ops.supple.bake_jiggle()
    rig.data.bones[2].name, keys.key_blocks["Smile"].name = "Waist", "Grin"
    if bake_again:
        bpy.ops.supple.bake_jiggle()
    bpy.ops.supple.remove_jiggle()
    np.testing.assert_allclose(skin_points(rig), plain, atol=1e-6)
    assert "Wriggle.edited" not in bpy.data.actions


def test_a_bake_that_was_pushed_down_is_not_added_twice(rig):
    plain, offsets = skin_points(rig), bake(rig)
    for owner in (rig, body_of(rig).data.shape_keys):
        slot = owner.animation_data.action_slot
        push_down(owner, 1).action_slot = slot
    bpy.ops.supple.bake_jiggle()
    assert relative_rms(skin_points(rig) - plain, offsets) < 0.05


def test_a_face_that_outlasts_the_clip_plays_to_its_end(rig):
    push_down(add_face(rig), 20)
    assert np.abs(bake(rig, range(1, 50))[:, -2:]).max() < 1e-5


def test_a_muted_channel_group_stays_muted(rig):
    Assignment.of(rig).curves[-1].group.mute = True
    bpy.ops.supple.bake_jiggle()
    assert Assignment.of(rig).curves[-1].group.mute


def test_a_bakeable_copy_keeps_the_strips_of_its_shape_keys(rig):
    strip = push_down(add_face(rig), 5)
    strip.action_frame_end, strip.scale, strip.repeat = 13, 0.5, 2
    body_of(rig).modifiers.new("Mirror", "MIRROR").use_mirror_merge = False
    body_of(rig).modifiers.move(1, 0)
    before = skin_points(rig)
    bpy.ops.supple.make_bakeable()
    np.testing.assert_allclose(skin_points(rig), before, atol=1e-5)


def test_baking_over_an_imported_jiggle_says_so(rig):
    keys = add_face(rig)
    assert not finish(bake_job(rig, "cpu")).notes
    bpy.ops.supple.remove_jiggle()
    keys.key_blocks["Smile"].name = "Jiggle.001"
    assert "imported jiggle" in finish(bake_job(rig, "cpu")).notes[0]


def test_stopping_at_any_step_changes_nothing(rig, monkeypatch):
    monkeypatch.setattr(sampling, "_SLICE_SECONDS", 0.002)
    bpy.ops.supple.bake_jiggle()
    rig.data.bones[2].bbone_segments = 3
    rig.hide_viewport = True
    start, fractions = snapshot(), []
    job = bake_job(rig, "cpu")
    for step in job:
        assert snapshot() == start
        fractions.append(step.fraction)
    assert fractions == sorted(fractions)
    assert snapshot() != start


def test_a_job_that_runs_out_of_memory_says_so_and_changes_nothing(rig, monkeypatch):
    before = snapshot()
    monkeypatch.setattr("supple.tools.jiggle.bake.principal_keys", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(RuntimeError, match=r"^Error: Supple ran out of memory"):
        bpy.ops.supple.bake_jiggle()
    assert snapshot() == before


def test_undo_or_loading_drops_the_running_job(rig):
    job = bake_job(rig, "cpu")
    next(job)
    runner._current = runner._Run("supple.bake_jiggle", job)
    assert not bpy.ops.supple.bake_jiggle.poll()
    bpy.ops.wm.read_homefile(use_empty=True)
    assert runner._current is None
    assert finish(job) is None


def test_undo_is_one_step(rig):
    bpy.ops.ed.undo_push()
    start = snapshot()
    bpy.ops.supple.bake_jiggle("EXEC_DEFAULT", True)
    bpy.ops.ed.undo()
    assert snapshot() == start


def nan_key(rig):
    Assignment.of(rig).curves[-2].keyframe_points[4].co.y = float("nan")
    rig.pose.bones[0].keyframe_insert("scale", frame=1)
    Assignment.of(rig).curves[-1].keyframe_points[0].co.y = float("nan")


def nan_vertex(rig):
    body_of(rig).data.vertices[3].co.x = float("nan")


def newer_format(rig):
    bpy.ops.supple.bake_jiggle()
    rig.animation_data.action.supple_bake.version = 99


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rig: select(link("Empty", None)), "No armature is selected"),
        (lambda rig: rig.animation_data_clear(), "'Grub' has no animation"),
        (lambda rig: add_wriggle(rig, "Pose", frames=[1]), "'Pose' has fewer than 3 frames"),
        (lambda rig: body_of(rig).vertex_groups.clear(), "'Grub body' has no weights"),
        (lambda rig: bpy.data.objects.remove(body_of(rig)), "'Grub' moves no mesh"),
        (lambda rig: body_of(rig).data.clear_geometry(), "'Grub' moves no mesh"),
        (lambda rig: body_of(rig).data.vertices.foreach_set("co", [0] * 1494), "has no faces with any area"),
        (lambda rig: bpy.ops.object.mode_set(mode="EDIT"), "'Grub' is in Edit Mode"),
        (lambda rig: setattr(rig, "scale", (1, 0, 1)), "'Grub' has a scale of zero"),
        (lambda rig: setattr(rig.data, "pose_position", "REST"), "Rest Position"),
        (lambda rig: link("Twin", body_of(rig).data), "shares its mesh"),
        (lambda rig: setattr(rig.supple_jiggle, "softness_group", "Nope"), "vertex group 'Nope'"),
        (lambda rig: add_wriggle(rig, "Epic", frames=[1, 200_000]), "200,000 frames, over the limit"),
        (nan_key, "'Wriggle' has poses that are not numbers"),
        (nan_vertex, "'Grub body' has vertices that are not numbers"),
        (newer_format, "newer Supple"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(rig, spoil, message):
    spoil(rig)
    bpy.context.view_layer.update()
    start = repr(snapshot())
    with pytest.raises(RuntimeError, match=message) as error:
        bpy.ops.supple.bake_jiggle()
    assert "Traceback" not in str(error.value)
    assert repr(snapshot()) == start
