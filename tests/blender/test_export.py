"""Game files, played in three.js and read by the Khronos validator, beside what Blender shows."""

import json
from pathlib import Path

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from supple.io.fbx import Fbx
from supple.io.glb import Glb
from supple_addon.blender.actions import Assignment, channelbag, new_action
from supple_addon.blender.curves import Curve
from supple_addon.blender.meshes import read_groups, write_group
from supple_addon.blender.objects import character_meshes
from supple_addon.blender.runner import latest_reports
from supple_addon.cli.main import main
from supple_addon.files import stand_ins
from supple_addon.files.contents import Shipping
from supple_addon.files.scenes import main_rig, open_file, save_file
from supple_addon.results.clips import listed_clips, play_clip, row_name
from supple_addon.write.posing import read_pose
from tests.players.comparing import millimetres, play, validate
from tests.shapes import tube
from tools.rendering import world_points

from .dolls import Build, add_stage_scene
from .scenes import add_belt, add_mesh, add_rigify, add_wriggle, bake, body_of, link, select, skin_points, snapshot
from .test_jiggle_clips import add_face

FRAMES = [1, 6, 14, 25]
TIMES = [(frame - 1) / 24 for frame in FRAMES]
FILES = [("GLTF", ".glb"), ("UNITY", ".fbx"), ("UNREAL", ".fbx")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def supple(words):
    return main(words.split())


def export(rig, name, engine="", **choices):
    report = save_file(path := Path(name).absolute(), rig, shipping=Shipping(engine, **choices))
    assert path.suffix != ".glb" or validate(path) == []
    return path, report


def document(path):
    return Glb.parse(Path(path).read_bytes()).document


def error(path, shown):
    """In millimetres, over the clips' skins on FRAMES."""
    skins = play(path, dict.fromkeys(shown, TIMES))[1]
    return max(millimetres(skins[name], shown[name]) for name in shown)


def add_prop(rig, name="Hat"):
    prop = add_mesh(name, *tube((0, 0, 0), (0, 0, 0.2), [0.1] * 3)[:2])
    prop.parent, prop.parent_type, prop.parent_bone = rig, "BONE", rig.data.bones[-1].name
    prop.location, prop.scale = (0.1, 0, 0), (2, 2, 2)
    return prop


def crowd_weights(rig):
    """A stout doll whose trunk has six bones on a vertex."""
    body = character_meshes(rig)[0]
    weights, heights = read_groups(body).toarray(), world_points([body], [1])[0, :, 2]
    for index, name in enumerate(body.vertex_groups.keys()[:6]):
        more = 0.08 * (1.2 + np.sin(3 * heights + index)) * (abs(heights - 1.1) < 0.3)
        body.vertex_groups.remove(body.vertex_groups[name])
        write_group(body, name, np.minimum(weights[:, index] + more, 1))


@pytest.mark.parametrize(("engine", "suffix"), FILES)
def test_three_js_plays_every_clip_as_blender_does(rig, engine, suffix):
    add_belt(rig), add_prop(rig), add_face(rig)
    rig.rotation_euler, rig.scale, rig.location = (1.2, 0, 0.4), (1.3, 1.3, 1.3), (1, 2, 0)
    add_wriggle(rig, "Twist", 1, (0.6, 0, 0.8))
    shown = {"Twist": skin_points(rig, FRAMES)}
    bpy.ops.supple.play_clip(clip="Wriggle")
    assert np.abs(bake(rig, keys="UNIT")).max() > 0.005
    shown = {"Wriggle": skin_points(rig, FRAMES)} | shown
    start, rig.supple_export.engine = (snapshot(), read_pose(rig), len(bpy.data.user_map())), engine
    assert bpy.ops.supple.export(filepath="grub") == {"FINISHED"}
    assert (snapshot(), read_pose(rig), len(bpy.data.user_map())) == start

    path, report = Path(f"grub{suffix}").absolute(), latest_reports[rig.session_uid, "export"]
    found, skins = play(path, dict.fromkeys(shown, TIMES))
    assert millimetres(skins["Wriggle"], shown["Wriggle"]) < 1 and millimetres(skins["Twist"], shown["Twist"]) < 0.2
    assert 0.01 < report.figures["skin_error_mm"] < 1
    assert found["clips"] == {name: pytest.approx([0, 1]) for name in shown}
    assert np.allclose([node["scale"] for node in found["nodes"]], 1, atol=1e-4)
    assert found["metres"] == (0.01 if engine == "UNREAL" else 1)
    top = next(node for node in found["nodes"] if node["bone"])
    assert top["parent"] == (None if engine == "UNREAL" else "Grub")
    assert all(np.allclose(node["turn"], [0, 0, 0, 1]) for node in found["nodes"] if node["name"] == "Grub")
    assert suffix == ".fbx" or validate(path) == []


@pytest.mark.parametrize(("engine", "suffix"), FILES[::2])
@pytest.mark.parametrize("scale", [(1, 1, 1), (1, 1.4, 0.8), (-1, 1, 1)])
def test_a_travelling_object_two_roots_and_bare_vertices(rig, engine, suffix, scale):
    bpy.ops.object.mode_set(mode="EDIT")
    rig.data.edit_bones[3].parent = None
    bpy.ops.object.mode_set(mode="OBJECT")
    for group in body_of(rig).vertex_groups:
        group.remove(list(range(20)))
    add_prop(rig, rig.data.bones[1].name)
    rig.scale = scale
    for frame in (1, 25):
        rig.location.x = rig.rotation_euler.z = frame / 10
        rig.keyframe_insert("location", frame=frame), rig.keyframe_insert("rotation_euler", frame=frame)
    shown = {"Wriggle": skin_points(rig, FRAMES)}
    path, report = export(rig, f"grub{suffix}", engine)
    assert error(path, shown) < 0.05 and not [note for note in report.notes if "loop" not in note]
    tops = [node["name"] for node in play(path)[0]["nodes"] if node["bone"] and not node["parent"]]
    assert tops == ["root"] * (engine == "UNREAL")


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_what_a_clip_does_not_key_is_at_rest(rig, suffix):
    keys = add_face(rig)
    keys.animation_data_clear()
    slot = (action := Assignment.of(rig).action).slots.new("KEY", "Face")
    Curve.linear([1, 9], [0, 1]).write(channelbag(action, slot), 'key_blocks["Smile"].value', 0)
    (smiling := Assignment(action, slot.handle)).apply(keys)
    nod = {(rig.pose.bones[4].path_from_id("location"), 0): Curve.linear([1, 25], [0, 0.3])}
    wriggle, shown = Assignment.of(rig), {"Wriggle": skin_points(rig, FRAMES)}
    new_action("Nod", rig, nod).apply(rig)
    for bone in rig.pose.bones:
        bone.matrix_basis = Matrix()
    keys.animation_data.action, keys.key_blocks["Smile"].value = None, 0
    shown["Nod"] = skin_points(rig, FRAMES)
    wriggle.apply(rig), smiling.apply(keys)
    bpy.context.scene.frame_set(9)
    assert error(export(rig, f"grub{suffix}", all_clips=True)[0], shown) < 0.05


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_a_mirror_is_whole_and_what_is_lost_is_named(rig, suffix):
    body = body_of(rig)
    body.data.transform(Matrix.Translation((0.5, 0, 0)))
    add_face(rig)
    body.modifiers.new("Mirror", "MIRROR")
    body.modifiers.move(1, 0)
    shown, belt = {"Wriggle": skin_points(rig, FRAMES)}, add_belt(rig)
    belt.hide_render = True
    path, report = export(rig, f"grub{suffix}")
    assert error(path, shown) < 0.05 and not report.notes
    belt.hide_render, body.modifiers["Armature"].use_deform_preserve_volume = False, True
    belt.modifiers.new("Smooth", "SUBSURF")
    notes = " ".join(save_file(path, rig).notes)
    assert "Subdivision Surface modifier of 'Belt'" in notes and "Preserve Volume on 'Grub body'" in notes
    assert "The skin plays up to" in notes


@pytest.mark.parametrize(("fps", "base"), [(6, 0.1), (30, 1.001)])
@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_a_clip_lasts_as_long_as_in_blender(rig, fps, base, suffix):
    bpy.context.scene.render.fps, bpy.context.scene.render.fps_base = fps, base
    assert play(export(rig, f"grub{suffix}")[0])[0]["clips"] == {"Wriggle": pytest.approx([0, 24 * base / fps])}


def test_loops_are_marked_and_names_suit_the_engine(rig):
    path = rig.pose.bones[2].path_from_id("rotation_quaternion")
    for name in ("Hit: hard", "Idle"):  # there and back, from rest to rest
        new_action(name, rig, {(path, 1): Curve.linear(range(25), 0.3 * np.sin(np.linspace(0, np.pi, 25)) ** 2)})
    names = [each["name"] for each in document(export(rig, "a.glb", "GODOT", all_clips=True)[0])["animations"]]
    assert names == ["Wriggle-loop", "Hit_ hard", "Idle-loop"]
    animations = document(export(rig, "a.glb", "GLTF", all_clips=True)[0])["animations"]
    assert [each["name"] for each in animations if each.get("extras") == {"loop": True}] == ["Wriggle", "Idle"]
    assert "Loop Time for 'Wriggle', 'Idle'" in export(rig, "a.fbx", "UNITY", all_clips=True)[1].notes[0]


def test_keys_are_thinned_within_the_tolerance_on_every_frame(rig):
    add_wriggle(rig, "Slow", 0.05, frames=range(1, 121))
    shown, counts = skin_points(rig, range(1, 121)), []
    for tolerance in (0.0, 8.0):
        path, _ = export(rig, "grub.glb", "GLTF", skin_tolerance=tolerance)
        assert millimetres(play(path, {"Slow": np.arange(120) / 24})[1]["Slow"], shown) < max(0.15 * tolerance, 0.05)
        found = document(path)
        counts.append(sum(found["accessors"][each["input"]]["count"] for each in found["animations"][0]["samplers"]))
    assert counts[1] < 0.4 * counts[0]


def test_targets_are_sparse_and_only_on_the_meshes_that_they_move(rig):
    add_face(rig)
    belt = add_belt(rig)
    bake(rig, keys="UNIT")
    for key in belt.data.shape_keys.key_blocks[1:]:
        key.points.foreach_set("co", [value for vertex in belt.data.vertices for value in vertex.co])
    plain, small = export(rig, "plain.glb")[0], export(rig, "small.glb", "GLTF", skin_tolerance=1.0)[0]
    targets = play(small)[0]["targets"]
    assert targets["Belt"] == [] and targets["Grub_body"][:2] == ["Smile", "Driven"]
    assert small.stat().st_size < 0.7 * plain.stat().st_size
    glb = Glb.parse(small.read_bytes())
    smile = next(mesh for mesh in glb.document["meshes"] if "weights" in mesh)["primitives"][0]["targets"][0]
    assert glb.document["accessors"][smile["POSITION"]]["sparse"]["count"] < 20 and glb.read(smile["NORMAL"]).any()
    clip = glb.document["animations"][0]
    values = glb.read(clip["samplers"][-1]["output"])
    assert clip["channels"][-1]["target"]["path"] == "weights" and values.min() >= 0 and values.max() < 1 + 1e-4


def test_an_engine_gets_values_from_zero_to_one_or_a_note(rig):
    def values(path):
        glb = Glb.parse(path.read_bytes())
        return glb.read(glb.document["animations"][0]["samplers"][-1]["output"])

    bake(rig, amount=2.0)
    shown = {"Wriggle": skin_points(rig, FRAMES)}
    exact, report = export(rig, "exact.glb", "GODOT", skin_tolerance=0.0)
    assert values(exact).min() < -0.5 and "Values 0 to 1" in report.notes[0]
    path, report = export(rig, "lifted.glb", "GLTF", skin_tolerance=0.01)
    assert values(path).min() >= 0 and values(path).max() < 1 + 1e-4 and not report.notes
    assert error(path, shown) < 0.1


def test_an_fbx_has_its_textures_and_smoothing_groups(rig):
    for obj, colour in ((body_of(rig), 0.2), (add_belt(rig), 0.8)):
        material, image = bpy.data.materials.new(obj.name), bpy.data.images.new("Paint", 4, 4)
        material.use_nodes, image.pixels = True, [colour] * 64
        tree = material.node_tree
        (node := tree.nodes.new("ShaderNodeTexImage")).image = image
        tree.links.new(node.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])
        obj.data.materials.append(material), obj.data.uv_layers.new()
    image.pack()
    shown, (path, report) = skin_points(rig, FRAMES), export(rig, "grub.fbx")
    assert play(path)[0]["embeddedTextures"] == 2 and not report.notes
    geometries = Fbx.parse(path.read_bytes()).root.child("Objects").every("Geometry")
    assert [len(each.every("LayerElementSmoothing")) for each in geometries] == [1, 1]
    assert play(export(rig, "grub.glb", "GLTF", skin_tolerance=1.0)[0])[0]["embeddedTextures"] == 2

    image.unpack(method="REMOVE")
    image.source, image.filepath = "FILE", "gone.png"
    assert "lacks the images 'Paint.001'" in save_file(Path("bare.fbx"), rig).notes[0]
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.wm.fbx_import(filepath=str(path))  # ufbx, with which Godot reads it too
    assert sorted(round(image.pixels[0], 1) for image in bpy.data.images) == [0.2, 0.8]
    assert millimetres(skin_points(main_rig(path), FRAMES), shown) < 0.05


def test_four_influences_are_fitted_and_the_cost_is_reported():
    (build := Build()).start()
    rig = build.doll()[0]
    crowd_weights(rig)
    shown, weights = {"Walk": skin_points(rig, FRAMES)}, read_groups(body_of(rig)).toarray()
    (plain, kept), (fitted, cut) = export(rig, "plain.glb"), export(rig, "fitted.glb", "GLTF")
    assert kept.figures["influences"] > 4 == cut.figures["influences"]
    assert "reads only 4" in kept.notes[0] and kept.figures["skin_error_mm"] < 0.05
    assert error(fitted, shown) <= cut.figures["influence_error_mm"] + 0.05 < 0.5 * error(plain, shown)

    bpy.ops.supple.limit_influences()
    path, report = export(rig, "limited.glb", "GLTF")
    assert error(path, {"Walk": skin_points(rig, FRAMES)}) < 0.05 and not report.notes
    bpy.ops.supple.restore_influences()
    assert np.array_equal(read_groups(body_of(rig)).toarray(), weights)


def test_a_command_solves_with_the_weights_that_the_engine_plays():
    (build := Build()).start()
    rig = build.doll(0.2)[0]
    crowd_weights(rig)
    save_file(Path("in.blend"), rig)
    assert supple("jiggle in.blend -o out.fbx --engine unity --report report.json") == 0
    report = json.loads(Path("report.json").read_text())
    assert report["export"]["influence_error_mm"] == 0 and "cut to 4 bones" in report["notes"][-1]
    assert error(Path("out.fbx").absolute(), {"Walk": skin_points(main_rig(Path()), FRAMES)}) < 1


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", ["walk"]),
        ("--keep-clips", ["walk", "Stroll"]),
        ("--engine gltf", ["walk", "Stroll"]),
        ("--engine gltf --no-keep-clips", ["walk"]),
        ("--engine gltf --per-clip", ["walk", "Stroll"]),
    ],
)
def test_polish_keeps_the_character_s_own_clips(flags, names):
    hero = add_stage_scene()
    save_file(Path("walk.glb"), hero.supple_retarget.source, shipping=Shipping("GLTF"))
    bpy.data.batch_remove([bpy.data.objects["Source body"], bpy.data.objects["Source"], bpy.data.actions["Walk"]])
    save_file(Path("hero.blend"), hero)
    assert supple(f"polish walk.glb hero.blend -o out.glb --no-untangle --no-jiggle --solver direct {flags}") == 0
    files = [document(f"out/{name}.glb") for name in names] if "per-clip" in flags else [document("out.glb")]
    assert [each["name"] for file in files for each in file["animations"]] == names


def test_export_clips_leaves_out_the_source_and_its_clip():
    hero = add_stage_scene()
    bpy.ops.supple.retarget()
    bpy.ops.supple.export_clips(filepath="out.glb")
    found = document("out.glb")
    assert [each["name"] for each in found["animations"]] == [Assignment.of(hero).action.name, "Stroll"]
    assert len(found["skins"]) == len(found["meshes"]) == 1


def test_the_export_command(rig, capsys):
    add_wriggle(rig, "Twist", 1, (0.6, 0, 0.8))
    link("Floor", body_of(rig).data.copy()), link("Camera", bpy.data.cameras.new("Camera"))
    save_file(Path("in.blend"), rig)
    for flags, names in (("", ["Twist", "Wriggle"]), ("--action Wriggle", ["Wriggle"]), ("--no-keep-clips", ["Twist"])):
        assert supple(f"export in.blend -o out.glb --engine gltf {flags}") == 0
        assert [each["name"] for each in document("out.glb")["animations"]] == names
        assert len(document("out.glb")["meshes"]) == 1 and "without 'Floor'" in capsys.readouterr().err
    assert supple("export in.blend -o scene.fbx") == 0
    open_file(Path("scene.fbx"))
    assert {"Floor", "Grub", "Grub body", "Camera"} == set(bpy.data.objects.keys())
    assert np.allclose(bpy.data.objects["Camera"].matrix_world, np.eye(4), atol=1e-5)
    for words, reason in (
        ("export in.blend -o no.fbx --engine gltf", "no file for glTF"),
        ("export in.blend -o no.blend", "end its name with .glb"),
        ("jiggle in.blend -o no.glb --engine vrm", "end its name with .vrm"),
        ("jiggle in.blend -o no.glb --engine doom", "choose one of GLTF"),
        ("export in.blend -o no.glb --skin-tolerance -1", "from 0 to 10"),
    ):
        assert supple(words) == 2 and reason in capsys.readouterr().err
    assert not list(Path().glob("no.*"))


def test_a_failed_export_changes_nothing(rig, monkeypatch):
    def fail(*_):
        raise RuntimeError("No space left")

    add_face(rig), add_wriggle(rig, "Twist")
    start = snapshot(), read_pose(rig), len(bpy.data.user_map())
    monkeypatch.setattr(stand_ins, "_export_gltf", fail)
    with pytest.raises(RuntimeError, match="No space left"):
        bpy.ops.supple.export(filepath="grub.glb")
    assert (snapshot(), read_pose(rig), len(bpy.data.user_map())) == start and not list(Path().glob("*.glb"))


def test_pose_mode_a_hidden_rig_and_a_single_pose(rig):
    rig.animation_data_clear()
    bpy.data.batch_remove(list(bpy.data.actions))
    shown = {"Pose": skin_points(rig, FRAMES)}
    bpy.ops.object.mode_set(mode="POSE")
    assert error(export(rig, "posed.glb", "GLTF")[0], shown) < 0.05 and bpy.context.mode == "POSE"
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.hide_viewport = True
    assert error(export(rig, "hidden.fbx")[0], shown) < 0.05


@pytest.mark.slow
def test_a_control_rig_plays_as_its_constraints_move_it():
    rig = add_rigify(skinned=True)
    for name, place in (("torso", (0, 0.1, -0.2)), ("hand_ik.L", (-0.2, -0.2, 0.1))):
        for frame, share in ((1, 0), (25, 1)):
            rig.pose.bones[name].location = np.multiply(place, share)
            rig.pose.bones[name].keyframe_insert("location", frame=frame)
    for bone in rig.data.bones:
        bone.bbone_segments = 1
    select(rig)
    shown = {Assignment.of(rig).action.name: skin_points(rig, FRAMES)}
    path, report = export(rig, "rigify.glb", "GLTF", skin_tolerance=1.0)
    # Its bones stretch, and so shear those beneath them, which no file can hold.
    assert (
        error(path, shown) == pytest.approx(report.figures["skin_error_mm"], abs=0.2)
        and report.figures["skin_error_mm"] < 3
    )
    bones = {node["name"]: node["parent"] for node in play(path)[0]["nodes"] if node["bone"]}
    assert len(bones) == 161 and bones["DEF-thighL"] == "DEF-spine" and bones["DEF-upper_armL"] == "DEF-shoulderL"


@pytest.mark.slow
@pytest.mark.parametrize("character", ["barbarian.glb", "platformer.glb", "fox.glb"])
def test_real_characters_keep_their_own_clips(assets, character):
    open_file(source := assets / "characters" / character, 30)
    rig, times, shown = main_rig(source), {}, {}
    clips = listed_clips(rig)
    for clip in clips[::5]:
        play_clip(rig, clip)
        for bone in rig.pose.bones:  # what this clip does not key would stay as the last one left it
            bone.matrix_basis.identity()
        frames = sorted({0, int(clip.frame_range[1]) // 2, int(clip.frame_range[1])})
        times[row_name(clip)], shown[row_name(clip)] = [frame / 30 for frame in frames], skin_points(rig, frames)
    for engine, suffix in FILES[::2]:
        assert main(["export", str(source), "-o", f"out{suffix}", "--engine", engine]) == 0
        found, skins = play(path := Path(f"out{suffix}").absolute(), times)
        assert len(found["clips"]) == len(clips) and (suffix == ".fbx" or validate(path) == [])
        assert max(millimetres(skins[name], shown[name]) for name in shown) < 0.5
