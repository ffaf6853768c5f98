"""The scene's colliders: meshes with a Collision modifier, and passive rigid bodies, as Blender evaluates them."""

from collections.abc import Collection

import bpy
from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.progress import Job, span
from supple.geometry.obstacles import Obstacle

from ..blender.objects import ObjectRef, is_enabled
from ..blender.sampling import sample_placements
from .props import read_surface, unless_still


def is_collider(obj: Object) -> bool:
    if obj.type != "MESH" or obj.supple_soft.is_soft or not is_enabled(obj):
        return False
    has_modifier = any(modifier.type == "COLLISION" for modifier in obj.modifiers) and obj.collision.use
    return bool(has_modifier or (obj.rigid_body and obj.rigid_body.type == "PASSIVE"))


def scene_colliders(excluded: Collection[Object] = ()) -> list[ObjectRef]:
    objects = filter(None, bpy.context.view_layer.objects)
    return [ObjectRef.to(obj) for obj in objects if is_collider(obj) and obj not in excluded]


def read_obstacles(colliders: list[ObjectRef], frames: Floats) -> Job[list[Obstacle]]:
    if not colliders:
        return []
    placements, obstacles = (yield from span(sample_placements(colliders, frames), 0.0, 0.3)), []
    for index, collider in enumerate(colliders):
        share = 0.7 / len(colliders)
        triangles, points = yield from span(
            read_surface(collider, frames), 0.3 + share * index, 0.3 + share * (index + 1)
        )
        if len(triangles):
            obstacles.append(Obstacle(collider.name, triangles, points, unless_still(placements[:, index, 0])))
    return obstacles
