"""The skin as a stiff membrane on an elastic foundation.

Its unknowns are rest-space offsets at some of the soft probes, or *nodes*. Every layer of cloth follows them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ..core.arrays import Bools, Floats, Ints, smoothstep
from ..core.kernels import Kernel, in_parallel
from ..core.linalg.sparse import group_sums, sparse_rows, table_to_matrix
from ..core.progress import Job, Progress, span
from ..geometry.poisson import poisson_disk
from ..rig.character import Character
from .probes import Skin, prepare_skin
from .softness import painted_over
from .tuning import DENT_WIDTH, FIRM, SWELL_PATCH, SWELL_SHARE, SWELL_WIDTH

_NODE_SPACING = 1.3  # of the probes
_NEIGHBOURS = 8  # nodes that a vertex follows
_APART_BY_BONES = 0.25  # of the way between two bones: their flesh counts as this far apart, though it touch
_UNIT = 32_000  # what stands for 1 in 16 bits
_BLOCK = 8  # nodes that the kernel works on at once
_FAINT_DENT, _FAINT_SWELLING = 0.0005, 0.002  # of their peaks, where they are cut off: a few hundredths of a millimetre
_STAGE = "Preparing the skin"
_invert_square = Kernel(__file__, "invert_square")


@dataclass(frozen=True, eq=False)
class Membrane:
    """N nodes in M patches. Dense rows are padded with zeros, for membrane.hpp."""

    skin: Skin
    nodes: Ints  # (N,) probes, with neighbours near each other
    followed: Ints  # (V, k) the nodes that each of the character's vertices follows
    shares: Floats  # (V, k)
    to_proxy: sparse.csr_array  # (v, N) the same, of the proxy's
    to_probes: sparse.csr_array  # (P, N)
    green: Ints  # (N, N) its Green's function, in 16 bits: reading that is most of a solve's time
    scales: Floats  # (N,) an entry times those of its two nodes is an offset per force
    patches: Ints  # (N,)
    swelling: sparse.csr_array  # (M, N) offset along each node's normal, per volume that a patch has lost

    @cached_property
    def reaches(self) -> Ints:
        """(N, words): for each row of `green`, a bit for each block that is not zero."""
        is_reached = self.green.view(np.uint64) != 0  # by half a block
        bits = np.packbits(is_reached[:, ::2] | is_reached[:, 1::2], 1, bitorder="little")
        return _padded(bits, 8).view(np.uint64)

    @cached_property
    def swelling_blocks(self) -> tuple[Ints, Ints, Floats]:
        """Each patch's first block, and each block's number and (8,) values."""
        blocks = self.swelling.tobsr((1, _BLOCK))
        return blocks.indptr.astype(np.int32), blocks.indices.astype(np.int32), blocks.data[:, 0].astype(np.float32)


def prepare_membrane(character: Character, softness: Floats | None, excluded: Bools | None) -> Job[Membrane]:
    def prepare() -> Job[Membrane]:
        skin = yield from span(prepare_skin(character, softness, excluded), 0.0, 0.6)
        return (yield from span(_stretch(character, skin, softness), 0.6, 1.0))

    return character.derived("membrane", prepare, softness, excluded, on_disk=True)


def _stretch(character: Character, skin: Skin, painted: Floats | None) -> Job[Membrane]:
    proxy, nodes, spacing = skin.tissue.proxy, np.flatnonzero(skin.radii > 0), _NODE_SPACING * skin.probes.spacing
    places = np.hstack([character.vertices, _APART_BY_BONES * (character.weights @ character.skeleton.heads)])
    of_probes = skin.sampling @ places[proxy.vertices]
    nodes = nodes[poisson_disk(of_probes[nodes], 0.8 * spacing)]
    if len(nodes) < _NEIGHBOURS:
        table, none = np.zeros((len(places), 0), np.int16), np.zeros((0, 0))
        maps = [sparse.csr_array((count, 0)) for count in skin.sampling.shape[::-1]]
        shares, nodes = table.astype(np.float32), nodes[:0]
        return Membrane(skin, nodes, table, shares, maps[0], maps[1], none, none, nodes, sparse.csr_array(none))
    nodes = nodes[KDTree(of_probes[nodes], leafsize=_BLOCK).indices]
    tree = KDTree(of_probes[nodes])
    followed, shares = _follow(tree, places, painted_over(proxy.interpolation @ skin.tissue.softness, painted), spacing)
    to_proxy = table_to_matrix(followed[proxy.vertices], shares[proxy.vertices], len(nodes))
    to_proxy.eliminate_zeros()
    to_probes = sparse.csr_array(skin.sampling @ to_proxy)

    laplacian = _laplacian(tree, skin.probes.normals[nodes], spacing)
    yield Progress(0.3, _STAGE)
    narrow = _green(laplacian, DENT_WIDTH * character.size)
    broad = _green(laplacian, SWELL_WIDTH * character.size)
    compliances = (skin.compliances[nodes] / character.size).astype(np.float32)
    green = _UNIT * (1 - SWELL_SHARE) * narrow + _UNIT * SWELL_SHARE * broad
    green = _padded(np.rint(green, out=green).astype(np.int16))
    green *= np.abs(green) > _FAINT_DENT * _UNIT
    scales = np.sqrt(compliances / _UNIT)
    patches, areas = _patches(broad), skin.areas @ to_probes
    swelling = (group_sums(patches, patches.max() + 1).astype(np.float32) @ broad) * compliances
    swelling *= swelling > _FAINT_SWELLING * swelling.max(1, keepdims=True)
    swelling /= (swelling @ areas)[:, None] + 1e-30
    swelling = sparse.csr_array(_padded(swelling))
    return Membrane(skin, nodes, followed, shares, to_proxy, to_probes, green, scales, patches, swelling)


def _follow(nodes: KDTree, places: Floats, softness: Floats, spacing: float) -> tuple[Ints, Floats]:
    """(V, k) each: the nearest nodes, and their shares."""
    followed, shares = np.zeros((len(places), _NEIGHBOURS), np.int16), np.zeros((len(places), _NEIGHBOURS), np.float32)
    soft = np.flatnonzero(softness > FIRM[0])
    distances, followed[soft] = nodes.query(places[soft], _NEIGHBOURS)
    weights = np.exp((distances[:, :1] ** 2 - distances**2) / (0.8 * spacing) ** 2)
    fade = smoothstep(*FIRM, softness[soft]) * (1 - smoothstep(3 * spacing, 6 * spacing, distances[:, 0]))
    shares[soft] = weights * (fade / weights.sum(1))[:, None]
    return followed, shares


def _laplacian(nodes: KDTree, normals: Floats, spacing: float) -> sparse.csr_array:
    first, second = nodes.query_pairs(2.2 * spacing, output_type="ndarray").T
    squares = np.square(nodes.data[first] - nodes.data[second]).sum(1)
    links = np.exp(-squares / (1.2 * spacing) ** 2) * smoothstep(-0.5, 0.3, (normals[first] * normals[second]).sum(1))
    links *= 2 * len(normals) / ((links * squares).sum() + 1e-30)  # so that it is the surface's
    graph = sparse.coo_array((links, (first, second)), shape=(len(normals),) * 2)
    return sparse.csr_array(csgraph.laplacian(sparse.csr_array(graph + graph.T)))


def _patches(broad: Floats) -> Ints:
    """(N,) a bulge is so broad that it needs to know only roughly where the volume was lost."""
    is_free, centres = np.ones(len(broad), bool), []
    for node in range(len(broad)):
        if is_free[node]:
            centres.append(node)
            is_free &= broad[node] < SWELL_PATCH
    patches: Ints = broad[centres].argmax(0).astype(np.int32)
    return patches


def _padded(rows: Floats, width: int = _BLOCK) -> Floats:
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % width)))


def _green(laplacian: sparse.csr_array, width: float) -> Floats:
    """(N, N) the inverse of (1 + width² L)², scaled to 1 on its diagonal."""
    operator = sparse.csc_array(sparse.eye_array(count := laplacian.shape[0]) + width**2 * laplacian)
    factors = splu(operator, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    lower = sparse.csr_array(sparse.tril(factors.L, -1))
    invert = _invert_square.given(
        sparse_rows(lower), sparse_rows(sparse.csr_array(lower.T)), factors.U.diagonal(), factors.perm_c
    )
    green = np.empty((count, count), np.float32)
    in_parallel(lambda rows: invert(rows.start, green[rows]), count)
    scales = np.diag(green) ** -0.5
    green *= scales
    green *= scales[:, None]
    return green
