"""Objects as soft bodies. Imported props often come in parts, which must not fall apart or fight each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise

import bpy
import numpy as np
import scipy
from bpy.types import Object
from scipy.spatial import KDTree

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.geometry.surface import scatter_points
from supple.tools.softbody.inputs import SoftBody
from supple.tools.softbody.settings import SoftSettings

from ...blender.meshes import added_keys, find_key, read_groups, read_triangles
from ...blender.objects import ObjectRef, lineage
from ...blender.properties import read_settings
from ...blender.shapes import join_shapes, placed_points
from .bakes import has_bake

_TOUCHING = 0.012  # of the larger one's size
_COARSE = 60  # vertices


@dataclass(frozen=True)
class Part:
    obj: ObjectRef
    vertices: slice  # of its body's
    worlds: Floats  # (frames, 4, 4) as it moves without a bake
    bases: Floats  # the same, against its parent


@dataclass(frozen=True)
class SceneBody:
    parts: list[Part]  # parents first
    body: SoftBody
    follows_itself: bool


def read_bodies(objects: list[Object], placements: Floats, notes: list[str]) -> list[SceneBody]:
    """`placements` has those of the objects, and then of what the pins of each would follow."""
    own, followed = placements[:, : len(objects)], placements[:, len(objects) :, 0]
    for index, obj in enumerate(objects):
        if not (np.abs(np.linalg.det(np.concatenate([*own[:, index], followed[:1, index]]))) > 1e-30).all():
            raise SuppleError(f"{obj.name!r}, or what it follows, has a scale of zero: give it a size on every frame")
        notes += _warnings(obj)
    points = [placed_points(obj, matrix) for obj, matrix in zip(objects, own[0, :, 0], strict=True)]
    bodies = []
    for group in _group_parts(objects, points, own[0, :, 0, :3, 3]):
        members, bounds = [objects[index] for index in group], np.cumsum([0, *(len(points[index]) for index in group)])
        leader = max(members, key=lambda obj: (obj == bpy.context.view_layer.objects.active, len(obj.data.vertices)))
        stored, pinned = leader.supple_soft, [index for index in group if objects[index].supple_soft.pin]
        is_painted = any(obj.supple_soft.stiffness_group for obj in members)
        body = SoftBody(
            join_shapes(leader.name, members, [points[index] for index in group]),
            read_settings(SoftSettings, stored),
            pinned=_paint(members, "pin") >= 0.5 if pinned else None,
            pin_motion=followed[:, pinned[0]] @ np.linalg.inv(followed[0, pinned[0]]) if pinned else None,
            stiffening=_paint(members, "stiffness_group") if is_painted else None,
            velocity=stored.velocity[:],
            spin=stored.spin[:],
        )
        if len(members) > 1:
            notes.append(f"{len(members)} parts move as one with {leader.name!r}, for they share a parent or an origin")
        if len(body.shape.points) < _COARSE and stored.preset != "RIGID":
            notes.append(f"{leader.name!r} has too few vertices to show how it bends: subdivide it in Edit Mode")
        parts = [
            Part(ObjectRef.to(objects[index]), slice(*ends), own[:, index, 0], own[:, index, 1])
            for index, ends in zip(group, pairwise(bounds), strict=True)
        ]
        bodies.append(SceneBody(parts, body, bool(pinned and not objects[pinned[0]].supple_soft.pin_target)))
    return bodies


def _group_parts(objects: list[Object], points: list[Floats], origins: Floats) -> list[list[int]]:
    """Children go with their parents. So do meshes that touch, if they have a common parent or a common origin."""
    groups, lineages = scipy.cluster.hierarchy.DisjointSet(range(len(objects))), list(map(lineage, objects))
    sizes = [float(np.ptp(each, axis=0).max()) for each in points]

    @cache
    def skin(index: int) -> KDTree:
        faces = scatter_points(points[index], read_triangles(objects[index].data), _TOUCHING * sizes[index] + 1e-30)  # type: ignore[arg-type]
        return KDTree(
            np.concatenate([points[index][:: len(points[index]) // 20_000 + 1], *(each for each, _ in faces)])
        )

    for a, b in combinations(range(len(objects)), 2):
        reach = _TOUCHING * max(sizes[a], sizes[b])
        is_kin = lineages[a][-1] == lineages[b][-1] or np.abs(origins[a] - origins[b]).max() < 1e-4 * reach
        are_alike = _kind(objects[a]) == _kind(objects[b])
        is_descendant = objects[a] in lineages[b] or objects[b] in lineages[a]
        if is_descendant or (is_kin and are_alike and skin(a).count_neighbors(skin(b), reach)):
            groups.merge(a, b)
    subsets: list[set[int]] = groups.subsets()
    return sorted(sorted(subset, key=lambda index: (len(lineages[index]), index)) for subset in subsets)


def _kind(obj: Object) -> tuple[bool, bool]:
    return bool(obj.data.polygons), obj.supple_soft.preset == "RIGID"


def _paint(objects: list[Object], setting: str) -> Floats:
    """(V,) weights of the vertex group that each one names in a setting."""
    weights = [np.zeros(len(obj.data.vertices)) for obj in objects]
    for obj, own in zip(objects, weights, strict=True):
        if name := getattr(obj.supple_soft, setting):
            own[:] = read_groups(obj)[:, [obj.vertex_groups[name].index]].toarray()[:, 0]
    return np.concatenate(weights)


def _warnings(obj: Object) -> Iterator[str]:
    if obj.show_only_shape_key:
        yield f"Shape Key Lock hides the bending of {obj.name!r}: unpin it"
    if not has_bake(obj) and (key := find_key(obj, "Soft 01")) and key not in added_keys(key.id_data):
        yield f"{obj.name!r} has the shape keys of an exported bake, which this one adds to: delete those"
