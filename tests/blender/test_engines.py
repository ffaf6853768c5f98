"""A root bone for game engines, and loops that stay loops, in real Blender."""

import json
import struct

import bpy
import numpy as np
import pytest

from supple_addon.blender.actions import animated_range
from supple_addon.files.scenes import main_rig, open_file, save_result
from supple_addon.read.characters import HUMANOID
from supple_addon.tools.retarget.root_bone import add_root_bone
from tools.rendering import world_points

from .dolls import Build
from .scenes import body_of, select


def add_walker_and_hero():
    """The walker makes nearly two strides, of a second each."""
    build = Build()
    build.start(1.7)
    source, _ = build.doll(name="Source")
    hero, _ = build.doll(0.26, walks=False, name="Hero")
    hero.supple_retarget.source = source
    select(hero)
    return hero


def remove_walker():
    bpy.data.batch_remove([bpy.data.objects[name] for name in ("Source", "Source body")])


def played(rig):
    first, last = map(round, animated_range(rig))
    return world_points([body_of(rig)], range(first, last + 1))


def test_a_new_root_bone_changes_no_clip():
    build = Build(seed=1)
    build.start(0.3)
    rig, body = build.doll()
    body.vertex_groups.new(name="root")
    rig.data.bones[0].use_local_location = False
    foot = next(bone for bone in rig.pose.bones if len(bone.parent_recursive) == 3)
    foot.constraints.new("IK").target = build.ball()
    select(rig)
    before, count = played(rig), len(rig.data.bones)
    bpy.ops.object.mode_set(mode="POSE")
    assert bpy.ops.supple.add_root_bone() == {"FINISHED"}
    assert [bone.name for bone in rig.data.bones if not bone.parent] == ["root_motion"]
    assert rig.mode == "POSE"
    assert np.abs(played(rig) - before).max() < 1e-3 * build.scale
    assert "already" in add_root_bone(rig).summary
    assert len(rig.data.bones) == count + 1


def test_linked_bones_are_refused(tmp_path):
    Build().start(0.3)
    rig, _ = Build().doll(walks=False)
    bpy.data.libraries.write(str(tmp_path / "bones.blend"), {rig.data})
    with bpy.data.libraries.load(str(tmp_path / "bones.blend"), link=True) as (available, linked):
        linked.armatures = available.armatures
    rig.data = linked.armatures[0]
    select(rig)
    with pytest.raises(RuntimeError, match="linked from another file"):
        bpy.ops.supple.add_root_bone()


def test_a_cycle_stays_one_through_reopening_the_later_stages_and_export(tmp_path):
    hero = add_walker_and_hero()
    add_root_bone(hero)
    hero.supple_retarget.make_loop = True
    bpy.ops.supple.retarget()  # the hips travel, and leave the root behind
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "loop.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "loop.blend"))
    hero = bpy.data.objects["Hero"]
    before = played(hero)
    for stage in (bpy.ops.supple.fix_clip, bpy.ops.supple.bake_jiggle):
        stage()
        skin = played(hero)
        assert np.abs(skin - before)[0].max() > 1e-4
        assert np.ptp(skin[-1] - skin[0], axis=0).max() < 2e-5
        before = skin

    remove_walker()
    save_result(tmp_path / "loop.glb", hero)
    data = (tmp_path / "loop.glb").read_bytes()
    document = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
    times = [document["accessors"][each["input"]] for clip in document["animations"] for each in clip["samplers"]]
    assert np.allclose([each["min"] + each["max"] for each in times], [0, 1])


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_the_root_keeps_its_travel_in_a_game_file(tmp_path, suffix):
    hero = add_walker_and_hero()
    add_root_bone(hero)
    hero.data[HUMANOID] = {"hips": "hips"}
    hero.supple_retarget.root_motion, hero.supple_retarget.root_turn = "ROOT", True
    bpy.ops.supple.retarget()
    remove_walker()
    save_result(path := tmp_path / f"walk{suffix}", hero)
    assert dict(hero.data[HUMANOID]) == {"hips": "hips"}
    open_file(path, 24)
    rig, places = main_rig(path), []
    assert HUMANOID not in rig.data
    for frame in animated_range(rig):
        bpy.context.scene.frame_set(round(frame))
        places.append(rig.matrix_world @ rig.pose.bones["root"].head)
    assert np.allclose(places, [[0, 0, 0], [0, -1.1 * 41 / 24, 0]], atol=0.04)
