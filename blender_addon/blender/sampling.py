"""Reading what Blender evaluates on other frames, without touching the user's scene or current frame."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

import bpy
import numpy as np
from bpy.types import ID, Depsgraph, Object

from supple.core.arrays import Floats
from supple.core.progress import Job, Progress

from .objects import ObjectRef

_SLICE_SECONDS = 0.2

Reader: TypeAlias = Callable[[Depsgraph], Floats]
# Entered anew after each pause: puts the data in the state to be sampled; gives the objects and what reads them.
Staging: TypeAlias = Callable[[], AbstractContextManager[tuple[list[Object], Reader]]]


def scene_fps() -> float:
    render = bpy.context.scene.render
    return render.fps / render.fps_base


def centimetres() -> float:
    """In one unit of the scene."""
    return 100 * bpy.context.scene.unit_settings.scale_length


def set_scene_fps(fps: float) -> None:
    render = bpy.context.scene.render
    render.fps, render.fps_base = round(fps), round(fps) / fps


def whole_frames(first: float, last: float) -> Floats:
    """Those of a range, and its ends if they lie between frames."""
    first, last = (round(end) if abs(end - round(end)) < 0.01 else end for end in (first, last))
    frames: Floats = np.unique(np.clip(np.arange(math.floor(first), math.ceil(last) + 1.0), first, last))
    return frames


def sample(stage: Staging, frames: Floats, label: str) -> Job[Floats]:
    """What the stage's reader returns on each frame, stacked."""
    samples: Floats | None = None
    done = 0
    while samples is None or done < len(frames):
        yield Progress(done / len(frames), label)
        started, deadline = time.perf_counter(), 0.0
        with stage() as (objects, read), scratch_scene(objects) as scene:
            for frame in frames[done:].tolist():
                scene.frame_set(math.floor(frame), subframe=frame % 1)
                values = read(scene.view_layers[0].depsgraph)
                if samples is None:
                    samples = np.empty((len(frames), *values.shape), values.dtype)
                samples[done] = values
                done += 1
                # A slice lasts at least as long again as it took to set up, which includes the first evaluation.
                deadline = deadline or started + max(_SLICE_SECONDS, 2 * (time.perf_counter() - started))
                if time.perf_counter() > deadline:
                    break
    return samples


def sample_placements(
    objects: list[ObjectRef],
    frames: Floats,
    state: Callable[[list[Object]], AbstractContextManager[object]] = nullcontext,
) -> Job[Floats]:
    """(frames, objects, 2, 4, 4): the world matrix of each, then its basis, with the objects in some `state`."""

    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        found = [each.get() for each in objects]

        def read(depsgraph: Depsgraph) -> Floats:
            evaluated = [obj.evaluated_get(depsgraph) for obj in found]
            return np.array([(obj.matrix_world, obj.matrix_basis) for obj in evaluated], np.float64)

        with state(distinct := list(dict.fromkeys(found))):
            yield distinct, read

    return sample(stage, frames, "Reading the animation")


def pose_reader(rig: Object, *, bases: bool = False) -> Reader:
    """Reads (B + 1, 4, 4) world matrices: each pose bone's, then the object's. Or else the bones' `matrix_basis`."""
    flat = np.empty(16 * len(rig.pose.bones), np.float32)

    def read(depsgraph: Depsgraph) -> Floats:
        evaluated = rig.evaluated_get(depsgraph)
        evaluated.pose.bones.foreach_get("matrix_basis" if bases else "matrix", flat)
        poses = np.concatenate([flat.reshape(-1, 4, 4).swapaxes(1, 2), np.eye(4)[None]])  # stored by columns
        return poses if bases else np.array(evaluated.matrix_world) @ poses

    return read


def channel_reader(owner: ID, channels: list[tuple[str, int]]) -> Reader:
    """Reads the values of animated properties."""

    def read(depsgraph: Depsgraph) -> Floats:
        evaluated = owner.evaluated_get(depsgraph)
        return np.array([_number(evaluated, path, index) for path, index in channels], np.float32)

    return read


def _number(owner: ID, path: str, index: int) -> float:
    value = owner.path_resolve(path)
    if isinstance(value, str):  # curves hold an enum's number
        holder = owner.path_resolve(path, False)
        return float(holder.data.bl_rna.properties[path.rpartition(".")[2]].enum_items[value].value)
    return float(value[index] if hasattr(value, "__len__") else value)


@contextmanager
def scratch_scene(objects: list[Object]) -> Iterator[bpy.types.Scene]:
    """A scene of only these objects and what they depend on, which is also many times quicker to evaluate."""
    scene, user_scene = bpy.data.scenes.new("Supple sampling"), bpy.context.scene
    hidden = [obj for obj in objects if obj.hide_viewport]  # these would give stale matrices, without an error
    try:
        scene.render.fps, scene.render.fps_base = user_scene.render.fps, user_scene.render.fps_base
        for obj in objects:
            scene.collection.objects.link(obj)
            if obj in hidden:
                obj.hide_viewport = False
        yield scene
    finally:
        for obj in hidden:
            obj.hide_viewport = True
        bpy.data.scenes.remove(scene)
