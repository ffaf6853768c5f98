"""The skin as a stiff membrane on an elastic foundation.

Its unknowns are rest-space offsets at some of the soft probes, or *nodes*. Every layer of cloth follows them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from ..core.arrays import Bools, Floats, Ints, smoothstep
from ..core.linalg.sparse import normalise_rows, table_to_matrix
from ..core.progress import Job, Progress, span
from ..rig.character import Character
from .give import Tissue, find_tissue
from .probes import Skin, poisson_disk, prepare_skin
from .tuning import DENT_WIDTH, FIRM, SWELL_SHARE, SWELL_WIDTH

_NODE_SPACING = 1.3  # of the probes
_NEIGHBOURS = 8  # nodes that a vertex follows
_APART_BY_BONES = 0.25  # of the way between two bones: their flesh counts as this far apart, though it touch
_CRUSHED = 0.4  # skin that is crushed to less of its area cannot give all the volume back
_STAGE = "Preparing the skin"


@dataclass(frozen=True, eq=False)
class Membrane:
    skin: Skin
    nodes: Ints  # (N,) probes
    to_vertices: sparse.csr_array  # (V, N), with the same number of entries in each row
    to_probes: sparse.csr_array  # (P, N)
    from_probes: sparse.csr_array  # (N, P) means
    compliance: Floats  # (N, N) offset per force: the membrane's Green's function
    swelling: Floats  # (N, N) offset along each node's normal, per volume that another has lost

    def bulge(self, dent: Floats, slopes: Floats) -> Floats:
        """(N, 3) offsets that give back the volume which a dent takes. The volume grows by (N, 3) `slopes`."""
        normals, lost = self.skin.probes.normals[self.nodes], -(dent * slopes).sum(1, dtype=np.float32)
        gains = np.maximum((normals * slopes).sum(1, dtype=np.float32), 0) @ self.swelling
        bulge: Floats = normals * (self.swelling @ (lost / np.maximum(gains, _CRUSHED)))[:, None]
        return bulge


def prepare_membrane(character: Character, softness: Floats | None, excluded: Bools | None) -> Job[Membrane]:
    def prepare() -> Job[Membrane]:
        skin = yield from span(prepare_skin(character, softness, excluded), 0.0, 0.6)
        return (yield from span(_stretch(character, (yield from find_tissue(character, softness)), skin), 0.6, 1.0))

    return character.derived("membrane", prepare, softness, excluded)


def _stretch(character: Character, tissue: Tissue, skin: Skin) -> Job[Membrane]:
    nodes, spacing = np.flatnonzero(skin.radii > 0), _NODE_SPACING * skin.probes.spacing
    places = np.hstack([character.vertices, _APART_BY_BONES * (character.weights @ character.skeleton.heads)])
    nodes = nodes[poisson_disk(skin.sampling[nodes] @ places, 0.8 * spacing)]
    if len(nodes) < _NEIGHBOURS:
        nothing = [sparse.csr_array((count, 0)) for count in skin.sampling.shape[::-1]]
        return Membrane(skin, nodes[:0], nothing[0], nothing[1], nothing[1].T, np.zeros((0, 0)), np.zeros((0, 0)))
    tree = KDTree(skin.sampling[nodes] @ places)
    distances, nearest = tree.query(places, _NEIGHBOURS)
    weights = np.exp((distances[:, :1] ** 2 - distances**2) / (0.8 * spacing) ** 2)
    fade = smoothstep(*FIRM, tissue.softness) * (1 - smoothstep(3 * spacing, 6 * spacing, distances[:, 0]))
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
    swelling /= areas @ swelling + 1e-30
    return Membrane(skin, nodes, to_vertices, to_probes, normalise_rows(to_probes.T), compliance, swelling)


def _green(laplacian: sparse.csr_array, width: float) -> Floats:
    """(N, N) the inverse of (1 + width² L)², scaled to 1 on its diagonal."""
    operator = sparse.eye_array(laplacian.shape[0]) + width**2 * laplacian
    green = linalg.inv((operator @ operator).astype(np.float32).toarray(), assume_a="pos", check_finite=False)
    scales = np.diag(green) ** -0.5
    green *= np.outer(scales, scales)
    scaled: Floats = np.ascontiguousarray(np.where(np.abs(green) > 1e-6, green, 0))  # denormal numbers are slow
    return scaled
