"""How far each place on a body gives: soft, thick flesh does, and heads, hands, shins, armour and props do not."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, unit
from ..core.linalg.sparse import group_sums, row_argmax
from ..core.progress import Job, Progress, span
from ..geometry.distance import DistanceField
from ..geometry.shape import Shape
from ..geometry.shells import Shells, find_shells
from ..geometry.voxels import voxelise
from ..rig.character import Character
from .softness import find_softness, painted_over
from .tuning import FIRM, GIVE_PER_RADIUS, LEAN_RADIUS, MOST_GIVE, TRIMMING

_STAGE = "Finding the soft flesh"


@dataclass(frozen=True, eq=False)
class Tissue:
    """What lies under each vertex, in rest space."""

    softness: Floats  # (V,) from 0 to 1
    radii: Floats  # (V,) of the limb or trunk
    give: Floats  # (V,) the depth of the dent that it takes, at a Give of 1
    may_fold: Bools  # (V,) soft skin and clothes, but no trimmings
    solid: DistanceField
    shells: Shells


def find_tissue(character: Character, painted: Floats | None = None) -> Job[Tissue]:
    """`painted` is (V,) softness from 0 to 1, and NaN where it is automatic."""
    return character.derived("tissue", lambda: _find(character, painted), painted)


def _find(character: Character, painted: Floats | None) -> Job[Tissue]:
    character.check_skin()
    automatic = yield from span(find_softness(character), 0.0, 0.5)
    shells = find_shells(character.vertices, character.triangles)
    is_armour = are_rigid(shells, character.weights[shells.vertices])[shells.places] & shells.labels.any()
    softness = painted_over(automatic * ~(is_armour | character.is_prop), painted)
    yield Progress(0.5, _STAGE)
    solid = DistanceField(voxelise(Shape(character.name, character.vertices, character.triangles)))
    yield Progress(0.8, _STAGE)
    cells = (character.vertices - character.vertices.min(0)) // solid.spacing
    _, firsts, members = np.unique(cells @ [1 << 32, 1 << 16, 1], return_index=True, return_inverse=True)
    points = character.vertices[firsts]
    # The voxels do not part two skins that nearly touch, as thighs do. There only the faces know the way in.
    facing = group_sums(character.triangles.ravel(), len(members)) @ character.area_vectors.repeat(3, 0)
    ways = solid.normals(points), unit(facing[firsts])
    radii = np.max([solid.radii(points, normals) for normals in ways], 0)[members]
    give = (GIVE_PER_RADIUS * (radii - LEAN_RADIUS * character.size)).clip(0.0, MOST_GIVE * character.size)
    areas = np.bincount(shells.labels, shells.areas)
    is_broad = (areas > TRIMMING * areas.sum())[shells.labels[shells.places]]
    return Tissue(softness, radii, softness * give, is_broad & (softness > FIRM[0]), solid, shells)


def are_rigid(shells: Shells, weights: sparse.csr_array) -> Bools:
    """(P,) the places on shells that follow one bone alone: a breastplate, an eyeball, the parts of a robot."""
    sums = sparse.csr_array(group_sums(shells.labels, shells.labels.max() + 1) @ weights)
    is_rigid: Bools = sums[np.arange(sums.shape[0]), row_argmax(sums)] > 0.99 * np.bincount(shells.labels)
    return is_rigid[shells.labels]
