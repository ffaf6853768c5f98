"""The scene's colliders: meshes with a Collision modifier, and passive rigid bodies, as Blender evaluates them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import bpy
from bpy.types import Depsgraph, Object

from supple.arrays import Floats, Ints
from supple.errors import SuppleError
from supple.geometry.obstacles import Obstacle
from supple.limits import check_size
from supple.progress import Job, span

from .meshes import read_points, read_triangles
from .objects import ObjectRef, all_meshes, is_enabled
from .sampling import Reader, sample, sample_placements

_CONSTANT_MODIFIERS = {"COLLISION", "SUBSURF", "BEVEL", "SOLIDIFY", "TRIANGULATE", "WEIGHTED_NORMAL", "EDGE_SPLIT"}


def is_collider(obj: Object) -> bool:
    if obj.type != "MESH" or obj.supple_soft.is_soft or not is_enabled(obj):
        return False
    has_modifier = any(modifier.type == "COLLISION" for modifier in obj.modifiers) and obj.collision.use
    return bool(has_modifier or (obj.rigid_body and obj.rigid_body.type == "PASSIVE"))


def scene_colliders(excluded: Collection[Object] = ()) -> list[ObjectRef]:
    objects = filter(None, bpy.context.view_layer.objects)
    return [ObjectRef.to(obj) for obj in objects if is_collider(obj) and obj not in excluded]


def jiggle_obstacles(rig: Object, frames: Floats) -> Job[list[Obstacle]]:
    """A character is no obstacle to itself."""
    return read_obstacles(scene_colliders(all_meshes(rig)) if rig.supple_jiggle.collide else [], frames)


def read_obstacles(colliders: list[ObjectRef], frames: Floats) -> Job[list[Obstacle]]:
    if not colliders:
        return []
    placements, obstacles = (yield from span(sample_placements(colliders, frames), 0.0, 0.3)), []
    for index, collider in enumerate(colliders):
        share = 0.7 / len(colliders)
        triangles, points = yield from span(
            _read_mesh(collider, frames), 0.3 + share * index, 0.3 + share * (index + 1)
        )
        if len(triangles):
            obstacles.append(
                Obstacle(collider.name, triangles, _unless_still(points), _unless_still(placements[:, index, 0]))
            )
    return obstacles


def _read_mesh(collider: ObjectRef, frames: Floats) -> Job[tuple[Ints, Floats]]:
    obj = collider.get()
    if not obj.data.shape_keys and all(modifier.type in _CONSTANT_MODIFIERS for modifier in obj.modifiers):
        frames = frames[:1]
    del obj
    first: list[tuple[Ints, int]] = []

    def read(depsgraph: Depsgraph) -> Floats:
        mesh = collider.get().evaluated_get(depsgraph).data
        if not first:
            check_size(f"The collider {collider.name!r}", frames=len(frames), bytes_per_frame=12 * len(mesh.vertices))
            first.append((read_triangles(mesh), len(mesh.vertices)))  # type: ignore[arg-type]
        if len(mesh.vertices) != first[0][1]:
            raise SuppleError(f"The collider {collider.name!r} gains or loses vertices as it plays: use a plainer mesh")
        return read_points(mesh.vertices)

    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        yield [collider.get()], read

    points = yield from sample(stage, frames, "Reading the colliders")
    return first[0][0], points


def _unless_still(samples: Floats) -> Floats:
    return samples if (samples != samples[0]).any() else samples[:1].copy()
