"""Arrays in and out of one mesh: points, triangles, vertex groups and shape keys."""

from itertools import chain
from operator import itemgetter
from typing import Any

import bpy
import bmesh
import numpy as np
from bmesh.types import BMDeformVert
from bpy.types import ID, Mesh, Object, ShapeKey
from scipy import sparse

from supple.core.arrays import Floats, Ints

_OUR_BASIS = "supple_basis"
_OUR_KEYS = "supple_keys"  # their names, for they outlive a bake that is deleted by hand


def read_points(points: Any, name: str = "co") -> Floats:
    """(V, 3) from a mesh's vertices or a shape key's points, or by another name from an attribute."""
    flat = np.empty(3 * len(points), np.float32)
    points.foreach_get(name, flat)
    return flat.reshape(-1, 3)


def read_triangles(mesh: Mesh) -> Ints:
    flat = np.empty(3 * len(mesh.loop_triangles), np.int32)
    mesh.loop_triangles.foreach_get("vertices", flat)
    return flat.reshape(-1, 3)


def read_groups(obj: Object) -> sparse.csr_array:
    """(V, vertex groups) weights. Blender has no bulk getter for them, and BMesh is the quicker way round."""
    editable = bmesh.new()
    editable.from_mesh(obj.data)  # type: ignore[arg-type]
    layer = editable.verts.layers.deform.active
    memberships = [] if layer is None else list(map(itemgetter(layer), editable.verts))
    groups = np.fromiter(chain.from_iterable(map(BMDeformVert.keys, memberships)), np.int64)
    weights = np.fromiter(chain.from_iterable(map(BMDeformVert.values, memberships)), float)
    starts = np.cumsum([0, *map(len, memberships)])
    editable.free()
    vertex_count, group_count = len(obj.data.vertices), len(obj.vertex_groups)
    if not len(groups):
        return sparse.csr_array((vertex_count, group_count))
    columns = max(group_count, groups.max() + 1)  # damaged files refer to groups that no longer exist
    return sparse.csr_array((weights, groups, starts), shape=(vertex_count, columns))[:, :group_count]


def write_group(obj: Object, name: str, weights: Floats) -> None:
    active = obj.vertex_groups.active_index
    group = obj.vertex_groups.new(name=name)
    levels = np.rint(weights * 255).astype(int)  # one call adds all the vertices of one weight
    for level in np.unique(levels[levels > 0]):
        group.add(np.flatnonzero(levels == level).tolist(), level / 255, "REPLACE")
    if active >= 0:
        obj.vertex_groups.active_index = active


def find_key(obj: Object, name: str) -> ShapeKey | None:
    return obj.data.shape_keys.key_blocks.get(name) if obj.data.shape_keys else None


def added_keys(keys: ID) -> list[ShapeKey]:
    """Those of a mesh's shape keys that `add_key` made."""
    names = set(keys.get(_OUR_KEYS, ()))
    return [key for key in keys.key_blocks[1:] if key.name in names]


def read_offsets(key: ShapeKey) -> Floats:
    """(V, 3) in the mesh's own space."""
    return read_points(key.points) - read_points(key.relative_key.points)


def write_offsets(key: ShapeKey, offsets: Floats) -> None:
    key.points.foreach_set("co", (read_points(key.relative_key.points) + offsets).astype(np.float32).ravel())
    key.id_data.user.update()


def add_key(obj: Object, name: str, offsets: Floats) -> ShapeKey:
    """A key at value 0 whose slider clamps nothing."""
    active = obj.active_shape_key_index
    if not obj.data.shape_keys:
        obj.shape_key_add(name="Basis", from_mix=False)
        obj.data.shape_keys[_OUR_BASIS] = True
    key = obj.shape_key_add(name=name, from_mix=False)
    key.slider_min, key.slider_max, key.value = -10.0, 10.0, 0.0
    write_offsets(key, offsets)
    mark_as_added(key)
    obj.active_shape_key_index = active
    return key


def mark_as_added(key: ShapeKey) -> None:
    if not key.id_data.get(_OUR_KEYS):
        key.id_data[_OUR_KEYS] = {}
    key.id_data[_OUR_KEYS][key.name] = True


def remove_keys(obj: Object, names: set[str]) -> None:
    """Remove those of the keys that the mesh has, and the basis too if it was only added for them."""
    if not (keys := obj.data.shape_keys):
        return
    active = obj.active_shape_key.name if obj.active_shape_key else ""
    for key in [key for key in keys.key_blocks if key.name in names]:
        obj.shape_key_remove(key)
    if kept := {key.name: True for key in added_keys(keys)}:
        keys[_OUR_KEYS] = kept
    elif keys.get(_OUR_KEYS):
        del keys[_OUR_KEYS]
    obj.active_shape_key_index = max(0, keys.key_blocks.find(active))
    if keys.get(_OUR_BASIS) and len(keys.key_blocks) == 1:
        clear_keys(obj)


def copy_key_records(source: ID, target: ID) -> None:
    """Carry over which keys are Supple's to a rebuilt set of shape keys."""
    for name in (_OUR_BASIS, _OUR_KEYS):
        if source.get(name):
            target[name] = source[name]


def clear_keys(obj: Object) -> None:
    """A copied mesh counts one user too many on its shape keys, so Blender's own clearing would leave them behind."""
    if obj.data.shape_keys:
        session_uid = obj.data.shape_keys.session_uid
        obj.shape_key_clear()
        bpy.data.batch_remove([keys for keys in bpy.data.shape_keys if keys.session_uid == session_uid])


def widen_sliders() -> None:
    """Blender's importers leave sliders at 0 to 1, which clamps the imported animation."""
    for keys in bpy.data.shape_keys:
        for key in keys.key_blocks:
            key.slider_min, key.slider_max = -10.0, 10.0
