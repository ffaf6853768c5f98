import json
from collections import deque

import bpy
import numpy as np
import pytest
from scipy.spatial import KDTree

from supple import finish, read_gaussians, simulate_soft_bodies
from supple.io.splats.gaussians import CENTRE
from supple_addon.blender.meshes import read_points
from supple_addon.cli.main import main
from supple_addon.files.scenes import open_file, save_file
from supple_addon.tools.softbody.jobs import simulate_job
from supple_addon.tools.softbody.live import live_job
from supple_addon.tools.softbody.reading import read_setup
from tools.rendering import world_points

from ..props import ball, box, compressed_ply_bytes, ply_bytes, splat_columns
from .scenes import add_mesh, bake, link, select, skin_points, snapshot

FRAMES = range(1, 17)


def add(shape, location=(0, 0, 0)):
    obj = add_mesh(shape.name, shape.points, shape.triangles)
    obj.location, obj.supple_soft.handles, bpy.context.scene.frame_end = location, 4, FRAMES[-1]
    select(obj)
    return obj


def pin_top(obj):
    held = np.flatnonzero(read_points(obj.data.vertices)[:, 2] > 0.99)
    obj.vertex_groups.new(name='Top "pin"').add(held.tolist(), 1.0, "REPLACE")
    obj.supple_soft.pin = 'Top "pin"'
    return held


def animate(obj, path, *keys):
    for frame, value in keys:
        setattr(obj, path, value)
        obj.keyframe_insert(path, frame=frame)
    bpy.context.scene.frame_set(1)


def solved(obj):
    setup = finish(read_setup([obj]))
    (deformation,) = finish(simulate_soft_bodies([setup.bodies[0].body], len(FRAMES), setup.surroundings)).deformations
    return np.array([deformation.positions(frame - 1) for frame in FRAMES])


def played(obj):
    points = world_points([obj], FRAMES)
    bpy.context.scene.frame_set(1)
    return points


@pytest.fixture
def block():
    obj = add(box((0.6, 0.5, 1.0)), (0.3, 0, 0.6))
    obj.rotation_euler = (0.4, 0.2, 0)
    return obj


@pytest.mark.parametrize("case", ["XZY", "QUATERNION", "AXIS_ANGLE", "mirrored", "parented", "constrained"])
def test_blender_plays_what_was_solved_and_remove_restores_the_start(block, case):
    if case.isupper():
        block.rotation_mode = case
    elif case == "mirrored":
        block.scale = (-1.0, 2.0, 0.7)
    elif case == "parented":
        block.parent = link("Parent", None)
        block.parent.scale = (1.0, 1.5, 1.0)
        animate(block.parent, "rotation_euler", (1, (0, 0, 0)), (16, (0, 0, 2)))
    else:
        block.constraints.new("LIMIT_SCALE")
    block.supple_soft.spin = (0, 9, 0)
    before, expected = snapshot(), solved(block)
    assert bpy.ops.supple.make_soft() == {"FINISHED"}
    assert np.abs(played(block) - expected).max() < 0.02
    assert expected[..., 2].min() == pytest.approx(0, abs=0.01)
    assert bpy.ops.supple.remove_soft() == {"FINISHED"}
    assert snapshot() == before


def test_baking_again_replaces_the_bake_and_keeps_the_users_animation(block):
    animate(block, "location", (1, (0.3, 0, 0.6)), (9, (5, 0, 0)))
    animate(block, "color", (1, (1, 0, 0, 1)), (16, (0, 0, 1, 1)))
    block.shape_key_add(name="Basis")
    animate(block.shape_key_add(name="Soft 01"), "value", (1, 0.0), (16, 1.0))
    before = snapshot()
    bpy.ops.supple.make_soft()
    first, baked = played(block), snapshot()
    bpy.context.scene.frame_set(16)
    assert block.color[2] == block.data.shape_keys.key_blocks["Soft 01"].value == 1
    bpy.ops.supple.make_soft()
    assert np.abs(played(block) - first).max() < 1e-5 and snapshot()["actions"].keys() == baked["actions"].keys()
    block.data.shape_keys.key_blocks[-1].name = "Renamed"
    block.animation_data.action.layers[0].strips[0].channelbags[0].fcurves[-1].keyframe_points[1].co.y += 1
    bpy.ops.supple.remove_soft()
    bpy.data.actions.remove(bpy.data.actions["Box.edited"])  # which stays, for it was edited
    bpy.context.scene.frame_set(1)
    assert snapshot() == before


@pytest.mark.parametrize("leader", ["itself", "another"])
def test_pins_follow_exactly(block, leader):
    held, moved = pin_top(block), block if leader == "itself" else link("Hook", None)
    animate(moved, "location", (1, (0.3, 0, 0.6)), (8, (1.0, 0, 0.9)))
    block.supple_soft.pin_target = None if moved == block else moved
    start, path = played(block)[0], []
    for frame in FRAMES:
        bpy.context.scene.frame_set(frame)
        path.append(np.array(moved.location) - (0.3, 0, 0.6))
    own_action = moved.animation_data.action
    bpy.ops.supple.make_soft()
    lag = np.linalg.norm(played(block) - start - np.array(path)[:, None], axis=2)
    assert lag[:, held].max() < 1e-4 and lag.max() > 0.05
    assert moved.animation_data.action == own_action


def test_wind_gravity_and_an_animated_collider_come_from_the_scene():
    bpy.context.scene.use_gravity, bpy.context.scene.supple_soft.ground = False, "NONE"
    paddle = add(box((0.1, 3, 3), (0, 0, -1.5), cuts=1, name="Paddle"))
    animate(paddle, "location", (1, (-1, 0, 0)), (16, (1, 0, 0)))
    bpy.ops.supple.make_collider()
    bpy.ops.object.effector_add(type="WIND")
    bpy.context.object.field.strength = 1.0
    select(paddle, body := add(ball()))
    body.supple_soft.friction = 0.0
    bpy.ops.supple.make_soft()
    end = played(body)[-1]
    assert end[:, 0].min() > 1.04 and not paddle.supple_soft.is_soft
    assert end[:, 2].mean() == pytest.approx((15 / 24) ** 2 / 2, abs=0.02)


def test_a_rigid_body_gets_keyframes_alone_and_joins_those_that_are_soft():
    cushion = add(box((1, 1, 0.4), name="Cushion"))
    bpy.ops.supple.make_soft()
    brick = add(box((0.4, 0.4, 0.3), cuts=1, name="Brick"), (0, 0, 0.6))
    brick.supple_soft.preset = "RIGID"
    bpy.ops.supple.make_soft()
    assert not brick.data.shape_keys and cushion.data.shape_keys
    assert 0.2 < played(brick)[..., 2].min() < 0.4


def test_cancelling_at_any_moment_changes_nothing(block):
    bpy.context.scene.frame_end = 3
    bpy.ops.supple.make_soft()
    bpy.context.scene.frame_set(2)
    before = snapshot()
    for _ in (job := simulate_job([block], "cpu")):
        assert snapshot() == before
    job.close()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("empty pin", "pin group of 'Box' is empty"),
        ("lost pin", "no vertex group 'Gone'"),
        ("flat", "scale of zero"),
        ("one frame", "too few"),
        ("shared", "shares its mesh"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(block, fault, message):
    block.supple_soft.pin = {"empty pin": block.vertex_groups.new().name, "lost pin": "Gone"}.get(fault, "")
    block.scale.x, bpy.context.scene.frame_end = fault != "flat", 1 if fault == "one frame" else 9
    if fault == "shared":
        link("Twin", block.data)
    before = snapshot()
    with pytest.raises(RuntimeError, match=message):
        bpy.ops.supple.make_soft()
    assert snapshot() == before


def test_a_live_take_is_kept_as_it_was_pulled_and_a_dropped_one_leaves_nothing():
    obj, commands, ahead = add(ball(), (0, 0, 0.5)), deque(), np.array([0.0, 1, 0])
    before = snapshot()
    for is_kept in (False, True):
        job = live_job(read_setup([obj]), commands, "cpu")
        next(step for step in job if step.is_endless)
        commands.extend([("grab", (np.array([0.0, -5, 0.8]), ahead)), ("pull", (np.array([0.0, -5, 2.0]), ahead))])
        for _ in range(20):
            next(job)
        if not is_kept:
            job.close()
            assert snapshot() == before and not obj.hide_get()
    commands.append(("keep", ()))
    assert finish(job).figures["frames"] > FRAMES[-1]
    assert bpy.data.objects.keys() == ["Ball"] and world_points([obj], [21])[0, :, 2].min() > 0.5


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_the_command_exports_one_animation_with_the_same_positions(block, tmp_path, suffix):
    save_file(source := tmp_path / "in.blend")
    flags = ["--floor", "0", "--young", "3e4", "--frames", "1:16", "--report", str(report := tmp_path / "report.json")]
    out = tmp_path / f"out{suffix}"
    assert main(["simulate", str(source), "-o", str(out), *flags]) == 0
    assert json.loads(report.read_text())["frames"] == 16 and bpy.data.objects["Box"].supple_soft.preset == "CUSTOM"
    expected = played(bpy.data.objects["Box"])
    open_file(out)
    assert suffix == ".fbx" or len(bpy.data.actions) == 1
    for got, wanted in zip(played(bpy.data.objects["Box"]), expected, strict=True):
        assert KDTree(got).query(wanted)[0].max() < 1e-3


@pytest.mark.parametrize(
    "flags",
    [
        ["--young", "-5"],
        ["--poisson", "0.5"],
        ["--density", "nan"],
        ["--pin", "None"],
        ["--frames", "9:2"],
        ["--object", "Other"],
    ],
)
def test_the_command_refuses_impossible_values_in_one_line(block, tmp_path, capsys, flags):
    save_file(source := tmp_path / "in.blend")
    assert main(["simulate", str(source), "-o", str(tmp_path / "out.blend"), *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1 and not (tmp_path / "out.blend").exists()


def test_splats_are_imported_simulated_and_exported_after_a_reload(tmp_path):
    (source := tmp_path / "block.ply").write_bytes(ply_bytes(vertex=(columns := splat_columns())))
    bpy.ops.supple.import_splats(filepath=str(source))
    obj, bpy.context.scene.frame_end = bpy.context.object, 16
    obj.supple_soft.handles, obj.supple_soft.spin = 4, (2, 0, 0)
    bpy.ops.supple.make_soft()
    obj.modifiers[0].show_viewport = False
    expected = played(obj)
    assert expected[0, :, 2].min() == pytest.approx(0.4, abs=0.01)
    save_file(tmp_path / "saved.blend")
    open_file(tmp_path / "saved.blend")
    bpy.ops.supple.export_splats(filepath=str(tmp_path / "frames" / "take"))
    assert len(list((tmp_path / "frames").iterdir())) == 16
    last = read_gaussians(tmp_path / "frames" / "take_0016.ply")
    assert list(last.columns) == list(columns) and last.columns["label"].dtype == np.uint8
    assert all((last.columns[name] == columns[name]).all() for name in ("label", "opacity", "f_dc_1"))
    assert np.abs(last.stacked(CENTRE)[:, [0, 2, 1]] * [1, 1, -1] - expected[-1]).max() < 0.01


def test_the_command_takes_compressed_splats_and_refuses_a_cut_file(tmp_path, capsys):
    (source := tmp_path / "in.ply").write_bytes(data := compressed_ply_bytes(splat_columns()))
    words = ["simulate", str(source), "-o", str(tmp_path / "out.ply"), "--frames", "1:2", "--handles", "2"]
    assert main([*words, "--self-collision"]) == 0 and (tmp_path / "out_0002.ply").exists()
    source.write_bytes(data[:-5000])
    assert main(words) == 2 and "cut off" in capsys.readouterr().err


def test_jiggling_flesh_gives_way_to_a_collider(rig):
    rig.animation_data.action = None
    animate(rig, "location", (1, (-0.05, 0, 0)), (10, (0, 0, 0)), (25, (0, 0, 0)))
    wall = add(box((0.2, 1, 1), (0.185, 0, 0.4), cuts=1, name="Wall"))
    bpy.ops.supple.make_collider()
    select(rig)
    depths = []
    for collide in (False, True):
        bake(rig, collide=collide)
        depths.append(skin_points(rig, [25])[0, :, 0].max() - 0.085)
    assert depths[0] > 0.014 and abs(depths[1]) < 0.004 and not wall.data.shape_keys


@pytest.mark.parametrize("kin", ["origin", "parent", "child"])
def test_the_parts_of_a_prop_move_as_one_body(kin):
    trunk, head = add(box((0.6, 0.6, 0.6), (0, 0, 0.4), name="Trunk")), add(ball(0.3, (0.3, 0, 1.1)))
    if kin != "origin":
        head.location.y, head.parent = 0.1, trunk if kin == "child" else link("Root", None)
        trunk.parent = head.parent if kin == "parent" else None
    select(trunk, head)
    head.supple_soft.preset, head.supple_soft.spin = "RUBBER", (3, 0, 0)
    before = snapshot()
    assert finish(simulate_job([trunk, head], "cpu")).figures["bodies"] == 1
    below, above = played(trunk), played(head)
    gaps, nearest = KDTree(below[0]).query(above[0])
    assert np.linalg.norm(above - below[:, nearest], axis=2)[:, gaps < 0.03].max() < 0.05
    assert trunk.supple_soft.preset == "RUBBER" and np.abs(above[-1] - above[0]).max() > 0.3
    bpy.ops.supple.remove_soft()
    assert snapshot() == before


@pytest.mark.parametrize("edit", ["apply", "origin", "push down"])
def test_remove_puts_it_back_after_common_edits(block, edit):
    block.scale = (2, 2, 2)
    start = played(block)[0]
    bpy.ops.supple.make_soft()
    bpy.context.scene.frame_set(1)
    if edit == "push down":
        block.animation_data.nla_tracks.new().strips.new("Strip", 1, block.animation_data.action)
        block.animation_data.action = None
    else:
        bpy.ops.object.transform_apply() if edit == "apply" else bpy.ops.object.origin_set(type="ORIGIN_GEOMETRY")
    bpy.ops.supple.remove_soft()
    assert np.abs(played(block) - start).max() < 1e-4 and not bpy.data.actions


def test_a_collider_that_deforms_lifts_a_body():
    bed = add(box((3, 3, 0.2), (0, 0, -0.2), cuts=2, name="Bed"))
    bed.shape_key_add(name="Basis")
    swollen = bed.shape_key_add(name="Swollen")
    swollen.points.foreach_set("co", (read_points(bed.data.vertices) + np.array([0, 0, 0.3])).ravel())
    animate(swollen, "value", (1, 0.0), (16, 1.0))
    bpy.ops.supple.make_collider()
    cushion = add(box((1, 1, 0.4)), (0, 0, 0.001))
    bpy.ops.supple.make_soft()
    assert played(cushion)[-1, :, 2].min() == pytest.approx(0.3, abs=0.015)


def test_the_command_drops_a_plain_point_cloud_and_refuses_one_that_is_cut_off(tmp_path, capsys):
    columns = dict(zip("xyz", ball(at=(0, 0, 0.8), count=3000).points.T.astype(np.float32), strict=True))
    (source := tmp_path / "cloud.ply").write_bytes(data := ply_bytes(vertex=columns))
    words = ["simulate", str(source), "-o", str(tmp_path / "out.blend"), "--frames", "1:16", "--floor", "0"]
    assert main([*words, "--handles", "4"]) == 0
    assert played(bpy.data.objects["cloud"])[..., 2].min() == pytest.approx(0, abs=0.02)
    source.write_bytes(data[:-100])
    assert main(words) == 2 and "promises 3,000 rows" in capsys.readouterr().err


def test_the_command_takes_a_file_whose_meshes_are_instanced(block, tmp_path):
    link("Twin", block.data).location.x = 3
    save_file(source := tmp_path / "in.glb")
    words = ["simulate", str(source), "-o", str(tmp_path / "out.blend"), "--frames", "1:2", "--handles", "2"]
    assert main(words) == 0
    assert all(obj.supple_soft.is_soft for obj in bpy.data.objects)
