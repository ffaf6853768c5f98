"""The probes by which a character feels contact: evenly spread over its outermost layer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.arrays import Bools, Floats, Ints, ranks, smoothstep, unit
from ..core.linalg.sparse import group_sums, normalise_rows, table_to_matrix
from ..core.progress import Job, Progress, span
from ..geometry.poisson import poisson_disk
from ..geometry.self_contact import ContactProbes
from ..geometry.surface import SurfaceSamples, sample_surface
from ..rig.character import Character
from .give import Tissue, find_tissue
from .layers import find_layers
from .tuning import FIRM, PROBE_SPACING

_MOST_PROBES = 4500
_TANGENT_SAMPLES = 8  # triangles that give a probe its normal
_APART_BY_NORMALS = 0.7  # spacings, so that both sides of a finger get probes
_LEAST_COMPLIANCE = 0.1  # of the radius: even a calf flattens when it is folded onto a thigh


@dataclass(frozen=True, eq=False)
class Skin:
    """P probes on the outermost layer, in rest space. Its vertices are the proxy's."""

    tissue: Tissue
    probes: ContactProbes
    sampling: sparse.csr_array  # (P, v)
    tracking: sparse.csr_array  # (3P, v) the same; then two tangents each, which give the normal however it is deformed
    tracked_normals: Floats  # (P, 3) as they give it at rest
    vertices: Ints  # (P,) the nearest
    shells: Ints  # (P,)
    may_fold: Bools  # (P,)
    weights: Floats  # (P, B)
    areas: Floats  # (P,)
    give: Floats  # (P,)
    radii: Floats  # (P,); 0 where it is firm

    @property
    def compliances(self) -> Floats:
        """(P,) by which two sides share an overlap."""
        return self.give + _LEAST_COMPLIANCE * self.radii


def prepare_skin(character: Character, softness: Floats | None = None, excluded: Bools | None = None) -> Job[Skin]:
    tissue = yield from span(find_tissue(character, softness), 0.0, 0.6)
    hidden = yield from span(_hidden(character, tissue, excluded), 0.6, 0.8)
    yield Progress(0.8, "Preparing the skin")
    return _place_probes(tissue, hidden[tissue.proxy.vertices], character.is_prop[tissue.proxy.vertices])


def _hidden(character: Character, tissue: Tissue, excluded: Bools | None) -> Job[Bools]:
    """(V,) what is excluded, and what lies under clothes that are not."""
    hidden = np.zeros(len(character.vertices), bool) if excluded is None else excluded.copy()
    if not tissue.shells.labels.any() or not (~hidden)[character.triangles].all(1).any():
        return hidden
    if not (hidden & ~character.is_prop).any():  # props cover nothing anyway, so these are the layers of the tuck
        return hidden | (yield from find_layers(character)).covered
    hidden[~hidden] = (yield from find_layers(character.only(~hidden), kept_as="layers that touch")).covered
    return hidden


def _place_probes(tissue: Tissue, hidden: Bools, is_prop: Bools) -> Skin:
    character = tissue.proxy.character
    kept = character.area_vectors.any(1) & ~hidden[character.triangles].any(1)
    kept |= not kept.any()
    areas = character.area_vectors[kept]
    spacing = max(PROBE_SPACING * tissue.size, np.sqrt(np.linalg.norm(areas, axis=1).sum() / _MOST_PROBES))
    samples = sample_surface(character.vertices, character.triangles[kept], areas, 0.6 * spacing)
    points = samples.interpolation @ character.vertices
    places = np.hstack([points, _APART_BY_NORMALS * spacing * unit(samples.area_vectors)])
    chosen = poisson_disk(places, 0.85 * spacing)
    owners = KDTree(places[chosen]).query(places)[1]
    cells = group_sums(owners, len(chosen))
    points, vertices, vectors = points[chosen], samples.nearest_vertices[chosen], cells @ samples.area_vectors

    # A shell may be inside out.
    shells = tissue.shells.labels[tissue.shells.places[vertices]]
    votes = np.bincount(shells, (vectors * tissue.solid.normals(points)).sum(1))
    normals = unit(vectors) * np.where(votes[shells] < 0, -1, 1)[:, None]
    # Hair and loose cloth have nothing behind them to press with.
    thickness = tissue.solid.thickness(points, normals)
    used = ((thickness > 0) | is_prop[vertices]) & ~hidden[vertices]
    sampling = samples.interpolation[chosen[used]]
    tangents = [each[used] for each in _tangents(character.vertices, samples, owners, normals)]
    return Skin(
        tissue,
        ContactProbes(points[used], normals[used], thickness[used] + tissue.solid.spacing, spacing),
        sampling,
        sparse.vstack([sampling, *tangents], "csr"),
        np.cross(*(each @ character.vertices for each in tangents)),
        vertices[used],
        shells[used],
        tissue.may_fold[vertices[used]],
        (sampling @ character.weights).astype(np.float32).toarray(),
        np.linalg.norm(vectors[used], axis=1),
        sampling @ tissue.give,
        sampling @ (tissue.radii * smoothstep(*FIRM, tissue.softness)),
    )


def _tangents(vertices: Floats, samples: SurfaceSamples, owners: Ints, normals: Floats) -> Iterator[sparse.csr_array]:
    """Derivatives along the skin, averaged over some of the triangles round each probe."""
    areas = np.linalg.norm(samples.area_vectors, axis=1)
    some = np.flatnonzero(ranks(owners, areas * np.random.default_rng(0).random(len(areas))) < _TANGENT_SAMPLES)
    corners = samples.interpolation.indices.reshape(-1, 3)[some]
    edges = vertices[np.roll(corners, 1, 1)] - vertices[np.roll(corners, -1, 1)]
    faces = np.cross(edges[:, 0], edges[:, 1])[:, None]
    gradients = np.cross(faces, edges) / np.square(faces).sum(-1, keepdims=True)
    means = normalise_rows(group_sums(owners[some], len(normals), areas[some]))
    across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]))
    for along in (across, np.cross(normals, across)):
        yield means @ table_to_matrix(corners, (gradients * along[owners[some], None]).sum(-1), len(vertices))
