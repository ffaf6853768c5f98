"""Reading a character as collisions see it: whole, without what is ignored, and on the bones of its body."""

from dataclasses import dataclass, replace

import numpy as np
from bpy.types import Action, Object

from supple.core.arrays import Bools, Floats
from supple.core.errors import SuppleError
from supple.core.progress import finish
from supple.released import Motion
from supple.rig.character import Character
from supple.rig.clip import ShapeKeys
from supple.rig.skeleton import Skeleton

from ..blender.control_rigs import body_bone, body_parents, is_rigify
from ..blender.copies import as_shown
from ..blender.objects import ObjectRef, character_meshes
from ..results import key_pool
from .characters import SceneCharacter, read_character


@dataclass(frozen=True)
class Collider:
    character: Character
    excluded: Bools | None  # (V,)
    shape_keys: ShapeKeys | None
    meshes: list[ObjectRef]

    def with_flesh(self, whole: SceneCharacter, keys: ShapeKeys) -> "Collider":
        """From shape keys of the whole character, ignored meshes and all."""
        offsets = [keys.offsets[:, part.vertices] for part in whole.parts if part.mesh in self.meshes]
        return replace(self, shape_keys=ShapeKeys(np.concatenate(offsets, 1), keys.values))

    def motion(self, name: str, poses: Floats, fps: float) -> Motion:
        """From the world poses that `pose_reader` gives."""
        return Motion(name, poses @ np.linalg.inv(self.character.skeleton.rest), fps)


def read_collider(rig: Object, bake: Action | None = None, frames: Floats | None = None) -> Collider:
    """With the flesh as a jiggle `bake` moves it on these frames."""
    every, group = character_meshes(rig), rig.supple_untangle.exclude_group
    meshes = [obj for obj in every if not obj.supple_no_collisions]
    if every and not meshes:
        raise SuppleError(f"Every mesh of {rig.name!r} is ignored: untick one under Untangle > Advanced")
    if any(group in obj.vertex_groups for obj in every) and not any(group in obj.vertex_groups for obj in meshes):
        group = ""
    with as_shown(meshes) as whole:
        read = finish(read_character(rig, group, whole))
        shape_keys = _read_jiggle(read, bake, frames) if bake else None
    character = (
        replace(read.arrays, skeleton=_on_the_body(rig, read.arrays.skeleton)) if is_rigify(rig) else read.arrays
    )
    excluded = None if read.painted is None else np.nan_to_num(read.painted) > 0.5
    return Collider(character, excluded, shape_keys, [ObjectRef.to(obj) for obj in meshes])


def _read_jiggle(character: SceneCharacter, bake: Action, frames: Floats) -> ShapeKeys:
    curves = {entry.key.name: entry.curve for entry in key_pool.key_curves(character.rig.get(), [bake]) if entry.peak}
    values = [[curve.evaluate(frame) for curve in curves.values()] for frame in frames.tolist()]
    return ShapeKeys(key_pool.read_keys(character, list(curves)), np.array(values))


def _on_the_body(rig: Object, skeleton: Skeleton) -> Skeleton:
    """Link up the bones of the body, and hang every other bone from the one whose flesh it carries."""
    body, index = body_parents(rig), {name: position for position, name in enumerate(skeleton.names[:-1])}
    carriers = [body_bone(rig, name, body) for name in index]
    parents = [index.get(body.get(name, carrier), -1) for name, carrier in zip(index, carriers, strict=True)]
    stands_for = [index.get(carrier, position) for position, carrier in enumerate(carriers)]
    return replace(skeleton, parents=np.array([*parents, -1]), stands_for=np.array([*stands_for, len(index)]))
