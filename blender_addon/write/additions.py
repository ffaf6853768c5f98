"""Adding bones and their weights to a rig, and taking them back. Every check comes before the first change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count

import bpy
import numpy as np
from bpy.types import Bone, Object
from mathutils import Vector
from scipy import sparse

from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.progress import finish
from supple.rig.additions import AddedBones

from ..blender.additions import (
    KIND,
    STAMP,
    SUPPORT,
    Record,
    Row,
    Rows,
    added_bones,
    added_kinds,
    are_same,
    bones_checksum,
    kind_of,
    leaving_bones,
    load_record,
    mesh_kinds,
    peel,
    read_rows,
    save_record,
    scratch_mesh,
    topology,
    weighing_bones,
    write_rows,
)
from ..blender.armatures import edited_bones
from ..blender.copies import as_shown
from ..blender.meshes import read_groups
from ..blender.objects import all_meshes, carrying_bone, check_editable, skinning_rig
from ..read.characters import Binding, MeshPart, read_character, rest_space
from .skinning import check_skinnable, skin, unskin

_UNCHANGED = 1e-5  # a weight that differs by less is left as the user has it
_MIRRORED = 0.01  # how far a weight on the far side of a mirror may be from the one that was asked for
_LONGEST_NAME = 59  # bytes, which leaves room for a number


def check_can_add(rig: Object) -> None:
    if rig.library or rig.override_library or rig.data.library or rig.data.override_library:
        raise SuppleError(
            f"{rig.name!r} comes from another file, so it cannot take new bones: "
            "choose Object > Relations > Make Local > Selected Objects and Data"
        )
    check_editable(rig)
    if twin := _twin(rig):
        raise SuppleError(
            f"{rig.name!r} shares its bones with {twin.name!r}: choose Object > Relations > Make Single User"
        )


def check_additions(binding: Binding, added: AddedBones, kind: str, *, force: bool = False) -> None:
    _plan(binding, added, kind, force)


def write_additions(binding: Binding, added: AddedBones, kind: str, *, force: bool = False) -> tuple[str, ...]:
    """In place of an earlier addition of that kind, as `remove_additions` would remove it. Returns the bones' names."""
    names, changes = _plan(binding, added, kind, force)
    rig, own = binding.rig.get(), len(binding.character.skeleton.names)
    remove_additions(rig, kind, force=force)
    _add_bones(rig, kind, added, names)
    props = {obj: carrying_bone(obj)[1] for obj in changes if skinning_rig(obj) != rig}
    weighted = {bone for rows in changes.values() for row in rows.values() for bone in row}
    stand_ins = _stand_ins(rig, weighted | set(props.values()))

    for obj, rows in changes.items():
        record, layers = load_record(obj, rig), {kind: rows}
        if obj in props:
            skin(obj, rig)
            layers = {SUPPORT: {vertex: {props[obj]: 1.0} for vertex in range(len(obj.data.vertices))}} | layers
        for name, wanted in layers.items():
            now, bones = read_rows(obj, wanted, weighing_bones(rig, record)), set(names[own:] if name == kind else ())
            held = {at: {stand_ins.get(bone, bone): row[bone] for bone in row} for at, row in wanted.items()}
            record.groups |= write_rows(obj, now, record.put_in(name, bones, held, now, binding.without))
        save_record(obj, rig, record)
    return tuple(names[own:])


def remove_additions(rig: Object, kind: str, *, force: bool = False) -> list[str]:
    """It refuses where the user has worked on the weights since, unless forced. Returns notes on what it then kept."""
    if kind not in added_kinds(rig):
        return []
    notes, leaving = check_removal(rig, kind, force=force), leaving_bones(rig, [kind])
    idle = leaving | {bone.name for bone in rig.data.bones if not bone.use_deform}
    heirs = {name: _heir(rig.data.bones[name], idle) for name in leaving}
    for obj in _touched_meshes(rig, kind, leaving):
        record = peel(obj, rig, [kind])
        if [layer.kind for layer in record.layers] == [SUPPORT]:
            _release(obj, rig, record, leaving)
        _hand_over(obj, rig, record, heirs)
        _remove_groups(obj, record, leaving)
        save_record(obj, rig, record)
    if leaving:
        with _editing(rig) as bones:
            for name in leaving:
                bones.remove(bones[name])
    for group in list(rig.data.collections_all):
        if group.get(KIND) in (kind, SUPPORT) and not (group.bones or group.children):
            rig.data.collections.remove(group)
    return notes


def check_removal(rig: Object, kind: str, *, force: bool = False) -> list[str]:
    check_can_add(rig)
    leaving, notes = leaving_bones(rig, [kind]), []
    for obj in bpy.data.objects:
        if obj.parent == rig and obj.parent_type == "BONE" and obj.parent_bone in leaving:
            raise SuppleError(f"{obj.name!r} hangs from {obj.parent_bone!r}, which would go: parent it to another bone")
    for obj in _touched_meshes(rig, kind, leaving):
        _check_mesh(obj)
        if change := _user_change(obj, rig, kind, leaving):
            if not force:
                raise SuppleError(
                    f"{change} since Supple added its {kind}, so the earlier weights cannot all come back: "
                    "undo that, or press Remove Anyway"
                )
            notes.append(f"{change}. There, the weights of the removed bones have gone to the bones that held them")
    return notes


def _plan(binding: Binding, added: AddedBones, kind: str, force: bool) -> tuple[list[str], dict[Object, Rows]]:
    """The names of all B + n bones, and the rows to write on each mesh."""
    rig, base = binding.rig.get(), binding
    check_can_add(rig)
    check_size(repr(rig.name), bones=added.weights.shape[1])
    if kind in added_kinds(rig):
        check_removal(rig, kind, force=force)
        world = binding.placement @ rest_space(rig)
        base = finish(read_character(binding.rig, world, without={kind, *binding.without}))
    own, leaving = binding.character.skeleton.names, leaving_bones(rig, [kind])
    if own != base.character.skeleton.names or not set(own[:-1]) <= set(rig.data.bones.keys()):
        raise SuppleError(f"The bones of {rig.name!r} have changed since they were read: run it again")
    groups = (name for obj in all_meshes(rig) for name in obj.vertex_groups.keys())  # noqa: SIM118
    names = [*own, *_free_names(added.names, {*rig.data.bones.keys(), *groups} - leaving)]

    was = sparse.hstack([base.character.weights, sparse.csr_array((added.weights.shape[0], len(added.names)))])
    differs, changes = (abs(added.weights - was) > _UNCHANGED).sum(axis=1) > 0, {}
    for part in (part for part in binding.parts if differs[part.vertices].any()):
        obj, weights = _unchanged_mesh(part), sparse.csr_array(added.weights[part.vertices])
        _check_mesh(obj)
        if skinning_rig(obj) != rig:
            check_skinnable(obj, rig)
        if mesh_kinds(obj) - {kind, SUPPORT} and load_record(obj, rig).topology != topology(obj):
            raise SuppleError(
                f"{obj.name!r} has been edited since Supple changed its weights: remove that result first"
            )
        changed = np.flatnonzero(differs[part.vertices]).tolist()
        rows = {vertex: _row(weights, vertex, names) for vertex in changed}
        changes[obj] = {vertex: row for vertex, row in rows.items() if vertex < len(obj.data.vertices)}
        _check_mirror(obj, weights, names)
    return names, changes


def _unchanged_mesh(part: MeshPart) -> Object:
    with as_shown(obj := part.mesh.get()) as whole:
        if len(whole.data.vertices) != part.groups.shape[0]:
            raise SuppleError(f"{obj.name!r} was edited while Supple was working: run it again")
    return obj


def _row(weights: sparse.csr_array, vertex: int, names: Sequence[str]) -> Row:
    own = slice(*weights.indptr[vertex : vertex + 2])
    entries = zip(weights.indices[own].tolist(), weights.data[own].tolist(), strict=True)
    return {names[bone]: weight for bone, weight in entries if weight > 0}


def _twin(obj: Object) -> Object | None:
    return next((other for other in bpy.data.objects if other.data == obj.data and other != obj), None)


def _check_mesh(obj: Object) -> None:
    if obj.library or obj.override_library or obj.data.library or obj.data.override_library:
        raise SuppleError(
            f"{obj.name!r} comes from another file, so its weights cannot be changed: "
            "press Make Bakeable Copy (--copy-meshes)"
        )
    if twin := _twin(obj):
        raise SuppleError(
            f"{obj.name!r} shares its mesh with {twin.name!r}, whose weights would change too: "
            "choose Object > Relations > Make Single User"
        )


def _check_mirror(obj: Object, weights: sparse.csr_array, names: Sequence[str]) -> None:
    """Only one side of a mirrored mesh has weights of its own: try whether the other would follow from them."""
    if len(obj.data.vertices) == weights.shape[0]:
        return
    wanted = {vertex: _row(weights, vertex, [name or "." for name in names]) for vertex in range(weights.shape[0])}
    half = {vertex: row for vertex, row in wanted.items() if vertex < len(obj.data.vertices)}
    with scratch_mesh(obj) as copy:
        write_rows(copy, read_rows(copy, half, set(names)), half)
        with as_shown(copy) as whole:
            shown = read_rows(whole, wanted, {*names, "."})
    if not all(are_same(shown[vertex], row, _MIRRORED) for vertex, row in wanted.items()):
        raise SuppleError(
            f"{obj.name!r} has a Mirror or Array modifier, so its sides cannot have weights of their own: "
            "press Make Bakeable Copy (--copy-meshes)"
        )


def _free_names(wanted: Sequence[str], taken: set[str]) -> Iterator[str]:
    """Not a vertex group's either, which would begin to deform its mesh."""
    for name in wanted:
        stem = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
        free = next(each for each in chain([stem], (f"{stem}.{at:03}" for at in count(1))) if each not in taken)
        taken.add(free)
        yield free


@contextmanager
def _editing(rig: Object, kind: str = "", new: Sequence[str] = ()) -> Iterator[bpy.types.ArmatureEditBones]:
    """To make the `new` bones of a kind, or remove some. Edit Mode may round the others, which makes nothing stale."""
    checksum = bones_checksum(rig)
    with edited_bones(rig) as bones:
        yield bones
    if new:
        _mark(rig, kind, new)
    rig.data.pop(STAMP, None)
    if (rounded := bones_checksum(rig)) != checksum:
        rig.data[STAMP] = f"{rounded} {checksum}"


def _add_bones(rig: Object, kind: str, added: AddedBones, names: Sequence[str]) -> None:
    if not added.names:
        return
    to_rig, new = np.linalg.inv(rest_space(rig))[:3, :3], names[-len(added.names) :]
    with _editing(rig, kind, new) as bones:
        for name, parent, rest, length in zip(new, added.parents, added.rest, added.lengths, strict=True):
            bone, along = bones.new(name), rest[:3, 1] * length / np.linalg.norm(rest[:3, 1])
            bone.head, bone.tail = to_rig @ rest[:3, 3], to_rig @ (rest[:3, 3] + along)
            bone.align_roll(Vector(to_rig @ rest[:3, 2]))
            bone.parent = bones.get(names[parent]) if parent >= 0 else None


def _stand_ins(rig: Object, weighted: set[str]) -> dict[str, str]:
    """A deforming child for each bone that is given weight but deforms nothing, or for the object itself."""
    idle = sorted(name for name in weighted if not (name and rig.data.bones[name].use_deform))
    found = {_heir(rig.data.bones[name], set()): name for name in added_bones(rig, SUPPORT)}
    if missing := [name for name in idle if name not in found]:
        taken = {*rig.data.bones.keys(), *(group.name for obj in all_meshes(rig) for group in obj.vertex_groups)}
        names = list(_free_names([f"{name or rig.name}_deform" for name in missing], taken))
        with _editing(rig, SUPPORT, names) as bones:
            for parent, bone in zip(missing, map(bones.new, names), strict=True):
                model = bones[parent or 0]
                bone.head, bone.tail, bone.roll, bone.parent = model.head, model.tail, model.roll, bones.get(parent)
        found |= dict(zip(missing, names, strict=True))
    return {name: found[name] for name in idle}


def _mark(rig: Object, kind: str, names: Sequence[str]) -> None:
    collections, active = rig.data.collections, rig.data.collections.active
    group = next((each for each in rig.data.collections_all if each.get(KIND) == kind), None)
    group = group or collections.new(f"Supple {kind.title()}")
    group[KIND], collections.active = kind, active
    for number, name in enumerate(names):
        bone = rig.data.bones[name]
        bone[KIND] = {"kind": kind, "number": number}
        group.assign(bone)


def _heir(bone: Bone, passed_over: set[str]) -> str:
    return next((above.name for above in bone.parent_recursive if above.name not in passed_over), "")


def _touched_meshes(rig: Object, kind: str, leaving: set[str]) -> list[Object]:
    return [
        obj for obj in all_meshes(rig) if kind in mesh_kinds(obj) or any(name in obj.vertex_groups for name in leaving)
    ]


def _members(obj: Object, names: set[str]) -> list[int]:
    """The vertices that have weight in any of these groups."""
    columns = [group.index for group in obj.vertex_groups if group.name in names]
    return np.flatnonzero(read_groups(obj)[:, columns].sum(axis=1)).tolist() if columns else []


def _user_change(obj: Object, rig: Object, kind: str, leaving: set[str]) -> str:
    record = load_record(obj, rig)
    if record.topology != topology(obj):
        return f"The mesh of {obj.name!r} has been edited"
    written, ours = record.written(), {at for layer in record.layers if layer.kind == kind for at in layer.after}
    now = read_rows(obj, ours.union(_members(obj, leaving)), weighing_bones(rig, record))
    painted = sum(not are_same(row, written.get(vertex, {})) for vertex, row in now.items())
    return f"{painted} of the vertices of {obj.name!r} have been painted" if painted else ""


def _hand_over(obj: Object, rig: Object, record: Record, heirs: dict[str, str]) -> None:
    """What weight the leaving bones still have goes to their heirs."""
    old, new = read_rows(obj, _members(obj, set(heirs)), weighing_bones(rig, record)), Rows()
    for vertex, row in old.items():
        new[vertex] = defaultdict(float)
        for bone, weight in row.items():
            new[vertex][heirs.get(bone, bone)] += weight
        new[vertex].pop("", None)
    record.groups |= write_rows(obj, old, new)


def _release(obj: Object, rig: Object, record: Record, leaving: set[str]) -> None:
    """Hang a prop from its bone again; unless the user has since weighted it to others, which then stands."""
    support = record.layers.pop()
    name = next(iter(support.after[0]))
    bone, now = rig.data.bones.get(name), read_rows(obj, range(len(obj.data.vertices)), weighing_bones(rig, record))
    carrier = _heir(bone, set()) if bone and kind_of(bone) == SUPPORT else name
    if bone and not any(row[other] for row in now.values() for other in row.keys() - leaving - {name}):
        is_whole = record.topology == topology(obj)
        write_rows(obj, now, support.before if is_whole else {vertex: {} for vertex in now})
        unskin(obj, rig, carrier)


def _remove_groups(obj: Object, record: Record, leaving: set[str]) -> None:
    """Those of the leaving bones; and with the last layer, all that were made and are empty."""
    groups, sums = obj.vertex_groups, read_groups(obj).sum(axis=0)
    spare = {each.name for each in groups if not record.layers and each.name in record.groups and not sums[each.index]}
    active = groups.active.name if groups.active else ""
    for group in [group for group in groups if group.name in leaving | spare]:
        groups.remove(group)
    record.groups -= leaving
    if active in groups:
        groups.active_index = groups.find(active)
