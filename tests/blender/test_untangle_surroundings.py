"""Untangle in a scene with props, a set and a partner."""

import bpy
import numpy as np
import pytest

from supple import finish
from supple_addon.blender.actions import Assignment
from supple_addon.read.surroundings import add_partner
from supple_addon.results.staleness import is_stale
from supple_addon.sample.body import add_body
from supple_addon.tools.untangle.jobs import find_job, fix_clip_job

from .scenes import select, skin_points
from .test_untangle import colliding, lower_arm


def add_block(name, low, high):
    bpy.ops.mesh.primitive_cube_add(size=1, location=np.add(low, high) / 2, scale=np.subtract(high, low))
    bpy.context.object.name = name
    return bpy.context.object


def joint(rig, name):
    bpy.context.scene.frame_set(2)
    return np.array(rig.matrix_world @ rig.pose.bones[name].head)


@pytest.fixture
def man():
    rig = add_body()
    lower_arm(rig, angles=(-0.2, -0.25), frames=(1, 3))
    return rig


def test_a_prop_in_the_floor_is_marked_by_its_name_and_lifted(man):
    hand = joint(man, "hand_l")
    staff = add_block("Staff", hand * [1, 1, 0] - [0.02, 0.02, 0.05], hand + 0.02)
    world = staff.matrix_world.copy()
    staff.parent, staff.parent_type, staff.parent_bone = man, "BONE", "hand_l"
    staff.matrix_world = world
    select(man)
    bpy.ops.supple.find_collisions()
    assert [marker.name for marker in bpy.context.scene.timeline_markers] == ["Collision: Staff in the floor 1-3"]
    bpy.ops.supple.fix_clip()
    bpy.context.scene.frame_set(2)
    assert min((staff.matrix_world @ vertex.co).z for vertex in staff.data.vertices) > -0.006


@pytest.mark.parametrize("result", ["ACTION", "LAYER"])
def test_the_hips_are_keyed_out_of_the_set(man, result):
    hips, foot, top = joint(man, "pelvis"), joint(man, "foot_l"), skin_points(man, [2])[..., 2].max()
    man.supple_surroundings.set_object = beam = add_block("Beam", (-1, -1, top - 0.06), (1, 1, top + 1))
    man.supple_untangle.result = result
    for bone in man.pose.bones:
        bone.supple_locked = bone.name.startswith(("spine", "neck", "head"))  # or he would only duck
    select(man)
    assert "in Beam" in finish(find_job(man, "cpu")).summary
    assert not finish(fix_clip_job(man, "cpu")).notes
    assert skin_points(man, [2])[..., 2].max() < top - 0.05
    assert joint(man, "pelvis")[2] < hips[2] - 0.02
    assert np.linalg.norm(joint(man, "foot_l") - foot) < 0.005
    if result == "ACTION":
        assert not is_stale(action := Assignment.of(man).action, man)
        beam.location.z += 0.1
        bpy.context.view_layer.update()
        assert is_stale(action, man)


def test_a_partner_is_seen_as_it_plays(man):
    other = add_body()
    other.name = "Other"
    for frame, y in ((1, 3.0), (2, 3.0), (3, joint(man, "hand_l")[1] + 0.1)):
        other.location = joint(man, "hand_l")[0], y, 0
        other.keyframe_insert("location", frame=frame)
    add_partner(man, other)
    select(man)
    found = finish(find_job(man, "cpu", mark=False)).figures["collisions"]
    assert {(event["partner"], event["first"], event["last"]) for event in found} == {("Other", 3, 3)}
    bpy.ops.supple.fix_clip()
    assert colliding(man) == 0
