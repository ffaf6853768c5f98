"""Reading a rig and its meshes into the backend's character, for every tool.

Rest space is the rig's own space times its scale. So it has the world's unit, and does not move when the object does.
"""

import zlib
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import bpy
import numpy as np
from bpy.types import Object
from scipy import sparse

from supple.chains.chain import Chain, swaying_skin
from supple.core.arrays import Bools, Floats
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.linalg.sparse import normalise_rows
from supple.core.progress import Job, Progress, span
from supple.rig.character import Character
from supple.rig.skeleton import Skeleton

from ..blender.actions import driven_paths
from ..blender.additions import (
    FLESH,
    SUPPORT,
    added_kinds,
    bones_checksum,
    kind_of,
    leaving_bones,
    mesh_kinds,
    peel,
    scratch_mesh,
)
from ..blender.armatures import rest_matrices
from ..blender.control_rigs import body_bone, body_parents, is_rigify
from ..blender.copies import as_shown
from ..blender.meshes import added_keys, read_groups, read_offsets, read_points, read_triangles
from ..blender.objects import ObjectRef, carrying_bone, character_meshes, mesh_to_rig, skinning_rig
from ..blender.sampling import sample_placements
from ..blender.shapes import rest_points
from .vrm_addon import addon_avatar

HUMANOID = "supple_humanoid"  # on an armature: part to bone name, from a VRM file
_UNWEIGHTED = 1e-4  # Blender leaves a vertex undeformed when its weights sum to less


@dataclass(frozen=True)
class MeshPart:
    """Where one mesh lies within the character's arrays."""

    mesh: ObjectRef
    vertices: slice
    to_rest: Floats  # (4, 4) from the mesh's own space
    group_names: list[str]
    groups: sparse.csr_array  # (its vertices, its vertex groups)
    is_ignored: bool  # by Untangle

    def get(self) -> Object:
        obj = self.mesh.get()
        if len(obj.data.vertices) != self.vertices.stop - self.vertices.start:
            raise SuppleError(f"{obj.name!r} was edited while Supple was working: run it again")
        return obj

    def to_mesh(self, offsets: Floats) -> Floats:
        """This mesh's share of the character's (V, 3) offsets, in its own space."""
        return offsets[self.vertices] @ np.linalg.inv(self.to_rest[:3, :3]).T.astype(offsets.dtype, "C")


@dataclass(frozen=True)
class Binding:
    """A character, and the objects that it was read from."""

    character: Character
    rig: ObjectRef
    placement: Floats  # (4, 4) from rest space to the world
    parts: list[MeshPart]
    without: frozenset[str] = frozenset()  # the kinds of additions that were left out in reading it
    original: Character | None = None  # without any additions, if it has some
    chains: Sequence[Chain] = ()  # those that the other tools leave to Sway

    @cached_property
    def standing(self) -> Character:
        """As the user rigged it, so that added bones are never taken for parts of the body."""
        return (self.original or self.character).standing(self.placement)

    @cached_property
    def colliding(self) -> Bools:
        """(V,) the vertices of the meshes that Untangle does not ignore."""
        return np.concatenate([np.full(part.groups.shape[0], not part.is_ignored) for part in self.parts])

    @cached_property
    def swaying(self) -> Bools:
        """(V,) the skin of those chains."""
        return swaying_skin(self.character, self.chains)

    def with_chains(self, chains: Sequence[Chain]) -> "Binding":
        """They are no part of its body, even if they were only just found."""
        loose = self.character.loose.union(*(chain.bones for chain in chains))
        return replace(self, character=replace(self.character, loose=loose), chains=chains)

    def softness(self, group: str) -> Floats | None:
        """As `painted`, and rigid where it sways: flesh on top of that would double the swing."""
        painted = self.painted(group)
        return np.where(self.swaying, 0.0, np.nan if painted is None else painted) if self.chains else painted

    def found_again(self) -> "Binding":
        """After its file has been opened anew."""
        refs = {obj.name: ObjectRef.to(obj) for obj in bpy.data.objects if obj.users_scene}
        return replace(
            self, rig=refs[self.rig.name], parts=[replace(part, mesh=refs[part.mesh.name]) for part in self.parts]
        )

    def painted(self, group: str) -> Floats | None:
        """(V,) weights of a vertex group, NaN on meshes without it; None for no name."""
        if not group:
            return None
        if not any(group in part.group_names for part in self.parts):
            raise SuppleError(f"No mesh of {self.rig.name!r} has a vertex group {group!r}: choose another, or none")
        weights = np.full(len(self.character.vertices), np.nan)
        for part in (part for part in self.parts if group in part.group_names):
            weights[part.vertices] = part.groups[:, [part.group_names.index(group)]].toarray().ravel()
        return weights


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
    if not (bones := [pose_bone.bone for pose_bone in rig.pose.bones]):
        raise SuppleError(f"{rig.name!r} has no bones: choose another armature")
    check_size(repr(rig.name), bones=len(bones))
    index, body = {bone.name: position for position, bone in enumerate(bones)}, body_parents(rig)
    rest = rest_space(rig) @ np.concatenate([rest_matrices(rig), np.eye(4)[None]])
    # The bones of the body are linked up, and every other one hangs from the one whose flesh it carries.
    carriers = [body_bone(rig, name, body) for name in index]
    parents = [index.get(body.get(name, carrier), -1) for name, carrier in zip(index, carriers, strict=True)]
    stands_for = np.array([*(index.get(carrier, position) for position, carrier in enumerate(carriers)), len(index)])
    return Skeleton((*index, ""), np.array([*parents, -1]), rest, stands_for=stands_for if is_rigify(rig) else None)


def read_character(
    ref: ObjectRef, world: Floats | None = None, *, needs_skin: bool = True, without: Collection[str] = (FLESH,)
) -> Job[Binding]:
    """As it is shown, with mirrors applied; or as it would be `without` some kinds of additions.

    `world` is its object's matrix; otherwise the one that it has now.
    """
    yield Progress(0.0, "Reading the character")
    world = (yield from span(read_placement(ref), 0.0, 0.0)) if world is None else world
    placement, kinds = world @ np.linalg.inv(rest_space(ref.get())), added_kinds(ref.get())
    original = None
    if not kinds.issubset(without):
        original, _ = yield from span(_read_without(ref, kinds, needs_skin), 0.0, 0.0)
    character, parts = yield from _read_without(ref, kinds.intersection(without), needs_skin)
    return Binding(character, ref, placement, parts, frozenset(without), original)


def _read_without(ref: ObjectRef, kinds: set[str], needs_skin: bool) -> Job[tuple[Character, list[MeshPart]]]:
    skeleton, meshes = read_skeleton(ref.get()), _skin_meshes(ref.get(), needs_skin)
    avatar = addon_avatar(ref.get(), rest_space(ref.get()))
    hints = dict(ref.get().data.get(HUMANOID) or (avatar.hints if avatar else {}))
    loose = (bone.name for bone in ref.get().pose.bones if kind_of(bone.bone) or bone.supple_chain_role != "NONE")
    character = Character.bare(ref.name, skeleton, hints=hints, loose=frozenset(loose))
    parts, arrays = list[MeshPart](), list[dict[str, Any]]()
    for mesh in meshes:
        yield Progress(len(parts) / len(meshes), "Reading the character")
        part, own = _read_mesh(mesh.get(), ref.get(), skeleton, parts[-1].vertices.stop if parts else 0, kinds)
        parts.append(part)
        arrays.append(own)
    if meshes:
        weights = sparse.csr_array(sparse.vstack([own.pop("weights") for own in arrays], format="csr"))
        if not weights[:, :-1].nnz:
            raise SuppleError(
                f"{meshes[0].name!r} has no weights for the bones of {ref.name!r}: "
                "parent it with Ctrl+P > With Automatic Weights"
            )
        joined: dict[str, Any] = {name: np.concatenate([own[name] for own in arrays]) for name in arrays[0]}
        joined["meshes"] = np.repeat(np.arange(len(arrays)), [len(own["vertices"]) for own in arrays])
        character = replace(character, weights=weights, mesh_names=tuple(mesh.name for mesh in meshes), **joined)
    return _without_bones(character, leaving_bones(ref.get(), kinds)), parts


def _without_bones(character: Character, leaving: set[str]) -> Character:
    if not leaving:
        return character
    whole = character.skeleton
    kept = [bone for bone, name in enumerate(whole.names) if name not in leaving]
    skeleton, carriers = whole.reduced(kept)
    carriers[carriers < 0] = len(kept) - 1
    if whole.stands_for is not None:
        skeleton = replace(skeleton, stands_for=carriers[whole.stands_for[kept]])
    weights = character.carried_by(carriers, len(kept))
    weights.sort_indices()
    return replace(character, skeleton=skeleton, weights=weights)


def read_placement(ref: ObjectRef) -> Job[Floats]:
    """The object's matrix now. A hidden object's own `matrix_world` is out of date."""
    if ref.get().visible_get():
        return np.array(ref.get().matrix_world)
    placements = yield from sample_placements([ref], np.array([bpy.context.scene.frame_current_final]))
    return np.array(placements[0, 0, 0])


def _skin_meshes(rig: Object, needs_skin: bool) -> list[ObjectRef]:
    meshes = character_meshes(rig)
    if needs_skin and not meshes:
        raise SuppleError(f"{rig.name!r} moves no mesh: parent one to it with Ctrl+P > With Automatic Weights")
    counts: list[int] = [len(obj.data.vertices) for obj in meshes]
    check_size(repr(rig.name), vertices=sum(counts))
    is_usable = needs_skin or any(obj.vertex_groups or obj.parent_bone for obj in meshes)
    return [ObjectRef.to(obj) for obj in meshes if is_usable]


def _read_mesh(
    obj: Object, rig: Object, skeleton: Skeleton, start: int, without: set[str]
) -> tuple[MeshPart, dict[str, Any]]:
    """Also its share of the character's arrays, by their names."""
    to_rest, is_skinned = rest_space(rig) @ mesh_to_rig(obj, rig), skinning_rig(obj) == rig
    peeled = mesh_kinds(obj) & without
    with scratch_mesh(obj) if peeled else nullcontext(obj) as source:
        is_prop = [each.kind for each in peel(source, rig, peeled).layers] == [SUPPORT] if peeled else not is_skinned
        with as_shown(source) as whole:
            vertices = _rest_shape(whole) @ to_rest[:3, :3].T + to_rest[:3, 3]
            triangles, groups = read_triangles(whole.data), read_groups(whole)  # type: ignore[arg-type]
        names, weights = source.vertex_groups.keys(), bone_weights(source, rig, skeleton, groups * is_skinned)
    if not np.isfinite(vertices).all():
        raise SuppleError(f"{obj.name!r} has vertices that are not numbers (NaN): delete or move them")
    if not (handedness := np.linalg.det(to_rest)):
        raise SuppleError(
            f"{obj.name!r} has a scale of zero: correct it, or disable the object in viewports and renders"
        )
    enabled = (m for m in obj.modifiers if m.type == "ARMATURE" and m.object and (m.show_viewport or m.show_render))
    own = slice(start, start + len(vertices))
    return MeshPart(ObjectRef.to(obj), own, to_rest, names, groups, obj.supple_no_collisions), {
        "vertices": vertices,
        "triangles": triangles[:, :: 1 if handedness > 0 else -1].astype(np.int64) + start,
        "weights": weights,
        "dual_quaternion": np.full(len(vertices), any(m.use_deform_preserve_volume for m in enabled)),
        "props": np.full(len(vertices), is_prop),
    }


def character_stamp(rig: Object) -> str:
    """Changes with the bones' places or the meshes' shapes. It is quick enough for a panel."""
    return str(bones_checksum(rig) + sum(zlib.crc32(rest_points(obj).tobytes()) for obj in character_meshes(rig)))


def bone_weights(obj: Object, rig: Object, skeleton: Skeleton, groups: sparse.csr_array) -> sparse.csr_array:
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
