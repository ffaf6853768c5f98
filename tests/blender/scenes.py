"""Building small scenes, and looking at them as Blender evaluates them."""

import bpy
import numpy as np
from mathutils import Quaternion

from supple_addon.blender.actions import curves_of
from supple_addon.blender.meshes import read_points
from supple_addon.blender.objects import character_meshes
from tests.shapes import chain_weights, grub, tube
from tools.rendering import world_points

FRAMES = range(1, 26)


def link(name, data):
    obj = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(obj)
    return obj


def select(*objects):
    """The last becomes the active one."""
    bpy.context.view_layer.update()
    for obj in bpy.context.view_layer.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[-1]


def duplicate(rig, *, copy_actions):
    """With its meshes, as Shift+D does. Returns the new rig."""
    select(*character_meshes(rig), rig)
    preferences = bpy.context.preferences.edit
    before, preferences.use_duplicate_action = preferences.use_duplicate_action, copy_actions
    bpy.ops.object.duplicate()
    preferences.use_duplicate_action = before
    return bpy.context.object


def add_mesh(name, vertices, triangles):
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(vertices.tolist(), [], triangles.tolist())
    return link(name, mesh)


def skin(obj, rig):
    obj.parent = obj.modifiers.new("Armature", "ARMATURE").object = rig
    weights = chain_weights(read_points(obj.data.vertices)[:, 2] / 1.8, 5)
    for bone, column in zip(rig.data.bones, weights.T, strict=True):
        group = obj.vertex_groups.new(name=bone.name)
        for vertex in np.flatnonzero(column).tolist():
            group.add([vertex], column[vertex], "REPLACE")
    return obj


def add_grub(name="Grub", roll=0.0):
    rig = link(name, bpy.data.armatures.new(name))
    select(rig)
    bpy.ops.object.mode_set(mode="EDIT")
    parent = None
    for index in range(5):
        bone = rig.data.edit_bones.new(f"{name} bone {index}")
        bone.head, bone.tail, bone.roll = (0, 0, 0.36 * index), (0, 0, 0.36 * (index + 1)), roll
        bone.parent, parent = parent, bone
    bpy.ops.object.mode_set(mode="OBJECT")
    body = grub()
    skin(add_mesh(f"{name} body", body.vertices, body.triangles), rig)
    return rig


def add_rigify(skinned=False):
    """A generated human rig. Its skin is a tube round each deforming bone of the trunk and the limbs."""
    bpy.ops.preferences.addon_enable(module="rigify")
    bpy.ops.object.armature_human_metarig_add()
    bpy.ops.pose.rigify_generate()
    rig = bpy.data.objects["rig"]
    radii = {
        "spine": 0.15,
        "upper_arm": 0.04,
        "forearm": 0.035,
        "hand": 0.03,
        "thigh": 0.06,
        "shin": 0.05,
        "foot": 0.03,
    }
    for bone in rig.data.bones if skinned else ():
        if bone.use_deform and (radius := radii.get(bone.name[4:].split(".")[0])):
            is_neck = bone.name in {"DEF-spine.004", "DEF-spine.005", "DEF-spine.006"}
            vertices, triangles, _ = tube(bone.head_local, bone.tail_local, [0.05 if is_neck else radius] * 5)
            obj = add_mesh(bone.name, vertices, triangles)
            obj.parent = obj.modifiers.new("Armature", "ARMATURE").object = rig
            obj.vertex_groups.new(name=bone.name).add(range(len(vertices)), 1.0, "REPLACE")
    select(rig)
    return rig


def add_belt(rig):
    """An open shell just outside the body."""
    vertices, triangles, _ = tube((0, 0, 0.84), (0, 0, 0.96), [0.103] * 3)
    return skin(add_mesh("Belt", vertices[:-2], triangles[:-32]), rig)


def add_wriggle(rig, name="Wriggle", beats=2, axis=(1, 0, 0), frames=FRAMES):
    """A cycle of 24 frames, keyed in each bone's own rotation mode."""
    rig.animation_data_create().action = None
    for frame in frames:
        phase = 2 * np.pi * beats * (frame - 1) / 24
        for index, bone in enumerate(rig.pose.bones):
            to_bone = bone.bone.matrix_local.to_quaternion()
            turn = to_bone.inverted() @ Quaternion(axis, 0.25 * np.sin(phase + 2 * index)) @ to_bone
            bone.matrix_basis = turn.to_matrix().to_4x4()
            channel = {"QUATERNION": "quaternion", "AXIS_ANGLE": "axis_angle"}.get(bone.rotation_mode, "euler")
            bone.keyframe_insert(f"rotation_{channel}", frame=frame)
        rig.pose.bones[0].location.y = 0.08 * np.cos(phase)
        rig.pose.bones[0].keyframe_insert("location", frame=frame)
    action = rig.animation_data.action
    action.name, action.use_fake_user = name, True
    bpy.context.scene.frame_set(1)
    return action


def body_of(rig):
    return bpy.data.objects[f"{rig.name} body"]


def skin_points(rig, frames=FRAMES):
    return world_points(character_meshes(rig), frames)


def bake(rig, frames=FRAMES, **settings):
    """Bake, and return how far the skin has moved."""
    before = skin_points(rig, frames)
    for name, value in settings.items():
        setattr(rig.supple_jiggle, name, value)
    assert bpy.ops.supple.bake_jiggle() == {"FINISHED"}
    return skin_points(rig, frames) - before


def snapshot():
    """All that a tool could damage."""

    def animation(owner):
        data = owner and owner.animation_data
        return data and (
            data.action and data.action.name,
            data.action_slot and data.action_slot.identifier,
            data.action_blend_type,
            data.action_influence,
            [(track.name, track.mute, track.is_solo, len(track.strips)) for track in data.nla_tracks],
            [driver.data_path for driver in data.drivers],
        )

    def mesh(obj):
        keys = obj.data.shape_keys
        blocks = [(key.name, read_points(key.points).tobytes()) for key in keys.key_blocks] if keys else None
        return read_points(obj.data.vertices).tobytes(), blocks, animation(keys), obj.vertex_groups.keys()

    def curves(action):
        every = (curve for slot in action.slots for curve in curves_of(action, slot))
        return [
            (curve.data_path, curve.array_index, [point.co[:] for point in curve.keyframe_points]) for curve in every
        ]

    objects, active = bpy.data.objects, bpy.context.view_layer.objects.active
    return {
        "objects": {
            obj.name: (obj.select_get(), obj.hide_viewport, obj.modifiers.keys(), animation(obj)) for obj in objects
        },
        "transforms": {obj.name: np.array(obj.matrix_basis).tolist() for obj in objects},
        "meshes": {obj.name: mesh(obj) for obj in objects if obj.type == "MESH"},
        "modes": {obj.name: [bone.rotation_mode for bone in obj.pose.bones] for obj in objects if obj.pose},
        "actions": {action.name: (action.use_fake_user, curves(action)) for action in bpy.data.actions},
        "counts": (len(bpy.data.scenes), len(bpy.data.meshes), len(bpy.data.shape_keys)),
        "state": (bpy.context.scene.frame_current, active and active.name, bpy.context.mode),
    }
