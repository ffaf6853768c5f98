"""Measuring how a mesh's modifiers carry an offset, where they do more than linear or dual-quaternion skinning."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import bpy
import numpy as np
from bpy.types import Depsgraph, Modifier, Object

from supple.core.arrays import Floats
from supple.core.limits import MOST_BYTES
from supple.core.progress import Job, span

from ..blender.meshes import clear_keys, read_points
from ..blender.runner import load_torch
from ..blender.sampling import Reader, sample
from .characters import Binding, MeshPart
from .playback import Playback

if TYPE_CHECKING:
    from supple.rig.skinning import MeasuredSkinning

_DEFORMERS = {
    "ARMATURE", "CAST", "CORRECTIVE_SMOOTH", "CURVE", "HOOK", "LATTICE", "SIMPLE_DEFORM", "WARP",
}  # fmt: skip
_STEP = 0.002  # of the body's size: well above rounding, and small enough for B-bones to respond linearly


def needs_probing(obj: Object) -> bool:
    deformers = _deformers(obj)
    if [modifier.type for modifier in deformers] != ["ARMATURE"]:
        return bool(deformers)
    skinning = deformers[0]
    bones = skinning.object.data.bones
    is_bendy = any(bone.use_deform and bone.bbone_segments > 1 and bone.name in obj.vertex_groups for bone in bones)
    return bool(is_bendy or skinning.use_bone_envelopes or skinning.vertex_group)


@contextmanager
def probes(parts: list[MeshPart], size: float) -> Iterator[tuple[list[Object], Reader]]:
    """Copies of the meshes, as they are and moved along each axis, and a reader of the (P, 3, 3) Jacobians."""
    step = _STEP * size
    copies: list[Object] = []

    def read(depsgraph: Depsgraph) -> Floats:
        jacobians = []
        for first in range(0, len(copies), 4):
            evaluated = [copy.evaluated_get(depsgraph) for copy in copies[first : first + 4]]
            still, *moved = (read_points(copy.data.vertices) for copy in evaluated)
            to_world = np.array(evaluated[0].matrix_world, np.float32)[:3, :3] / step
            jacobians.append(np.stack([(points - still) @ to_world.T for points in moved], axis=-1))
        return np.concatenate(jacobians).astype(np.float16)

    try:
        for part in parts:
            for shift in (np.zeros(3), *(step * np.linalg.inv(part.to_rest[:3, :3]).T)):
                copies.append(_shifted_copy(part.get(), shift))
        yield copies, read
    finally:
        bpy.data.batch_remove([*copies, *(copy.data for copy in copies)])


def _deformers(obj: Object) -> list[Modifier]:
    enabled = (modifier for modifier in obj.modifiers if modifier.show_viewport or modifier.show_render)
    return [m for m in enabled if m.type in _DEFORMERS and (m.type != "ARMATURE" or m.object)]


def _shifted_copy(obj: Object, shift: Floats) -> Object:
    copy = obj.copy()
    copy.data, copy.hide_viewport = obj.data.copy(), False
    clear_keys(copy)
    kept = {modifier.name for modifier in _deformers(obj)}
    for modifier in list(copy.modifiers):
        if modifier.name in kept:
            modifier.show_viewport = True
        else:
            copy.modifiers.remove(modifier)
    copy.data.vertices.foreach_set("co", (read_points(obj.data.vertices) + shift).astype(np.float32).ravel())
    return copy


def measure_skinning(binding: Binding, playback: Playback, notes: list[str]) -> Job["MeasuredSkinning | None"]:
    """Probe the meshes whose modifiers the backend cannot model."""
    if not (parts := [part for part in binding.parts if needs_probing(part.get())]):
        return None
    vertices = np.concatenate([np.arange(part.vertices.start, part.vertices.stop) for part in parts])
    if 18 * len(vertices) * len(playback.frames) > MOST_BYTES / 4:
        notes.append(
            f"The clip is too long to measure the modifiers of {parts[0].mesh.name!r}: plain skinning is assumed"
        )
        return None

    @contextmanager
    def stage() -> Iterator[tuple[list[Object], Reader]]:
        rig = binding.rig.get()
        with playback.on(rig), probes(parts, binding.character.size) as (copies, read):
            yield [rig, *copies], read

    jacobians = yield from sample(stage, playback.frames, "Measuring the modifiers")
    yield from span(load_torch(), 1.0, 1.0)
    from supple.rig.skinning import MeasuredSkinning

    return MeasuredSkinning(vertices, jacobians)
