"""Copies that take some objects' place in the viewport for a while, so that the objects themselves stay as they are."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import bpy
import numpy as np
from mathutils import Matrix

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.rig.rotations import transform_points

from .meshes import clear_keys
from .objects import ObjectRef


@contextmanager
def stand_ins(objects: list[ObjectRef]) -> Iterator[list[ObjectRef]]:
    """Afterwards the selection and the current frame are as before. No reference to Blender's data is held."""
    states = [(each, each.get().hide_get(), each.get().select_get()) for each in objects]
    copies, frame = [], bpy.context.scene.frame_current
    try:
        for each in objects:
            copies.append(_copy(each))
            each.get().hide_set(True)
        yield copies
    finally:
        for copy in copies:
            bpy.data.batch_remove([copy.get(), copy.get().data])
        for each, was_hidden, was_selected in states:
            with suppress(SuppleError):
                each.get().hide_set(was_hidden)
                each.get().select_set(was_selected)
        bpy.context.scene.frame_set(frame)


def show_points(stand_in: ObjectRef, points: Floats, placement: Floats) -> None:
    """(V, 3) in the world. It keeps its object's (4, 4) placement, on which modifiers and textures depend."""
    obj, inverse = stand_in.get(), np.linalg.inv(placement)
    obj.matrix_world = Matrix(placement.tolist())
    local = transform_points(inverse, points)
    obj.data.attributes["position"].data.foreach_set("vector", local.astype(np.float32).ravel())
    obj.data.update()


def _copy(original: ObjectRef) -> ObjectRef:
    copy = original.get().copy()
    copy.data, copy.parent = copy.data.copy(), None
    copy.animation_data_clear()
    copy.constraints.clear()
    clear_keys(copy)
    bpy.context.scene.collection.objects.link(copy)
    return ObjectRef.to(copy)
