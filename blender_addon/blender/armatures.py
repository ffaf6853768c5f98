"""Making an armature, and a mesh that it deforms."""

from collections.abc import Sequence

import bpy
from bpy.types import Object

from supple.core.arrays import Floats, Ints

from .meshes import write_group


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


def add_skin(rig: Object, vertices: Floats, faces: Ints, weights: dict[str, Floats]) -> Object:
    """`weights` has (V,) for each bone."""
    mesh = bpy.data.meshes.new(f"{rig.name} Body")
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    mesh.shade_smooth()
    body = bpy.data.objects.new(mesh.name, mesh)
    bpy.context.collection.objects.link(body)
    body.parent = body.modifiers.new("Armature", "ARMATURE").object = rig
    for bone, own in weights.items():
        write_group(body, bone, own)
    return body
