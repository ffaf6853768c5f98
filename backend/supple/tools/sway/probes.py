"""The points of swaying skin that collide. They cover the cloth between chains too, so no knee slips through."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...core.arrays import Bools, Floats, Ints, Table, dot, places_within, unit
from ...core.linalg.sparse import table_to_matrix
from ...geometry.shells import find_shells
from ...geometry.surface import even_samples, far_apart
from ...rig.character import Character
from .colliders import Colliders
from .strands import Strands
from .tuning import BURIED, MOST_PROBES, PROBE_SPACING, SHORTEST_LEVER

_LEAST_SHARE = 0.55  # of a vertex that chains must move for it to count
_ON_RIMS, _ON_STRANDS = 0.4, 0.6  # of the spacing: a limb meets a hem edge on, and a strand is thin
_GOES_ROUND = 0.35  # the mean of a skirt's normals is shorter than this, and a cape's is longer
_POOL = 2500  # points from which the probes are chosen


@dataclass(frozen=True, eq=False)
class Probes(Table):
    points: Floats  # (P, 3), rest space
    weights: Floats  # (P, B)
    firmness: Floats  # (P,) up to 1; less where its lever is short, or it would throw the whole chain
    margins: Floats  # (P,) metres
    floor_margins: Floats  # (P,)
    segments: Ints  # (P,) the one that moves each most
    normals: Floats  # (P, 3) the way that cloth faces in rest space; zero for all else
    outwards: Floats  # (P, 2) the same in that segment's two cross axes
    is_outside: Bools  # (P, S) the spheres that belong in front of it, as hands do on a skirt

    @staticmethod
    def none(strands: Strands, colliders: Colliders) -> "Probes":
        points, weights, outwards = (np.zeros((0, width)) for width in (3, len(strands.skeleton.names), 2))
        empty, is_outside = np.zeros(0, int), np.zeros((0, len(colliders.radii)), bool)
        return Probes(points, weights, empty, empty, empty, empty, points, outwards, is_outside)


def place_probes(character: Character, strands: Strands, colliders: Colliders) -> Probes:
    points, weights, is_rim = _pool(character, strands, colliders.metre)
    lengths = np.linalg.norm(strands.axes[0], axis=1) / colliders.metre
    levers = np.linalg.norm(strands.levers(points, weights), axis=1) @ lengths
    margins, floor_margins = colliders.margins(points)
    is_swaying = weights @ (strands.carriers >= 0) > _LEAST_SHARE
    if not len(usable := np.flatnonzero(is_swaying & (levers > SHORTEST_LEVER) & (margins > -BURIED))):
        return Probes.none(strands, colliders)
    segments = (weights @ (strands.carriers[:, None] == np.arange(len(lengths)))).argmax(1)
    spacings = (
        PROBE_SPACING
        * colliders.metre
        * np.where(is_rim, _ON_RIMS, np.where(strands.is_cloth[segments], 1, _ON_STRANDS))
    )
    chosen = usable[far_apart(points[usable], MOST_PROBES, spacings[usable])]
    firmness = (levers[chosen] / (3 * SHORTEST_LEVER)).clip(max=1.0) ** 2
    points, weights, segments = points[chosen], weights[chosen], segments[chosen]
    sides = _sides(strands, points, segments, colliders)
    return Probes(points, weights, firmness, margins[chosen], floor_margins[chosen], segments, *sides)


def _sides(strands: Strands, points: Floats, segments: Ints, colliders: Colliders) -> tuple[Floats, Floats, Bools]:
    """Cloth faces away from the joint that it hangs from. Where it goes round, each bone keeps its side."""
    axes, anchors, centres = unit(strands.axes)[1:, segments], strands.anchors[segments], colliders.spheres.centres
    shares = dot(axes, points - strands.skeleton.heads[anchors]) * strands.is_cloth[segments]
    shares /= np.linalg.norm(shares, axis=0).clip(SHORTEST_LEVER * colliders.metre)
    normals, is_outside = (shares[..., None] * axes).sum(0), np.zeros((len(points), len(centres)), bool)
    for anchor in np.unique(anchors[strands.is_cloth[segments]]):
        own = np.flatnonzero((anchors == anchor) & strands.is_cloth[segments])
        if np.linalg.norm(normals[own].mean(0)) < _GOES_ROUND:
            nearest, weights = own[KDTree(points[own]).query(centres)[1]], colliders.spheres.weights
            votes = np.sign(dot(centres - points[nearest], normals[nearest])) * colliders.radii**3 @ weights
            is_outside[own] = weights @ (np.sign(votes) * ~strands.skeleton.lineage[anchor]) > 0.5
    lengths = np.linalg.norm(strands.axes[0, segments], axis=1, keepdims=True)
    return normals, shares.T / lengths * colliders.metre, is_outside


def _pool(character: Character, strands: Strands, metre: float) -> tuple[Floats, Floats, Bools]:
    """Points of the skin, their weights, and whether each is on a rim or a tip. Chains without skin give joints."""
    shares = character.weights @ (strands.carriers >= 0).astype(float)
    faces = (shares > _LEAST_SHARE)[character.triangles].any(1) & character.area_vectors.any(1)
    if not faces.any():
        return *strands.along(1.0), np.ones(len(strands.bones), bool)
    skin, fine = replace(character, triangles=character.triangles[faces]), PROBE_SPACING * metre / 3
    used = np.unique(skin.triangles)
    ends = np.delete(strands.tails, strands.parents[strands.parents >= 0], 0)
    tips, at_vertices = used[KDTree(skin.vertices[used]).query(ends)[1]], sparse.eye_array(len(shares), format="csr")
    rims = sparse.vstack([_rim_samples(skin, fine), at_vertices[tips]], format="csr")
    inner = sparse.vstack([even_samples(skin, fine).interpolation, at_vertices[used]], format="csr")
    random = np.random.default_rng(0)
    rims, inner = (each[random.permutation(each.shape[0])[:_POOL]] for each in (rims, inner))
    samples = sparse.vstack([rims, inner], format="csr")
    return samples @ skin.vertices, (samples @ skin.weights).toarray(), np.arange(samples.shape[0]) < rims.shape[0]


def _rim_samples(skin: Character, spacing: float) -> sparse.csr_array:
    """(S, V) weights of points along its open edges."""
    shells = find_shells(skin.vertices, skin.triangles)
    faces, corners = np.nonzero(shells.neighbours < 0)
    ends = shells.vertices[shells.triangles[faces[:, None], (corners[:, None] + [1, 2]) % 3]]
    counts = (np.linalg.norm(np.subtract(*skin.vertices[ends.T]), axis=1) / spacing).astype(int) + 2
    along = places_within(counts) / (counts - 1).repeat(counts)
    return table_to_matrix(ends.repeat(counts, 0), np.column_stack([1 - along, along]), len(skin.vertices))
