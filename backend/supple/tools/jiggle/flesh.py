"""The full-resolution model of a character's flesh.

Its unknown is a displacement d in the frame that the rig gives each place, so that the posed body is the rest state.
Lengths are in cells, density is 1, and stiffness is in units of ω², which the settings choose:

    M d'' + C d' + ω² (K d + beyond linear) = -M J a(t)        subject to        Jᵀ M D d = 0

J is the rig's Jacobian and a(t) the bones' accelerations. The constraint keeps out whatever the rig could express. The
momentum leak D confines it to the flesh round the bones; with D = 1 it would cancel the load, and nothing would move.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...core.arrays import Floats, Ints, smoothstep
from ...core.linalg.sparse import group_sums, normalise_rows
from ...geometry.volume import Volume
from ...physics.hexahedra import gradient_matrix, stiffness_matrix
from ...physics.material import NeoHookean
from ...rig.character import Character
from ...rig.flesh_tree import flesh_bones
from ...rig.skeleton import Skeleton
from .tuning import CORE_STIFFENING, FIRM, LEAST_CORE, MOST_CARRIERS, TETHER, WAVE_SPEED

MATERIAL = NeoHookean(poisson_ratio=0.45)


@dataclass(frozen=True, eq=False)
class Flesh:
    """n free nodes give U = 3n unknowns, and the b bones that carry them give 12 b accelerations."""

    volume: Volume
    moduli: Floats  # (E,) shear modulus times fill
    free_nodes: Ints  # (n,)
    softness: Floats  # (n,)
    leak: Floats  # (n,) D
    carrier_weights: sparse.csr_array  # (n, a few dozen at most) skin weights, light bones merged into their parents
    masses: Floats  # (U,)
    stiffness: sparse.csr_array  # (U, U)
    bones: Ints  # (b,)
    centres: Floats  # (b, 3) of each bone's flesh, rest space
    radii: Floats  # (b,) of gyration, rest-space units
    loads: sparse.csr_array  # (U, 12 b): M J, for each bone's 3 x 4 acceleration about its centre, row by row
    typical_loads: sparse.csr_array  # (U, L): fewer, and scaled by how strongly each occurs
    constraints: sparse.csr_array  # (U, A): M D J
    to_vertices: sparse.csr_array  # (V, n), to rest-space units

    @property
    def unknowns(self) -> Ints:
        return _unknowns(self.free_nodes)

    def clusters(self, width: int) -> tuple[sparse.csr_array, Floats]:
        """Blocks of `width` cells a side: their (9C, U) mean displacement gradients and (C,) summed moduli."""
        volume = self.volume
        moving = np.isin(volume.elements, self.free_nodes).any(1)
        elements, moduli = volume.elements[moving], self.moduli[moving]
        from_centre = volume.node_positions[elements[:, 0]] - np.array(volume.grid.shape) // 2
        blocks, labels = np.unique((from_centre + width // 2) // width, axis=0, return_inverse=True)
        sums = group_sums(labels.ravel(), len(blocks), moduli)
        gradients = gradient_matrix(elements, len(volume.node_positions), normalise_rows(sums))
        return gradients[:, self.unknowns], sums.sum(axis=1)


def model_flesh(character: Character, tree: Skeleton, volume: Volume, vertex_softness: Floats) -> Flesh | None:
    """None if nothing is soft."""
    spacing, node_count = volume.grid.spacing, len(volume.node_positions)
    node_softness = volume.to_nodes @ (volume.from_vertices @ vertex_softness)
    free = np.flatnonzero(node_softness > FIRM)
    if not len(free):
        return None

    core = _momentum_leak(character, tree, volume)
    firmness = 1 / np.maximum(volume.to_elements @ node_softness, FIRM)
    moduli = (WAVE_SPEED * character.size / spacing) ** 2 * volume.fill * firmness * (1 + CORE_STIFFENING * core)
    node_masses = (volume.to_elements.T @ volume.fill)[free]
    elasticity = stiffness_matrix(volume.elements, moduli, MATERIAL.lame_ratio, node_count)[_unknowns(free)][
        :, _unknowns(free)
    ]
    tether = sparse.diags_array(np.repeat(TETHER * node_masses / node_softness[free], 3))

    points = volume.node_positions[free] + volume.grid.origin / spacing
    shares = sparse.diags_array(node_masses) @ volume.to_nodes[free] @ (volume.from_vertices @ character.weights)
    bones = np.flatnonzero(shares.sum(axis=0) > 0)
    loads, centres, radii = _moments(shares[:, bones], points)

    carried = shares @ _merge_light_bones(character, tree, shares.sum(axis=0))
    leak = (volume.to_nodes @ core)[free]
    held = sparse.diags_array(leak) @ carried
    holding = held[:, np.flatnonzero(held.sum(axis=0) > LEAST_CORE * carried.sum(axis=0))]

    # Passing through the element centres smooths away the cells' edges and the flutter of their lightest corners.
    fade = sparse.diags_array(spacing * smoothstep(0.0, 0.15, vertex_softness))
    to_vertices = fade @ volume.to_vertices @ (volume.to_nodes @ volume.to_elements)[:, free]
    to_vertices.eliminate_zeros()
    return Flesh(
        volume=volume,
        moduli=moduli,
        free_nodes=free,
        softness=node_softness[free],
        leak=leak,
        carrier_weights=normalise_rows(carried),
        masses=np.repeat(node_masses, 3),
        stiffness=sparse.csr_array(elasticity + tether),
        bones=bones,
        centres=centres * spacing,
        radii=radii * spacing,
        loads=loads,
        typical_loads=_rigid_moments(carried, points),
        constraints=_rigid_moments(normalise_rows(holding.T).T, points),
        to_vertices=sparse.csr_array(to_vertices),
    )


def _unknowns(nodes: Ints) -> Ints:
    return (3 * nodes[:, None] + np.arange(3)).ravel()


def _momentum_leak(character: Character, tree: Skeleton, volume: Volume) -> Floats:
    """(E,) D: 1 on the skeleton, falling to 0 at the skin."""
    bones = flesh_bones(character, tree)
    children, heads = bones[1:], character.skeleton.heads
    starts = np.concatenate([heads[bones], heads[tree.parents[children]]])
    stops = np.concatenate([heads[bones], heads[children]])
    skeleton = np.linspace(starts, stops, 32).reshape(-1, 3)
    from_skeleton = KDTree(skeleton).query(volume.centres)[0]
    leak: Floats = np.square(volume.depths / (volume.depths + from_skeleton))
    return leak


def _merge_light_bones(character: Character, tree: Skeleton, masses: Floats) -> sparse.csr_array:
    """(B, carriers): hands the flesh of the lightest bones to their parents, which bounds the cost of a dense rig."""
    least = max(2e-3 * masses.sum(), np.sort(masses)[::-1][MOST_CARRIERS:].max(initial=0.0))
    carriers = np.arange(len(masses))
    for bone in flesh_bones(character, tree)[1:]:
        if masses[bone] <= least:
            carriers[bone] = carriers[tree.parents[bone]]
    merge = group_sums(carriers, len(masses))
    return sparse.csr_array(merge[np.flatnonzero(merge @ masses > 0)].T)


def _moments(shares: sparse.csr_array, points: Floats) -> tuple[sparse.csr_array, Floats, Floats]:
    """From (n, b) masses per node and bone: the (3n, 12b) matrix M J, and each bone's centre and radius of gyration."""
    entries = sparse.coo_array(shares)
    nodes, bones, totals = entries.row, entries.col, shares.sum(axis=0)
    centres = shares.T @ points / totals[:, None]
    arms = points[nodes] - centres[bones]
    radii = np.sqrt(np.bincount(bones, entries.data * np.square(arms).sum(1), len(totals)) / totals) + 0.5
    terms = entries.data[:, None] * np.column_stack([arms / radii[bones, None], np.ones(len(arms))])
    axes, factors = np.indices((3, 4)).reshape(2, 1, 12)
    rows, columns = 3 * nodes[:, None] + axes, 12 * bones[:, None] + 4 * axes + factors
    shape = (3 * len(points), 12 * len(totals))
    return sparse.csr_array((np.tile(terms, 3).ravel(), (rows.ravel(), columns.ravel())), shape=shape), centres, radii


def _rigid_moments(shares: sparse.csr_array, points: Floats) -> sparse.csr_array:
    """(3n, 6b): the same, for the three translations and three rotations that a bone can make."""
    generators = np.zeros((6, 3, 4))
    generators[:3, :, 3] = np.eye(3)
    generators[3:, :, :3] = np.cross(np.eye(3)[:, None], np.eye(3))
    rigid = sparse.kron(sparse.eye_array(shares.shape[1]), generators.reshape(6, 12).T, format="csr")
    return sparse.csr_array(_moments(shares, points)[0] @ rigid)
