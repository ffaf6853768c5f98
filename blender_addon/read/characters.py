"""Reading a rig and its meshes into one backend character.

Rest space is the rig's own space times its scale. So it has the world's unit, and does not move when the object does.
"""

from dataclasses import dataclass

import numpy as np
from bpy.types import Object
from scipy import sparse

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.linalg.sparse import normalise_rows
from supple.core.progress import Job, Progress
from supple.rig.character import Character
from supple.rig.skeleton import Skeleton

from ..blender.actions import driven_paths
from ..blender.meshes import added_keys, read_groups, read_offsets, read_points, read_triangles
from ..blender.objects import ObjectRef, carrying_bone, character_meshes, skinning_rig

_UNWEIGHTED = 1e-4  # Blender leaves a vertex undeformed when its weights sum to less


@dataclass(frozen=True)
class MeshPart:
    """Where one mesh lies within the character's arrays."""

    mesh: ObjectRef
    vertices: slice
    to_rest: Floats  # (4, 4) from the mesh's own space

    def get(self) -> Object:
        obj = self.mesh.get()
        if len(obj.data.vertices) != self.vertices.stop - self.vertices.start:
            raise SuppleError(f"{obj.name!r} was edited while Supple was working: run it again")
        return obj

    def to_mesh(self, offsets: Floats) -> Floats:
        """This mesh's share of the character's (V, 3) offsets, in its own space."""
        return offsets[self.vertices] @ np.linalg.inv(self.to_rest[:3, :3]).T


@dataclass(frozen=True)
class SceneCharacter:
    rig: ObjectRef
    rig_to_rest: Floats  # (4, 4)
    parts: list[MeshPart]
    arrays: Character
    painted: Floats | None  # (V,) weights of the group that was asked for; NaN on meshes without it


def rest_space(rig: Object) -> Floats:
    """(4, 4) from the rig's own space."""
    linear = np.array(rig.matrix_world)[:3, :3]
    # Rounded, so that the character reads the same on every frame of a turning object.
    scales = np.array([float(f"{scale:.4g}") for scale in np.linalg.norm(linear, axis=0)])
    if not (np.isfinite(scales).all() and scales.all()):
        raise SuppleError(f"{rig.name!r} has a scale of zero, or one that is not a number: correct its transform")
    scales[0] *= np.sign(np.linalg.det(linear))
    return np.diag([*scales, 1.0])


def read_skeleton(rig: Object) -> Skeleton:
    """The pose bones, and one more at the end: the object itself, which carries what no bone does."""
    bones = [pose_bone.bone for pose_bone in rig.pose.bones]
    check_size(repr(rig.name), bones=len(bones))
    index = {bone.name: position for position, bone in enumerate(bones)}
    parents = [index[bone.parent.name] if bone.parent else -1 for bone in bones]
    rest = rest_space(rig) @ np.array([*(bone.matrix_local for bone in bones), np.eye(4)])
    return Skeleton((*index, ""), np.array([*parents, -1]), rest)


def read_character(rig: Object, paint_group: str = "", meshes: list[Object] | None = None) -> Job[SceneCharacter]:
    meshes = character_meshes(rig) if meshes is None else meshes
    if not meshes:
        raise SuppleError(f"{rig.name!r} moves no mesh: parent one to it with Ctrl+P > With Automatic Weights")
    if paint_group and not any(paint_group in obj.vertex_groups for obj in meshes):
        raise SuppleError(f"No mesh of {rig.name!r} has a vertex group {paint_group!r}: choose another, or none")
    counts = [len(obj.data.vertices) for obj in meshes]
    check_size(repr(rig.name), vertices=sum(counts))
    rig_to_rest, starts = rest_space(rig), np.cumsum([0, *counts]).tolist()
    parts = [
        MeshPart(ObjectRef.to(obj), slice(start, start + count), rig_to_rest @ _mesh_to_rig(obj, rig))
        for obj, start, count in zip(meshes, starts, counts, strict=False)
    ]
    return _read_parts(ObjectRef.to(rig), rig_to_rest, read_skeleton(rig), parts, paint_group)


@dataclass(frozen=True)
class _MeshArrays:
    vertices: Floats
    triangles: Floats
    weights: sparse.csr_array
    dual_quaternion: Floats
    props: Floats
    painted: Floats


def _read_parts(
    rig: ObjectRef, rig_to_rest: Floats, skeleton: Skeleton, parts: list[MeshPart], paint_group: str
) -> Job[SceneCharacter]:
    meshes = []
    for index, part in enumerate(parts):
        yield Progress(index / len(parts), "Reading the character")
        meshes.append(_read_mesh(part, rig.get(), skeleton, paint_group))
    weights = sparse.csr_array(sparse.vstack([mesh.weights for mesh in meshes], format="csr"))
    if not weights[:, :-1].nnz:
        raise SuppleError(
            f"{parts[0].mesh.name!r} has no weights for the bones of {rig.name!r}: "
            "parent it with Ctrl+P > With Automatic Weights"
        )
    vertices, triangles, dual_quaternion, props, painted = (
        np.concatenate([getattr(mesh, name) for mesh in meshes])
        for name in ("vertices", "triangles", "dual_quaternion", "props", "painted")
    )
    character = Character(rig.name, skeleton, vertices, triangles, weights, dual_quaternion, props)
    return SceneCharacter(rig, rig_to_rest, parts, character, painted if paint_group else None)


def _read_mesh(part: MeshPart, rig: Object, skeleton: Skeleton, paint_group: str) -> _MeshArrays:
    obj, to_rest = part.get(), part.to_rest
    vertices = _rest_shape(obj) @ to_rest[:3, :3].T + to_rest[:3, 3]
    if not np.isfinite(vertices).all():
        raise SuppleError(f"{obj.name!r} has vertices that are not numbers (NaN): delete or move them")
    if not (handedness := np.linalg.det(to_rest)):
        raise SuppleError(
            f"{obj.name!r} has a scale of zero: correct it, or disable the object in viewports and renders"
        )
    triangles = read_triangles(obj.data)[:, :: 1 if handedness > 0 else -1].astype(np.int64) + part.vertices.start  # type: ignore[arg-type]
    groups, is_skinned = read_groups(obj), skinning_rig(obj) == rig
    painted = np.full(len(vertices), np.nan)
    if paint_group in obj.vertex_groups:
        painted = groups[:, [obj.vertex_groups[paint_group].index]].toarray().ravel()
    enabled = (m for m in obj.modifiers if m.type == "ARMATURE" and m.object and (m.show_viewport or m.show_render))
    is_dual = any(m.use_deform_preserve_volume for m in enabled)
    weights = _bone_weights(obj, rig, skeleton, groups if is_skinned else groups * 0)
    return _MeshArrays(
        vertices, triangles, weights, np.full(len(vertices), is_dual), np.full(len(vertices), not is_skinned), painted
    )


def _bone_weights(obj: Object, rig: Object, skeleton: Skeleton, groups: sparse.csr_array) -> sparse.csr_array:
    """(V, B) as the Armature modifier applies them: deform bones only, normalised."""
    deforming = {name: index for index, name in enumerate(skeleton.names[:-1]) if rig.data.bones[name].use_deform}
    to_bones = sparse.lil_array((groups.shape[1], len(skeleton.names)))
    for group in obj.vertex_groups:
        if group.name in deforming:
            to_bones[group.index, deforming[group.name]] = 1.0
    weights = groups @ to_bones.tocsr()
    if not np.isfinite(weights.data).all():
        raise SuppleError(f"{obj.name!r} has weights that are not numbers (NaN): paint them again")
    unweighted = weights.sum(axis=1) < _UNWEIGHTED
    carrier, carried = carrying_bone(obj), np.flatnonzero(unweighted)
    fallback = skeleton.names.index(carrier[1] if carrier and carrier[0] == rig else "")
    rigid = sparse.csr_array((np.ones(len(carried)), (carried, np.full(len(carried), fallback))), shape=weights.shape)
    weights = normalise_rows(sparse.diags_array(1.0 - unweighted) @ weights + rigid)
    weights.eliminate_zeros()
    weights.sort_indices()
    return weights


def _rest_shape(obj: Object) -> Floats:
    """With the shape keys that give the body its build, and without those that are animated."""
    if not (keys := obj.data.shape_keys):
        return read_points(obj.data.vertices)
    animated = driven_paths(keys)
    animated |= {key.path_from_id("value") for key in added_keys(keys)}
    shape = read_points(keys.reference_key.points)
    for key in keys.key_blocks[1:] if keys.use_relative else ():
        if key.value and not (key.mute or key.vertex_group or key.path_from_id("value") in animated):
            shape += key.value * read_offsets(key)
    return shape


def _mesh_to_rig(obj: Object, rig: Object) -> Floats:
    """(4, 4) with the rig at rest. Built from the parent chain, for a hidden object's world matrix is stale."""
    matrix, child = np.eye(4), obj
    while child.parent and not child.constraints:
        matrix = np.array(child.matrix_parent_inverse @ child.matrix_basis) @ matrix
        if child.parent == rig:
            if child.parent_type != "BONE" or child.parent_bone not in rig.data.bones:
                return matrix
            bone, socket = rig.data.bones[child.parent_bone], np.eye(4)
            if bone.use_relative_parent:
                return matrix
            socket[1, 3] = bone.length  # children hang from the tail
            return np.array(bone.matrix_local) @ socket @ matrix
        child = child.parent
    return np.linalg.inv(np.array(rig.matrix_world)) @ np.array(obj.matrix_world)
