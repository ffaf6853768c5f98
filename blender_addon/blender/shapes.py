"""Any mesh or point cloud as a shape, and point attributes on it."""

from typing import Any

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Bools, Floats
from supple.core.errors import SuppleError
from supple.geometry.shape import Shape
from supple.rig.rotations import transform_points

from .meshes import read_points, read_triangles

SHAPE_TYPES = ("MESH", "POINTCLOUD")
_LEAST_OPACITY = -2.0  # as a logit: fainter Gaussians are haze, and no part of the body


def selected_shapes(context: bpy.types.Context) -> list[Object]:
    """The selected meshes and point clouds; an importer's top empty stands for those below it."""
    objects = context.view_layer.objects
    chosen = list(objects.selected) or list(filter(None, [objects.active]))
    below = [child for obj in chosen if obj.type == "EMPTY" for child in obj.children_recursive]
    shapes = [obj for obj in dict.fromkeys(chosen + below) if obj.type in SHAPE_TYPES]
    if not shapes:
        raise SuppleError("No mesh is selected: select a mesh, a point cloud or Gaussian splats")
    return shapes


def active_shape(context: bpy.types.Context) -> Object | None:
    try:
        shapes = selected_shapes(context)
    except SuppleError:
        return None
    return context.object if context.object in shapes else shapes[0]


def check_changeable(obj: Object) -> None:
    if obj.mode == "EDIT":
        raise SuppleError(f"{obj.name!r} is in Edit Mode: switch to Object Mode")
    if obj.library or obj.data.library or obj.data.override_library:
        raise SuppleError(f"{obj.name!r} is linked from another file: choose Object > Relations > Make Local")


def read_shape(obj: Object) -> Shape:
    """Before modifiers and shape keys, as it stands in the world."""
    return join_shapes(obj.name, [obj], [placed_points(obj, np.array(obj.matrix_world))])


def placed_points(obj: Object, matrix: Floats) -> Floats:
    return transform_points(matrix, rest_points(obj))


def join_shapes(name: str, objects: list[Object], points: list[Floats]) -> Shape:
    """From objects, and where the points of each are."""
    starts = np.cumsum([0, *map(len, points)])
    meshes = [(obj.data, start) for obj, start in zip(objects, starts, strict=False) if obj.type == "MESH"]
    triangles = [read_triangles(mesh) + start for mesh, start in meshes]  # type: ignore[arg-type]
    solid = np.concatenate([_solid_points(obj, len(own)) for obj, own in zip(objects, points, strict=True)])
    return Shape(name, np.concatenate(points), np.concatenate([np.zeros((0, 3), np.int64), *triangles]), solid)


def _solid_points(obj: Object, count: int) -> Bools:
    is_solid = read_attribute(obj, "opacity") > _LEAST_OPACITY if is_splats(obj) else np.ones(count, bool)
    return is_solid if 20 * is_solid.sum() > count else np.ones(count, bool)


def rest_points(obj: Object) -> Floats:
    """(V, 3) in the object's own space."""
    if obj.type == "POINTCLOUD":
        return read_points(obj.data.points)
    return read_points(obj.data.shape_keys.reference_key.points if obj.data.shape_keys else obj.data.vertices)


def is_splats(obj: Object) -> bool:
    """Blender's own PLY importer leaves the same attributes as Supple's."""
    return obj.type == "MESH" and all(name in obj.data.attributes for name in ("opacity", "scale_2", "rot_3", "f_dc_2"))


def read_attribute(obj: Object, name: str) -> Floats:
    """(V,) of a point attribute with one number."""
    attribute = obj.data.attributes[name]
    values: Floats = np.empty(len(attribute.data), np.float32 if attribute.data_type == "FLOAT" else np.int32)
    attribute.data.foreach_get("value", values)
    return values


def write_attribute(obj: Object, name: str, values: Floats) -> None:
    """(V,) numbers or (V, 4) colours, in place of any attribute of that name."""
    remove_attributes(obj, [name])
    kind: Any = "FLOAT_COLOR" if values.ndim == 2 else "FLOAT" if values.dtype.kind == "f" else "INT"
    flat = values.astype(np.int32 if kind == "INT" else np.float32).ravel()
    obj.data.attributes.new(name, kind, "POINT").data.foreach_set("color" if values.ndim == 2 else "value", flat)
    obj.data.update_tag()


def remove_attributes(obj: Object, names: list[str]) -> None:
    for name in names:
        if name in obj.data.attributes:
            obj.data.attributes.remove(obj.data.attributes[name])
