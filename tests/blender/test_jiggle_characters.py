"""Jiggle on the kinds of character that users bring."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from benchmarks.common import character_of, open_character
from benchmarks.jiggle import drop, solver_offsets, swing_and_settling
from supple.core.linalg.sparse import row_argmax
from supple_addon.blender.actions import animated_range
from supple_addon.blender.objects import character_meshes
from supple_addon.read.probing import needs_probing
from supple_addon.sample.body import add_body
from supple_addon.sample.hop import add_hop
from tests.shapes import grub, relative_rms, tube

from .scenes import add_belt, add_grub, add_mesh, add_wriggle, bake, body_of, link, select, skin, skin_points


def plain_jiggle():
    """Of the standard scene, which is then cleared."""
    rig = add_grub()
    add_wriggle(rig)
    offsets = bake(rig, keys="PER_FRAME")
    bpy.ops.wm.read_homefile(use_empty=True)
    return offsets


def limit_by_group(rig, body):
    body.vertex_groups.new(name="Half").add(range(len(body.data.vertices)), 0.7, "REPLACE")
    body.modifiers[0].vertex_group = "Half"


def bend_bones(rig, body):
    for bone in rig.data.bones:
        bone.bbone_segments = 6


def stretch(rig, body):
    rig.pose.bones[2].scale = (1.4, 0.8, 1.0)


def preserve_volume(rig, body):
    body.modifiers[0].use_deform_preserve_volume = True


def offset_mesh(rig, body):
    placed = Matrix.LocRotScale((1, 2, 3), Matrix.Rotation(1, 3, "Y"), (2, -3, 4))
    body.data.transform(placed.inverted())
    body.matrix_basis = placed


@pytest.mark.parametrize(
    ("changes", "is_probed", "tolerance"),
    [
        ((), False, 1e-3),
        ((stretch,), False, 1e-3),
        ((offset_mesh,), False, 1e-3),
        ((preserve_volume,), False, 1e-3),
        ((preserve_volume, stretch), False, 5e-3),
        ((limit_by_group, offset_mesh), True, 5e-3),
        ((bend_bones,), True, 0.02),
    ],
)
def test_blender_shows_what_the_solver_computed(rig, changes, is_probed, tolerance):
    for change in changes:
        change(rig, body_of(rig))
    assert needs_probing(body_of(rig)) == is_probed
    expected = solver_offsets(rig)
    assert np.abs(expected).max() > 0.005
    assert relative_rms(bake(rig, keys="PER_FRAME"), expected) < tolerance


@pytest.mark.parametrize("keys", ["SHARED", "UNIT"])
def test_few_keys_hold_the_jiggle(rig, keys):
    expected = solver_offsets(rig)
    assert relative_rms(bake(rig, keys=keys), expected) < 0.05
    assert len(body_of(rig).data.shape_keys.key_blocks) <= 32


@pytest.mark.parametrize("scale", [(0.01, 0.01, 0.01), (-3, 3, 3)])
def test_object_transforms_and_bone_roll_do_not_matter(scale):
    expected = plain_jiggle()
    rig = add_grub(roll=0.8)
    add_wriggle(rig)
    rig.scale, rig.rotation_euler = scale, (np.pi / 2, 0, 0.3)
    offsets = bake(rig, keys="PER_FRAME")
    assert relative_rms(offsets, expected @ np.array(rig.matrix_world)[:3, :3].T) < 0.03
    assert rig.scale[:] == pytest.approx(scale)


def test_rotation_modes_and_odd_names():
    expected = plain_jiggle()
    rig = add_grub('"Böb" [1].熊\\\'s')
    for bone, mode in zip(rig.pose.bones, ("XYZ", "AXIS_ANGLE", "QUATERNION", "ZYX", "YXZ"), strict=True):
        bone.rotation_mode = mode
    add_wriggle(rig, 'a"].b')
    assert relative_rms(bake(rig, keys="PER_FRAME"), expected) < 1e-3
    assert rig.animation_data.action.name == 'a"].b.jiggle'


def test_a_hidden_rig_is_still_read():
    expected = plain_jiggle()
    rig = add_grub()
    add_wriggle(rig)
    rig.hide_viewport = True
    select(body_of(rig))
    assert relative_rms(bake(rig, keys="PER_FRAME"), expected) < 1e-3
    assert rig.hide_viewport


@pytest.mark.parametrize("mover", ["parent", "constraint"])
def test_motion_from_other_objects(mover):
    rig, empty = add_grub(), link("Empty", None)
    for frame, x in ((1, 0), (6, 0.4), (12, 0), (25, 0)):
        empty.location.x = x
        empty.keyframe_insert("location", frame=frame)
    bpy.context.scene.frame_end = 25
    if mover == "parent":
        rig.parent = empty
    else:
        rig.pose.bones[0].constraints.new("COPY_LOCATION").target = empty
    assert np.abs(bake(rig)[..., 0]).max() > 0.003


def test_frame_rate_changes_neither_swing_nor_settling(rig):
    figures = []
    for fps in (24, 60):
        figures.append(swing_and_settling(bake(rig, drop(rig, fps)), fps))
        bpy.ops.supple.remove_jiggle()
    assert figures[0] == pytest.approx(figures[1], rel=0.1)


def test_clothes_and_parented_parts_move_with_the_flesh(rig):
    add_belt(rig)
    buckle = add_mesh("Buckle", *tube((0.1, 0, 0.89), (0.1, 0, 0.91), [0.005] * 2)[:2])
    rig.data.pose_position = "REST"
    bpy.context.view_layer.update()
    buckle.parent, buckle.parent_type, buckle.parent_bone = rig, "BONE", rig.data.bones[2].name
    buckle.matrix_world = Matrix.Identity(4)
    rest = skin_points(rig, [1])[0]
    rig.data.pose_position = "POSE"
    offsets, first_of_body = bake(rig), len(rest) - len(body_of(rig).data.vertices)
    nearest = first_of_body + np.linalg.norm(rest[:first_of_body, None] - rest[first_of_body:], axis=-1).argmin(1)
    assert relative_rms(offsets[:, :48], offsets[:, nearest[:48]]) < 0.1
    assert relative_rms(offsets[:, 48:first_of_body], offsets[:, nearest[48:]]) < 0.2


def test_the_switched_off_modifier_of_an_old_rig_is_ignored(rig):
    expected = bake(rig)
    bpy.ops.supple.remove_jiggle()
    old = body_of(rig).modifiers.new("Old", "ARMATURE")
    old.object, old.use_deform_preserve_volume = link("Old rig", rig.data.copy()), True
    old.show_viewport = old.show_render = False
    body_of(rig).modifiers.move(1, 0)
    np.testing.assert_allclose(bake(rig), expected, atol=1e-6)


def test_subdivision_after_the_armature(rig):
    body_of(rig).modifiers.new("Subdivision", "SUBSURF")
    assert 0.003 < np.abs(bake(rig)).max() < 0.1


def test_a_mirrored_mesh_is_offered_a_copy(rig):
    bpy.data.objects.remove(body_of(rig))
    whole = grub()
    triangles = whole.triangles[(whole.vertices[whole.triangles, 0] > -1e-6).all(1)]
    used, triangles = np.unique(triangles, return_inverse=True)
    half = add_mesh("Half", whole.vertices[used], triangles.reshape(-1, 3))
    half.modifiers.new("Mirror", "MIRROR")
    skin(half, rig)
    half.shape_key_add(name="Basis")
    bulge = half.shape_key_add(name="Bulge")
    bulge.points[40].co.y += 0.05
    bulge.value = 0.5
    before = skin_points(rig)
    with pytest.raises(RuntimeError, match=r"'Half' has a Mirror modifier.*Make Bakeable Copy"):
        bpy.ops.supple.bake_jiggle()

    bpy.ops.supple.make_bakeable()
    np.testing.assert_allclose(skin_points(rig), before, atol=1e-5)
    assert np.abs(bake(rig)).max() > 0.003
    assert half.modifiers.keys() == ["Mirror", "Armature"]
    assert half.data.shape_keys.key_blocks.keys() == ["Basis", "Bulge"]


def test_a_library_override(rig, tmp_path):
    collection = bpy.data.collections.new("Character")
    bpy.context.scene.collection.children.link(collection)
    for obj in (rig, body_of(rig)):
        collection.objects.link(obj)
    library, shot = str(tmp_path / "library.blend"), str(tmp_path / "shot.blend")
    bpy.ops.wm.save_as_mainfile(filepath=library)
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(library, link=True) as (_, linked):
        linked.collections = ["Character"]
    linked.collections[0].override_hierarchy_create(bpy.context.scene, bpy.context.view_layer, do_fully_editable=True)
    rig = bpy.data.objects["Grub", None]
    select(rig)
    with pytest.raises(RuntimeError, match="'Grub body' is linked from another file"):
        bpy.ops.supple.bake_jiggle()
    bpy.ops.supple.make_bakeable()
    plain = skin_points(rig)
    assert np.abs(bake(rig, preset="FAT", softness=1.5)).max() > 0.003
    baked = skin_points(rig)

    bpy.ops.wm.save_as_mainfile(filepath=shot)
    bpy.ops.wm.open_mainfile(filepath=shot)
    rig = bpy.data.objects["Grub", None]
    assert (rig.supple_jiggle.preset, rig.supple_jiggle.softness) == ("FAT", 1.5)
    np.testing.assert_allclose(skin_points(rig), baked, atol=1e-6)
    bpy.ops.supple.remove_jiggle()
    np.testing.assert_allclose(skin_points(rig), plain, atol=1e-6)


def test_the_filled_group_bakes_like_the_automatic_one_and_is_never_overwritten(rig):
    automatic = bake(rig, keys="PER_FRAME")
    bpy.ops.supple.remove_jiggle()
    bpy.ops.supple.fill_softness()
    assert relative_rms(bake(rig), automatic) < 0.03
    bpy.ops.supple.remove_jiggle()

    body_of(rig).vertex_groups["Jiggle Softness"].remove(range(250))
    offsets = bake(rig)
    assert not offsets[:, :250].any()
    assert offsets[:, 250:].any()
    bpy.ops.supple.fill_softness()
    assert rig.supple_jiggle.softness_group == "Jiggle Softness.001"


def test_the_sample_moves_in_the_right_places_without_any_names():
    rig = add_body()
    add_hop(rig)
    names = np.array(rig.pose.bones.keys())
    for index, bone in enumerate(rig.data.bones):
        bone.name = f"Bone.{index:03}"
    owners = names[row_argmax(character_of(rig).weights)]
    peaks = np.linalg.norm(bake(rig, range(1, 38), loop=True), axis=-1).max(0)

    def peak(*parts):
        return peaks[[owner.startswith(parts) for owner in owners]].max()

    belly = peak("spine_01", "spine_02")
    assert 0.015 < belly < 0.06
    assert min(peak("spine_03"), peak("pelvis"), peak("thigh"), peak("upperarm")) > 0.006
    assert peak("head", "hand", "index", "thumb", "pinky", "foot", "ball") < belly / 20


@pytest.mark.parametrize("name", ["barbarian.glb", "fox.glb", "horse.glb", "mannequiny.glb", "platformer.glb"])
def test_real_characters_get_no_spikes_or_tears(assets, name):
    rig = open_character(name)
    bpy.ops.supple.play_clip(clip=next(action.name for action in bpy.data.actions if "run" in action.name.lower()))
    first, last = animated_range(rig)
    character = character_of(rig)
    offsets = bake(rig, range(round(first), int(last) + 1)) / character.size
    assert 0.002 < np.linalg.norm(offsets, axis=-1).max() < 0.08
    starts, stops = character.triangles[:, 0], character.triangles[:, 1]
    lengths = np.linalg.norm(character.vertices[starts] - character.vertices[stops], axis=-1) / character.size
    assert (np.linalg.norm(offsets[:, starts] - offsets[:, stops], axis=-1) < 1.5 * lengths + 0.01).all()
    assert all(not obj.data.shape_keys for obj in character_meshes(rig) if "Axe" in obj.name)
