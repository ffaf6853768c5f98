"""Following bones and shape keys to their new names.

Blender renames curves only in the actions that are in use: not in the clip beneath a result, nor in a stack's stages,
nor in a clip that Play has switched from.
"""

import json
import re
import zlib
from dataclasses import replace
from typing import Any, TypeAlias

import bpy
import numpy as np
from bpy.types import ID, Action, Object

from ..blender.actions import Assignment, Values, resolves
from ..blender.curves import Curves
from ..blender.meshes import added_keys, read_points
from .ownership import animation_owners, earlier_assignment, held_actions, results_of, slot_in
from .records import is_result

Renames: TypeAlias = dict[str, str]


def find_renames(owner: ID) -> Renames:
    """Since `note_names`."""
    then = json.loads(owner.supple_own.names or "{}")
    if not (gone := [name for name in then if name not in _parts(owner)]):
        return {}
    now, renames = _signatures(owner), {}
    new = [name for name in now if name not in then]
    in_place = dict(zip(then, now, strict=True)) if len(then) == len(now) else {}
    for name in gone:
        alike = [each for each in new if now[each] == then[name]]
        if match := in_place.get(name) if in_place.get(name) in (alike or new) else next(iter(alike), None):
            renames[name] = match
            new.remove(match)
    return renames


def note_names(owner: ID) -> None:
    owner.supple_own.names = json.dumps(_signatures(owner))


def set_aside(owner: ID, clip: Assignment) -> None:
    """Keep a clip that no longer plays in step with the owner's names."""
    entries = owner.supple_own.set_aside
    if clip.action and not is_result(clip.action) and all(entry.action != clip.action for entry in entries):
        entries.add().store(clip)
    note_names(owner)


def renamed_path(path: str, renames: Renames) -> str:
    match = renames and re.match(r'(pose\.bones|key_blocks)\["((?:[^"\\]|\\.)*)"\]', path)
    if not (match and (name := renames.get(bpy.utils.unescape_identifier(match[2])))):
        return path
    return f'{match[1]}["{bpy.utils.escape_identifier(name)}"]{path[match.end() :]}'


def renamed_curves(curves: Curves, renames: Renames) -> Curves:
    return {
        (renamed_path(path, renames), index): replace(curve, group=renames.get(curve.group, curve.group))
        for (path, index), curve in curves.items()
    }


def renamed_values(text: str, renames: Renames) -> Values:
    return {renamed_path(path, renames): value for path, value in json.loads(text or "{}").items()}


def follow_renames(obj: Object) -> None:
    for owner in animation_owners(obj):
        if renames := find_renames(owner):
            _follow(obj, owner, renames)
            note_names(owner)


def _follow(obj: Object, owner: ID, renames: Renames) -> None:
    own, entries = owner.supple_own, [owner.supple_own.earlier]
    own.properties = json.dumps(renamed_values(own.properties, renames))
    for result in results_of(obj):
        record, slot = result.supple_stack, slot_in(result, owner)
        entries += [entry for entry in record.earlier if slot and entry.owner_slot == slot.handle]
        record.layer_values = json.dumps(renamed_values(record.layer_values, renames))
        for row in record.stages if owner == obj else ():
            rows = json.loads(row.channels or "[]")
            for each in rows:
                each[0], each[2:3] = renamed_path(each[0], renames), [renames.get(name, name) for name in each[2:3]]
            row.channels = json.dumps(rows)
    copies: dict[Action, Action] = {}
    for entry in (*entries, *own.set_aside):
        clip = entry.load()
        paths = [curve.data_path for curve in clip.curves if renamed_path(curve.data_path, renames) != curve.data_path]
        if paths and (clip.action.library or _is_needed_as_it_is(clip.action, owner, paths[0])):
            if entry not in entries:  # nothing plays it here, so it stays the other's
                continue
            entry.action = copies[clip.action] = copies.get(clip.action) or clip.action.copy()
        for curve in entry.load().curves if paths else ():
            curve.data_path = renamed_path(curve.data_path, renames)
            if curve.group and curve.group.name in renames:
                curve.group.name = renames[curve.group.name]


def _is_needed_as_it_is(clip: Action, owner: ID, path: str) -> bool:
    """Whether another owner, which still goes by the old name, plays it or will again."""
    for other in (*bpy.data.objects, *bpy.data.shape_keys):
        if other != owner and resolves(other, path):
            held, own = held_actions(other), other.supple_own
            waiting = (own.earlier, *own.set_aside, *(earlier_assignment(each, other) for each in held))
            if clip in (*held, *(each.action for each in waiting)):
                return True
    return False


def _parts(owner: ID) -> Any:
    return getattr(owner, "key_blocks", None) or getattr(getattr(owner, "data", None), "bones", ())


def _signatures(owner: ID) -> dict[str, int]:
    """By name: where a bone rests, or where a shape key puts the vertices."""
    if isinstance(owner, Object):
        return {
            bone.name: zlib.crc32(np.round([bone.head_local, bone.tail_local], 4).tobytes()) for bone in _parts(owner)
        }
    ours = set(added_keys(owner))  # they are many, and no clip of the user's plays them
    return {key.name: key not in ours and zlib.crc32(read_points(key.points).tobytes()) for key in _parts(owner)}
