"""What Supple has added to a rig, and the record from which its meshes get their own weights back.

An added bone is marked with its kind. A mesh keeps one layer for each kind that changed its weights, in order. Taking
out a layer lays those above it again on what is then beneath them, so kinds can be removed in any order.
"""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

import bpy
import numpy as np
from bpy.types import Bone, Object

from supple.core.errors import SuppleError

from .armatures import bone_matrices
from .objects import all_meshes

CHAINS, FLESH, INFLUENCES = KINDS = "chains", "flesh", "influences"
SUPPORT = "support"  # what the others need, and goes with the last of them: skinning for a prop, and stand-in bones
KIND = "supple_added"  # on a bone: the kind that it came with, and its number among those
STAMP = "supple_bone_stamp"  # on an armature: its own bones' checksum since Edit Mode rounded them, and the one before
FORMAT_VERSION = 1
_RECORD = "supple_additions"  # on a mesh
_SAME_WEIGHT = 1e-6

Row: TypeAlias = dict[str, float]  # a vertex's weights, by bone
Rows: TypeAlias = dict[int, Row]


@dataclass
class Layer:
    kind: str
    bones: set[str]  # that came with it
    before: Rows
    after: Rows

    def lay_on(self, vertex: int, below: Row) -> Row:
        """Over other weights than it was made for. Its own bones keep their share, and it gains no influences."""
        made, total = self.after[vertex], sum(below.values())
        own = {bone: weight for bone, weight in made.items() if bone in self.bones}
        room = max(max(4, len(made)) - len(own), 0)
        if not (total and (own or len(below) > room)):
            return below
        kept = dict(sorted(below.items(), key=lambda entry: -entry[1])[:room])
        scale = (1 - sum(own.values())) / (sum(kept.values()) or 1.0)
        return {bone: scale * weight for bone, weight in kept.items() if scale * weight > _SAME_WEIGHT} | own


@dataclass
class Record:
    """Of one mesh, under the names that its bones have now."""

    layers: list[Layer] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)  # the vertex groups that were made for them
    topology: str = ""  # of the mesh that their vertices are numbered in

    def written(self) -> Rows:
        return {vertex: row for layer in self.layers for vertex, row in layer.after.items()}

    def put_in(self, kind: str, bones: set[str], wanted: Rows, now: Rows, beneath: Collection[str]) -> Rows:
        """On top, or `beneath` the layers of some kinds. Returns the weights that its vertices then have."""
        place = next((at for at, layer in enumerate(self.layers) if layer.kind in beneath), len(self.layers))
        before = dict(now)
        for layer in reversed(self.layers[place:]):
            before |= {vertex: layer.before[vertex] for vertex in now.keys() & layer.before.keys()}
        self.layers.insert(place, Layer(kind, bones, before, wanted))
        return self._lay_again(place + 1, wanted)

    def take_out(self, kind: str) -> Rows:
        """Returns the weights that the vertices of that kind's layer then have."""
        place = next((at for at, layer in enumerate(self.layers) if layer.kind == kind), None)
        return {} if place is None else self._lay_again(place, self.layers.pop(place).before)

    def _lay_again(self, lowest: int, below: Rows) -> Rows:
        rows = dict(below)
        for layer in self.layers[lowest:]:
            for vertex in rows.keys() & layer.after.keys():
                layer.before[vertex], rows[vertex] = rows[vertex], layer.lay_on(vertex, rows[vertex])
                layer.after[vertex] = rows[vertex]
                if are_same(layer.before[vertex], rows[vertex]):
                    del layer.before[vertex], layer.after[vertex]
        self.layers = [layer for layer in self.layers if layer.after]
        return rows


def kind_of(bone: Bone) -> str:
    """Empty for one of the user's."""
    return str(bone.get(KIND, {}).get("kind", ""))


def added_bones(rig: Object, kind: str) -> list[str]:
    """In the order in which they were added."""
    bones = (bone for bone in rig.data.bones if kind_of(bone) == kind)
    return [bone.name for bone in sorted(bones, key=lambda bone: bone[KIND]["number"])]


def added_kinds(rig: Object) -> set[str]:
    """It is quick enough for a panel."""
    kinds = {kind for obj in all_meshes(rig) for kind in mesh_kinds(obj)} | set(map(kind_of, rig.data.bones))
    return kinds - {"", SUPPORT}


def mesh_kinds(obj: Object) -> set[str]:
    return set(obj.data.get(_RECORD, {}).get("kinds", "").split())


def leaving_bones(rig: Object, kinds: Collection[str]) -> set[str]:
    """Those that go when these kinds are removed."""
    leaving = {*kinds, SUPPORT} if kinds and added_kinds(rig) <= set(kinds) else kinds
    return {bone.name for bone in rig.data.bones if kind_of(bone) in leaving}


def bones_checksum(rig: Object) -> int:
    """Of where the user's own bones rest. Adding and removing others leaves it as it is."""
    checksum = zlib.crc32(bone_matrices(rig)[[not kind_of(bone) for bone in rig.data.bones]].tobytes())
    now, _, then = rig.data.get(STAMP, "").partition(" ")
    return int(then) if now == str(checksum) else checksum


def topology(obj: Object) -> str:
    corners = np.empty(len(obj.data.loops), np.int32)
    obj.data.loops.foreach_get("vertex_index", corners)
    return f"{len(obj.data.vertices)} {zlib.crc32(corners.tobytes())}"


def are_same(first: Row, second: Row, within: float = _SAME_WEIGHT) -> bool:
    return all(abs(first.get(bone, 0.0) - second.get(bone, 0.0)) <= within for bone in first | second)


def read_rows(obj: Object, vertices: Iterable[int], bones: Collection[str]) -> Rows:
    names, points = {group.index: group.name for group in obj.vertex_groups if group.name in bones}, obj.data.vertices
    return {
        at: {names[each.group]: each.weight for each in points[at].groups if each.group in names} for at in vertices
    }


def write_rows(obj: Object, old: Rows, new: Rows) -> set[str]:
    """Returns the vertex groups that it had to make."""
    groups, active = dict(obj.vertex_groups.items()), obj.vertex_groups.active_index
    missing = dict.fromkeys(bone for row in new.values() for bone in row if bone not in groups)
    groups |= {name: obj.vertex_groups.new(name=name) for name in missing}
    dropped = defaultdict(list)
    for vertex, row in new.items():
        for bone in old[vertex].keys() - row.keys():
            dropped[bone].append(vertex)
        for bone, weight in row.items():
            groups[bone].add([vertex], weight, "REPLACE")
    for bone, vertices in dropped.items():
        groups[bone].remove(vertices)
    if active >= 0:
        obj.vertex_groups.active_index = active
    obj.data.update_tag()
    return set(missing)


def weighing_bones(rig: Object, record: Record) -> set[str]:
    """Those whose vertex groups make up a row."""
    recorded = {bone for layer in record.layers for rows in (layer.before, layer.after) for bone in _named(rows)}
    return recorded | {bone.name for bone in rig.data.bones if bone.use_deform}


def peel(obj: Object, rig: Object, kinds: Collection[str]) -> Record:
    """Give back their weights to the vertices that are still as Supple left them. Returns what is left to record."""
    record = load_record(obj, rig)
    written, bones, rows = record.written(), weighing_bones(rig, record), Rows()
    for kind in kinds:
        rows |= record.take_out(kind)
    if record.topology == topology(obj):
        now = read_rows(obj, rows, bones)
        record.groups |= write_rows(obj, now, {at: row for at, row in rows.items() if are_same(now[at], written[at])})
    return record


@contextmanager
def scratch_mesh(obj: Object) -> Iterator[Object]:
    copy = obj.copy()
    copy.data = obj.data.copy()
    try:
        yield copy
    finally:
        bpy.data.batch_remove({copy, copy.data, copy.data.shape_keys} - {None})


def load_record(obj: Object, rig: Object) -> Record:
    if not (stored := obj.data.get(_RECORD)):
        return Record(topology=topology(obj))
    if stored["version"] > FORMAT_VERSION:
        raise SuppleError(f"The weights of {obj.name!r} were changed by a newer Supple: update the add-on")
    data = json.loads(zlib.decompress(base64.b64decode(stored["data"])))
    names = {then: _present_name(obj, rig, then, *clues) for then, clues in data["bones"].items()}

    def renamed(rows: dict[str, Row]) -> Rows:
        return {int(at): {names[bone]: weight for bone, weight in row.items()} for at, row in rows.items()}

    layers = [
        Layer(kind, {names[bone] for bone in bones}, renamed(before), renamed(after))
        for kind, bones, before, after in data["layers"]
    ]
    return Record(layers, {names[group] for group in data["groups"]}, data["topology"])


def save_record(obj: Object, rig: Object, record: Record) -> None:
    if not record.layers:
        obj.data.pop(_RECORD, None)
        return
    names = record.groups.union(*(each.bones | _named(each.before) | _named(each.after) for each in record.layers))
    data = {
        "bones": {name: [_place(rig.data.bones.get(name)), obj.vertex_groups.find(name)] for name in sorted(names)},
        "layers": [[layer.kind, sorted(layer.bones), layer.before, layer.after] for layer in record.layers],
        "groups": sorted(record.groups),
        "topology": record.topology,
    }
    packed = base64.b64encode(zlib.compress(json.dumps(data).encode(), 1)).decode()
    kinds = " ".join(layer.kind for layer in record.layers)
    obj.data[_RECORD] = {"version": FORMAT_VERSION, "kinds": kinds, "data": packed}


def _named(rows: Rows) -> set[str]:
    return set[str]().union(*rows.values())


def _place(bone: Bone | None) -> list[float]:
    return [*bone.head_local[:], *bone.tail_local[:]] if bone else []


def _present_name(obj: Object, rig: Object, name: str, place: list[float], position: int) -> str:
    """Of a bone that may have been renamed: the one in its place, or of its name, or whose group is where its was."""
    bones, groups = rig.data.bones, obj.vertex_groups
    at_position = groups[position].name if 0 <= position < len(groups) else ""
    likely = [bones[each] for each in (name, at_position) if each in bones]
    for bone in (*likely, *bones) if place else ():
        if np.allclose(_place(bone), place, rtol=0, atol=1e-3 * bone.length) and (name not in groups or name in bones):
            return str(bone.name)
    return at_position if name not in groups and name not in bones and at_position in bones and place else name
