"""Stages that key an object's own transform, or shape keys that are theirs alone."""

import numpy as np
from bpy.types import Action, Object

from supple.core.arrays import Floats
from supple.rig.clip import ShapeKeys

from ..blender.curves import Curve, Curves
from ..blender.meshes import add_key
from ..write.placements import CHANNELS
from .key_pool import write_key_curve
from .playing import stack_of
from .reading import read_stack
from .registry import TOOLS
from .removing import remove_stages
from .stack import Stage
from .writing import join_keys, tidy


def transform_curves(below: Curves, frames: Floats, tracks: dict[str, Floats], group: str) -> Curves:
    """From (frames or 1, components) for each data path. Keys before the first frame stay."""
    curves = dict(below)
    for path, track in tracks.items():
        for index, values in enumerate(track.T):
            times, others = below.get((path, index), Curve(b"")).keys
            is_early = (times < frames[0] - 0.01) & (path in CHANNELS)
            keys = np.r_[times[is_early], frames[: len(values)]], np.r_[others[is_early], values]
            curves[path, index] = Curve.linear(*keys, group)
    return curves


def write_shape_keys(obj: Object, result: Action, tool: str, frames: Floats, keys: ShapeKeys) -> list[str]:
    """Their offsets are in the mesh's own space. Returns their names."""
    group, names = TOOLS[tool].key_group, []
    for number, (offsets, values) in enumerate(zip(keys.offsets, keys.values.T, strict=True), 1):
        key = add_key(obj, f"{group.split()[0]} {number:02}", offsets)
        join_keys(obj, result, key.id_data)
        write_key_curve(result, key, Curve.linear(frames, values, group))
        names.append(key.name)
    return names


def remove_from_object(obj: Object, planned: Stage) -> list[str]:
    """The stages that this one would replace, and what a deleted result has left. Returns notes."""
    if (result := stack_of(obj)) and read_stack(obj).replaced_by(planned):
        return remove_stages(obj, result, planned.covers)
    tidy(obj)
    return []
