"""An armature's rest pose; and making an armature, a bone above all of its others, and a mesh that it deforms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import bpy
import numpy as np
from bpy.types import Object
from mathutils import Vector

from supple.core.arrays import Floats, Ints

from .meshes import write_group
from .objects import kept_selection


def bone_matrices(rig: Object) -> Floats:
    """(bones, 4, 4) at rest, in the rig's own space."""
    rig.data.bones.foreach_get("matrix_local", flat := np.empty(16 * len(rig.data.bones), np.float32))
    return flat.reshape(-1, 4, 4).swapaxes(1, 2)  # stored by columns


def rest_matrices(rig: Object) -> Floats:
    """The same in the order of its pose bones."""
    rows = {name: row for row, name in enumerate(rig.data.bones.keys())}
    return bone_matrices(rig)[list(map(rows.__getitem__, rig.pose.bones.keys()))].astype(float, order="C")


def add_armature(name: str, bones: Sequence[str], parents: Sequence[str], ends: Floats) -> Object:
    """From (B, 2, 3) heads and tails; a root's parent is ''. It becomes the active object."""
    rig = bpy.data.objects.new(name, bpy.data.armatures.new(name))
    bpy.context.collection.objects.link(rig)
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.context.view_layer.objects.active = rig
    rig.select_set(True)
    bpy.ops.object.mode_set(mode="EDIT")
    edited = rig.data.edit_bones
    for bone, (head, tail) in zip(map(edited.new, bones), ends.tolist(), strict=True):
        bone.head, bone.tail = head, tail
    for bone_name, parent in zip(bones, parents, strict=True):
        edited[bone_name].parent = edited.get(parent)
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.data.display_type = "STICK"
    return rig


def add_bone_above_all(rig: Object, name: str, head: Vector, length: float) -> str:
    """It has the armature's own axes, in which the bones that had no parent are keyed, and it deforms nothing."""
    for bone in rig.pose.bones:
        for constraint in bone.constraints:
            if constraint.type == "IK" and not constraint.chain_count:  # it would reach up to the new bone
                constraint.chain_count = len(bone.parent_recursive) + constraint.use_tail
    with edited_bones(rig) as bones:
        tops, root = [bone for bone in bones if not bone.parent], bones.new(name)
        root.head, root.tail, root.use_deform, name = head, head + Vector((0, length, 0)), False, root.name
        for top in tops:
            top.use_connect, top.parent = False, root
    return name


@contextmanager
def edited_bones(rig: Object) -> Iterator[bpy.types.ArmatureEditBones]:
    """Also of a hidden rig. The selection and the modes come back afterwards."""
    active, mode, is_mirrored = bpy.context.view_layer.objects.active, rig.mode, rig.data.use_mirror_x
    with kept_selection(), _shown(rig):
        if bpy.context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        for obj in list(bpy.context.view_layer.objects.selected):  # other armatures would be edited along with it
            obj.select_set(False)
        bpy.context.view_layer.objects.active, rig.data.use_mirror_x = rig, False
        bpy.ops.object.mode_set(mode="EDIT")
        try:
            yield rig.data.edit_bones
        finally:
            bpy.ops.object.mode_set(mode="OBJECT")
            rig.data.use_mirror_x = is_mirrored
            if mode == "POSE" and rig != active:  # as it is while one of its meshes is painted
                bpy.ops.object.mode_set(mode=mode)


@contextmanager
def _shown(obj: Object) -> Iterator[None]:
    top, is_disabled = bpy.context.scene.collection.objects, obj.hide_viewport
    is_guest = not obj.visible_get() and obj not in top.values()
    if is_guest:
        top.link(obj)
        bpy.context.view_layer.update()
    is_hidden, obj.hide_viewport = obj.hide_get(), False
    obj.hide_set(False)
    try:
        yield
    finally:
        obj.hide_set(is_hidden)
        obj.hide_viewport = is_disabled
        if is_guest:
            top.unlink(obj)
            bpy.context.view_layer.update()


def add_skin(rig: Object, vertices: Floats, faces: Ints, weights: dict[str, Floats], part: str = "Body") -> Object:
    """`weights` has (V,) for each bone."""
    mesh = bpy.data.meshes.new(f"{rig.name} {part}")
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    mesh.shade_smooth()
    body = bpy.data.objects.new(mesh.name, mesh)
    bpy.context.collection.objects.link(body)
    body.parent = body.modifiers.new("Armature", "ARMATURE").object = rig
    for bone, own in weights.items():
        write_group(body, bone, own)
    return body
