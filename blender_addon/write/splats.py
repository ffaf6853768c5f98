"""Gaussian splats as a mesh of loose vertices with an attribute for each field, shown as coloured points."""

import json
import math
from itertools import pairwise

import bpy
import numpy as np
from bpy.types import Material, NodeTree, Object

from supple.io.splats.gaussians import CENTRE, COLOUR, CONSTANT_HARMONIC, LOG_SCALE, Gaussians

from ..blender.shapes import read_attribute, rest_points, write_attribute

_FIELDS = "supple_splat_fields"  # their order and types in the file
_COLOUR, _RADIUS, _DISPLAY = "supple_colour", "supple_radius", "Supple Splats"


def add_splats(gaussians: Gaussians) -> Object:
    """Upright, for files have Y down; and selected."""
    mesh = bpy.data.meshes.new(gaussians.name.rpartition(".")[0].removesuffix(".compressed") or gaussians.name)
    centres = gaussians.stacked(CENTRE).astype(np.float32)
    mesh.vertices.add(len(centres))
    mesh.vertices.foreach_set("co", centres.ravel())
    obj = bpy.data.objects.new(mesh.name, mesh)
    for name, column in gaussians.columns.items():
        if name not in CENTRE:
            write_attribute(obj, name, column)
    mesh[_FIELDS] = json.dumps({name: column.dtype.name for name, column in gaussians.columns.items()})

    shown = np.nan_to_num(0.5 + CONSTANT_HARMONIC * gaussians.stacked(COLOUR)).clip(0.0, 1.0)
    opacities = np.nan_to_num(0.5 + np.tanh(gaussians.columns["opacity"] / 2) / 2)
    write_attribute(obj, _COLOUR, np.column_stack([shown**2.2, opacities]))
    radii = np.exp(np.nan_to_num(np.median(gaussians.stacked(LOG_SCALE), axis=1)).clip(-30, 30))
    write_attribute(obj, _RADIUS, 1.5 * np.sqrt(opacities) * np.minimum(radii, np.quantile(radii, 0.9)))
    mesh.attributes.active_color_name = _COLOUR
    obj.modifiers.new(_DISPLAY, "NODES").node_group = bpy.data.node_groups.get(_DISPLAY) or _display_nodes()
    obj.rotation_euler.x = -math.pi / 2
    bpy.context.collection.objects.link(obj)
    for other in bpy.context.view_layer.objects.selected.values():
        other.select_set(False)
    bpy.context.view_layer.update()
    obj.select_set(True)
    bpy.context.view_layer.objects.active = obj
    return obj


def read_splats(obj: Object) -> Gaussians:
    """At rest, in the object's own space."""
    columns = dict(zip(CENTRE, rest_points(obj).T, strict=True))
    for attribute in obj.data.attributes:
        is_field = attribute.domain == "POINT" and attribute.data_type in {"FLOAT", "INT"}
        if is_field and not attribute.name.startswith((".", "supple_")):
            columns[attribute.name] = read_attribute(obj, attribute.name)
    fields = json.loads(obj.data.get(_FIELDS, "{}"))
    known = {name: columns[name].astype(kind, copy=False) for name, kind in fields.items() if name in columns}
    return Gaussians(obj.name, known | {name: column for name, column in columns.items() if name not in known})


def _display_nodes() -> NodeTree:
    tree = bpy.data.node_groups.new(_DISPLAY, "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    kinds = ("NodeGroupInput", "GeometryNodeMeshToPoints", "GeometryNodeSetMaterial", "NodeGroupOutput")
    chain = [tree.nodes.new(kind) for kind in kinds]
    for index, (node, following) in enumerate(pairwise(chain)):
        tree.links.new(node.outputs[0], following.inputs[0])
        following.location.x = 220 * (index + 1)
    radius = tree.nodes.new("GeometryNodeInputNamedAttribute")
    radius.inputs["Name"].default_value, radius.location.y = _RADIUS, -120
    tree.links.new(radius.outputs["Attribute"], chain[1].inputs["Radius"])
    chain[2].inputs["Material"].default_value = _glowing_material()
    return tree


def _glowing_material() -> Material:
    """A scan's light is already in its colours."""
    material = bpy.data.materials.new(_DISPLAY)
    if not material.node_tree:
        material.use_nodes = True
    nodes, links = material.node_tree.nodes, material.node_tree.links
    nodes.clear()
    colour, output = nodes.new("ShaderNodeAttribute"), nodes.new("ShaderNodeOutputMaterial")
    colour.attribute_name, output.location.x = _COLOUR, 220
    links.new(colour.outputs["Color"], output.inputs["Surface"])
    material.cycles.emission_sampling = "NONE"  # or each point would be sampled as a lamp
    return material
