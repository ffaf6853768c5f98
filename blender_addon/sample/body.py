"""Putting the sample body into the scene."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import Object

from ..scene.meshes import write_group

_SKIN, _SHORTS = (0.8, 0.5, 0.36, 1.0), (0.05, 0.2, 0.45, 1.0)
_SHORTS_HEIGHTS = (0.66, 0.93)  # metres


def add_body() -> Object:
    """Add the body and its rig, at rest, and make the rig the active object."""
    with np.load(Path(__file__).with_name("body.npz")) as file:
        data = dict(file)
    rig = _add_rig(data)
    mesh = bpy.data.meshes.new("Sample Body")
    mesh.from_pydata(data["vertices"].tolist(), [], data["quads"].tolist())
    mesh.shade_smooth()
    body = bpy.data.objects.new("Sample Body", mesh)
    bpy.context.collection.objects.link(body)
    body.parent = body.modifiers.new("Armature", "ARMATURE").object = rig
    for index, name in enumerate(data["names"].tolist()):
        write_group(body, name, (data["weights"] * (data["bones"] == index)).sum(1) / 255)

    mesh.materials.append(_material("Sample Skin", _SKIN))
    mesh.materials.append(_material("Sample Shorts", _SHORTS))
    x, y, z = data["vertices"][data["quads"]].mean(1).T
    low, high = _SHORTS_HEIGHTS
    in_shorts = (np.abs(x) < 0.33) & (z > low) & (z < high + 0.35 * y)  # the waistband dips under the belly
    mesh.polygons.foreach_set("material_index", in_shorts.astype(np.int32))
    return rig


def _add_rig(data: dict[str, Any]) -> Object:
    rig = bpy.data.objects.new("Sample", bpy.data.armatures.new("Sample"))
    bpy.context.collection.objects.link(rig)
    bpy.context.view_layer.objects.active = rig
    rig.select_set(True)
    bpy.ops.object.mode_set(mode="EDIT")
    bones = rig.data.edit_bones
    for name, ends in zip(data["names"].tolist(), data["ends"].tolist(), strict=True):
        bone = bones.new(name)
        bone.head, bone.tail = ends
    for name, parent in zip(data["names"].tolist(), data["parents"].tolist(), strict=True):
        bones[name].parent = bones.get(parent)
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.data.display_type = "STICK"
    return rig


def _material(name: str, colour: tuple[float, ...]) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    material.diffuse_color = colour
    if not material.node_tree:
        material.use_nodes = True
    shader = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    shader.inputs["Base Color"].default_value = colour
    return material
