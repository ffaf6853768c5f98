"""Putting the sample body into the scene."""

from pathlib import Path
from typing import Any

import bpy
import bmesh
import numpy as np
from bpy.types import Object
from mathutils import Vector

from ..blender.armatures import add_armature, add_skin

_SKIN, _SHORTS = (0.8, 0.5, 0.36, 1.0), (0.05, 0.2, 0.45, 1.0)
# A point on each edge, in metres, and the direction into the cloth. The waistband dips under the belly.
_SHORTS_EDGES = ((Vector((0, 0, 0.64)), Vector((0, 0, 1))), (Vector((0, 0, 0.95)), Vector((0, 0.4, -0.92))))


def add_body() -> Object:
    """Add the body and its rig, at rest, and make the rig the active object."""
    data = _load()
    rig = _add_rig("Sample", data)
    weights = {
        name: (data["weights"] * (data["bones"] == at)).sum(1) / 255 for at, name in enumerate(data["names"].tolist())
    }
    _dress(add_skin(rig, data["vertices"], data["quads"], weights).data)  # type: ignore[arg-type]
    return rig


def add_actor() -> Object:
    """A bare skeleton of other proportions: narrower, with longer shins."""
    data = _load()
    heights = data["ends"][..., 2]
    data["ends"][..., 2] += 0.3 * np.clip(heights - 0.08, 0.0, 0.4)
    data["ends"][..., 0] *= 0.9
    return _add_rig("Sample Actor", data)


def _load() -> dict[str, Any]:
    with np.load(Path(__file__).with_name("body.npz")) as file:
        return dict(file)


def _dress(mesh: bpy.types.Mesh) -> None:
    """Cut the body along a hem and a waistband, and colour what lies between."""
    mesh.materials.append(_material("Sample Skin", _SKIN))
    mesh.materials.append(_material("Sample Shorts", _SHORTS))
    editable = bmesh.new()
    editable.from_mesh(mesh)

    def trunk_and_legs() -> list[bmesh.types.BMFace]:
        return [face for face in editable.faces if abs(face.calc_center_median().x) < 0.33]

    for point, normal in _SHORTS_EDGES:
        faces = trunk_and_legs()
        edges: list[Any] = list(dict.fromkeys(edge for face in faces for edge in face.edges))
        bmesh.ops.bisect_plane(editable, geom=[*edges, *faces], plane_co=point, plane_no=normal, dist=1e-3)
    for face in trunk_and_legs():
        face.material_index = all(
            (face.calc_center_median() - point).dot(normal) > 0 for point, normal in _SHORTS_EDGES
        )
    editable.to_mesh(mesh)
    editable.free()


def _add_rig(title: str, data: dict[str, Any]) -> Object:
    return add_armature(title, data["names"].tolist(), data["parents"].tolist(), data["ends"])


def _material(name: str, colour: tuple[float, ...]) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    material.diffuse_color = colour
    if not material.node_tree:
        material.use_nodes = True
    shader = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    shader.inputs["Base Color"].default_value = colour
    return material
