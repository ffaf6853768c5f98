"""Reading objects as things that cameras can see."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import bpy
import numpy as np
from bpy.types import Depsgraph, Object

from supple.core.arrays import Floats, Ints
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.progress import Job, Progress, span
from supple.learned.world.filming import Prop
from supple.rig.rotations import transform_points

from ..blender.meshes import read_points, read_triangles
from ..blender.objects import ObjectRef
from ..blender.sampling import Reader, sample, sample_placements

State: TypeAlias = Callable[[list[Object]], AbstractContextManager[object]]
_CONSTANT_MODIFIERS = {"COLLISION", "SUBSURF", "BEVEL", "SOLIDIFY", "TRIANGULATE", "WEIGHTED_NORMAL", "EDGE_SPLIT"}
_SURFACES = ("MESH", "CURVE", "SURFACE", "FONT", "META")


@dataclass(frozen=True)
class SceneProp:
    ref: ObjectRef
    prop: Prop
    matrices: Floats  # (F, 2, 4, 4): its world matrix, then its basis
    parents: Floats  # (F, 4, 4) of its parent, if it has one


def read_prop(ref: ObjectRef, frames: Floats, state: State) -> Job[SceneProp]:
    """An empty stands for the meshes that hang from it, as they are on the first frame."""
    obj = ref.get()
    below = [] if obj.type in _SURFACES else [each for each in obj.children_recursive if each.type in _SURFACES]
    refs = [ref, *map(ObjectRef.to, [obj.parent or obj, *below])]
    is_simulated = bool(obj.rigid_body and bpy.context.scene.rigidbody_world)
    del obj, below
    yield Progress(0.0, "Reading the object")
    reading = _simulate(refs, frames, state) if is_simulated else sample_placements(refs, frames, state)
    matrices = yield from span(reading, 0.0, 0.5)
    if not (has_size := np.abs(np.linalg.det(matrices[:, 0, 0])) > 0).any():
        raise SuppleError(f"{ref.name!r} has a scale of zero, or one that is not a number: give it a size")
    matrices[~has_size, ..., :3, :3] = matrices[has_size.argmax(), ..., :3, :3]  # as it is before it pops up
    triangles, points = yield from span(read_surface(ref, frames, state), 0.5, 1.0)
    for part, world in zip(refs[2:], matrices[0, 2:, 0], strict=True):
        faces, own = yield from span(read_surface(part, frames[:1], state), 1.0, 1.0)
        triangles = np.concatenate([triangles, faces + points.shape[1]])
        points = np.concatenate([points[:1], transform_points(np.linalg.inv(matrices[0, 0, 0]) @ world, own)], 1)
    prop = Prop(ref.name, points, triangles, unless_still(matrices[:, 0, 0]))
    return SceneProp(ref, prop, matrices[:, 0], matrices[:, 1, 0])


def read_surface(ref: ObjectRef, frames: Floats, state: State = nullcontext) -> Job[tuple[Ints, Floats]]:
    """Its triangles, and (frames or 1, V, 3) points in its own space, as Blender evaluates them."""
    obj = ref.get()
    if not getattr(obj.data, "shape_keys", None) and all(each.type in _CONSTANT_MODIFIERS for each in obj.modifiers):
        frames = frames[:1]
    del obj
    first: list[tuple[Ints, int]] = []

    def read(depsgraph: Depsgraph) -> Floats:
        obj = ref.get().evaluated_get(depsgraph)
        mesh: Any = obj.data if obj.type == "MESH" else obj.to_mesh() if obj.type in _SURFACES else None
        points = (
            read_points(mesh.vertices if mesh else obj.data.points)
            if mesh or obj.type == "POINTCLOUD"
            else np.zeros((0, 3))
        )
        if not first:
            check_size(repr(ref.name), frames=len(frames), bytes_per_frame=12 * len(points))
            first.append((read_triangles(mesh) if mesh else np.zeros((0, 3), int), len(points)))
        if len(points) != first[0][1]:
            raise SuppleError(f"{ref.name!r} gains or loses vertices as it plays: use a plainer mesh")
        return points

    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        with state([ref.get()]):
            yield [ref.get()], read

    points = yield from sample(stage, frames, "Reading the objects")
    return first[0][0], unless_still(points)


def unless_still(samples: Floats) -> Floats:
    return samples if (samples != samples[0]).any() else samples[:1].copy()


def _simulate(refs: list[ObjectRef], frames: Floats, state: State) -> Job[Floats]:
    """Blender moves rigid bodies only in the user's own scene, and only frame after frame from its start."""
    yield Progress(0.0, "Simulating the rigid bodies")
    scene, objects = bpy.context.scene, [each.get() for each in refs]
    current, matrices = (scene.frame_current, scene.frame_subframe), {}
    try:
        with state(objects[:1]):
            for frame in range(min(scene.rigidbody_world.point_cache.frame_start, int(frames[0])), int(frames[-1]) + 1):
                scene.frame_set(frame)
                evaluated = [obj.evaluated_get(bpy.context.evaluated_depsgraph_get()) for obj in objects]
                matrices[frame] = np.array([(obj.matrix_world, obj.matrix_basis) for obj in evaluated], np.float64)
    finally:
        scene.frame_set(current[0], subframe=current[1])
    return np.array([matrices[int(frame)] for frame in frames])
