"""The skin as a stiff membrane on an elastic foundation: probes that feel contact, and how it answers a push.

Its unknowns are rest-space offsets at the soft probes, or *nodes*. All layers of skin and cloth follow the same nodes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from ..core.arrays import Bools, Floats, Ints, smoothstep, unit
from ..core.linalg.sparse import group_sums, table_to_matrix
from ..core.progress import Job, Progress, span
from ..geometry.self_contact import ContactProbes
from ..geometry.surface import find_shells, sample_surface
from ..rig.character import Character
from .give import Tissue, find_tissue
from .tuning import DENT_WIDTH, PROBE_SPACING, SWELL_SHARE, SWELL_WIDTH

_MOST_PROBES = 4500  # the compliance is a dense table over the soft ones
_NODE_SPACING = 1.3  # of the probes
_NEIGHBOURS = 8  # nodes that a vertex follows
_APART_BY_BONES = 0.25  # of the way between two bones: their flesh counts as this far apart, though it touch
_APART_BY_NORMALS = 0.7  # spacings, so that both sides of a finger get probes
_FIRM = 0.02, 0.15  # softness, from not moving at all to following the nodes fully
_LEAST_COMPLIANCE = 0.1  # of the radius: even a calf flattens when it is folded onto a thigh
_STAGE = "Preparing the skin"


@dataclass(frozen=True, eq=False)
class Skin:
    """P probes on the outermost layer, in rest space."""

    probes: ContactProbes
    sampling: sparse.csr_array  # (P, V)
    vertices: Ints  # (P,) the nearest
    areas: Floats  # (P,)
    give: Floats  # (P,)
    radii: Floats  # (P,); 0 where it is firm

    @property
    def compliances(self) -> Floats:
        """(P,) by which two sides share an overlap."""
        return self.give + _LEAST_COMPLIANCE * self.radii


@dataclass(frozen=True, eq=False)
class Membrane:
    skin: Skin
    nodes: Ints  # (N,) probes
    to_vertices: sparse.csr_array  # (V, N), with the same number of entries in each row
    to_probes: sparse.csr_array  # (P, N)
    compliance: Floats  # (N, N) offset per force: the membrane's Green's function
    swelling: Floats  # (N, N) offset along each node's normal, per depth by which another is dented

    def bulge(self, dent: Floats) -> Floats:
        """(N, 3) offsets that give back the volume which (N, 3) others take."""
        normals = self.skin.probes.normals[self.nodes]
        bulge: Floats = normals * (self.swelling @ -(dent * normals).sum(1, dtype=np.float32))[:, None]
        return bulge


def prepare_skin(
    character: Character, softness: Floats | None = None, excluded: Bools | None = None, kept_as: str = "skin"
) -> Job[Skin]:
    def prepare() -> Job[Skin]:
        tissue = yield from span(find_tissue(character, softness), 0.0, 0.7)
        yield Progress(0.7, _STAGE)
        return _place_probes(
            character, tissue, np.zeros(len(character.vertices), bool) if excluded is None else excluded
        )

    return character.derived(kept_as, prepare, softness, excluded)


def prepare_membrane(character: Character, softness: Floats | None, excluded: Bools | None) -> Job[Membrane]:
    def prepare() -> Job[Membrane]:
        skin = yield from span(prepare_skin(character, softness, excluded), 0.0, 0.6)
        return (yield from span(_stretch(character, (yield from find_tissue(character, softness)), skin), 0.6, 1.0))

    return character.derived("membrane", prepare, softness, excluded)


def _place_probes(character: Character, tissue: Tissue, hidden: Bools) -> Skin:
    kept = character.area_vectors.any(1) & ~hidden[character.triangles].any(1)
    kept |= not kept.any()
    areas = character.area_vectors[kept]
    spacing = max(PROBE_SPACING * character.size, np.sqrt(np.linalg.norm(areas, axis=1).sum() / _MOST_PROBES))
    samples = sample_surface(character.vertices, character.triangles[kept], areas, 0.6 * spacing)
    points = samples.interpolation @ character.vertices
    places = np.hstack([points, _APART_BY_NORMALS * spacing * unit(samples.area_vectors)])
    chosen = _poisson_disk(places, 0.85 * spacing)
    cells = group_sums(KDTree(places[chosen]).query(places)[1], len(chosen))
    points, vertices, vectors = points[chosen], samples.nearest_vertices[chosen], cells @ samples.area_vectors

    # A shell may be inside out.
    shells = find_shells(character.vertices, character.triangles)[vertices]
    votes = np.bincount(shells, (vectors * tissue.solid.normals(points)).sum(1))
    normals = unit(vectors) * np.where(votes[shells] < 0, -1, 1)[:, None]
    # Hair and loose cloth have nothing behind them to press with.
    thickness = tissue.solid.thickness(points, normals)
    used = ((thickness > 0) | character.is_prop[vertices]) & ~hidden[vertices]
    sampling = samples.interpolation[chosen[used]]
    return Skin(
        ContactProbes(points[used], normals[used], thickness[used] + tissue.solid.spacing, spacing),
        sampling,
        vertices[used],
        np.linalg.norm(vectors[used], axis=1),
        sampling @ tissue.give,
        sampling @ (tissue.radii * smoothstep(*_FIRM, tissue.softness)),
    )


def _poisson_disk(places: Floats, radius: float) -> Ints:
    """Indices of some of (n, d) places, no two of which are within the radius."""
    candidates = np.unique(places // (0.5 * radius), axis=0, return_index=True)[1]
    tree, is_free, chosen = KDTree(places[candidates]), np.ones(len(candidates), bool), []
    for index in range(len(candidates)):
        if is_free[index]:
            chosen.append(index)
            is_free[tree.query_ball_point(tree.data[index], radius)] = False
    return candidates[chosen]


def _stretch(character: Character, tissue: Tissue, skin: Skin) -> Job[Membrane]:
    nodes, spacing = np.flatnonzero(skin.radii > 0), _NODE_SPACING * skin.probes.spacing
    places = np.hstack([character.vertices, _APART_BY_BONES * (character.weights @ character.skeleton.heads)])
    nodes = nodes[_poisson_disk(skin.sampling[nodes] @ places, 0.8 * spacing)]
    if len(nodes) < _NEIGHBOURS:
        nothing = [sparse.csr_array((count, 0)) for count in skin.sampling.shape[::-1]]
        return Membrane(skin, nodes[:0], nothing[0], nothing[1], np.zeros((0, 0)), np.zeros((0, 0)))
    tree = KDTree(skin.sampling[nodes] @ places)
    distances, nearest = tree.query(places, _NEIGHBOURS)
    weights = np.exp((distances[:, :1] ** 2 - distances**2) / (0.8 * spacing) ** 2)
    fade = smoothstep(*_FIRM, tissue.softness) * (1 - smoothstep(3 * spacing, 6 * spacing, distances[:, 0]))
    to_vertices = table_to_matrix(nearest, weights * (fade / weights.sum(1))[:, None], len(nodes))

    first, second = tree.query_pairs(2.2 * spacing, output_type="ndarray").T
    squares, normals = np.square(tree.data[first] - tree.data[second]).sum(1), skin.probes.normals[nodes]
    links = np.exp(-squares / (1.2 * spacing) ** 2) * smoothstep(-0.5, 0.3, (normals[first] * normals[second]).sum(1))
    links *= 2 * len(nodes) / ((links * squares).sum() + 1e-30)  # so that it is the surface's Laplacian
    graph = sparse.coo_array((links, (first, second)), shape=(len(nodes),) * 2)
    laplacian = csgraph.laplacian(sparse.csr_array(graph + graph.T))
    yield Progress(0.3, _STAGE)
    narrow = _green(laplacian, DENT_WIDTH * character.size)
    yield Progress(0.6, _STAGE)
    broad = _green(laplacian, SWELL_WIDTH * character.size)

    compliances = (skin.compliances[nodes] / character.size).astype(np.float32)
    compliance = ((1 - SWELL_SHARE) * narrow + SWELL_SHARE * broad) * np.sqrt(np.outer(compliances, compliances))
    swelling = broad * compliances[:, None]
    to_probes = sparse.csr_array(skin.sampling @ to_vertices)
    areas = (skin.areas @ to_probes).astype(np.float32)
    swelling *= areas / (areas @ swelling + 1e-30)
    return Membrane(skin, nodes, to_vertices, to_probes, compliance, swelling)


def _green(laplacian: sparse.csr_array, width: float) -> Floats:
    """(N, N) the inverse of (1 + width² L)², scaled to 1 on its diagonal."""
    operator = sparse.eye_array(laplacian.shape[0]) + width**2 * laplacian
    green = linalg.inv((operator @ operator).astype(np.float32).toarray(), assume_a="pos", check_finite=False)
    scales = np.diag(green) ** -0.5
    green *= np.outer(scales, scales)
    scaled: Floats = np.ascontiguousarray(np.where(np.abs(green) > 1e-6, green, 0))  # denormal numbers are slow
    return scaled
