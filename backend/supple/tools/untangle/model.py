"""A character made ready for collisions. *Body space* is rest space, centred and scaled to a size of 1."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree

from ...core.arrays import Bools, Floats, Ints
from ...core.errors import SuppleError
from ...core.linalg.sparse import row_argmax, table_to_matrix
from ...core.linalg.tensors import to_tensor
from ...core.progress import Job, Progress
from ...geometry.crossings import BoxTree
from ...geometry.surface import sample_surface
from ...rig.character import Character
from ...rig.rotations import transform_points
from ...rig.skeleton import Skeleton
from .folds import Folds, SkeletonWays, find_folds
from .segments import Segments, find_segments
from .tuning import HULL_REACH, MOST_SITES, SAMPLE_SPACING, SITE_SPACING

_HULL_SITES = 128
_STAGE = "Preparing the character"


@dataclass(frozen=True, eq=False)
class CollisionModel:
    """Samples cover the skin evenly, in the order of their segments. Sites are a sparser choice of them."""

    character: Character
    fingerprint: str
    to_body: Floats  # (4, 4) from rest space
    segments: Segments
    vertices: Floats  # (V, 3)
    shares: Floats  # (V, J) how much each vertex follows each segment
    triangles: Ints  # (T, 3), without those that are excluded
    triangle_sites: Ints  # (T,)
    sampling: sparse.csr_array  # (S, V)
    sample_sites: Ints  # (S,)
    sites: Ints  # (N,) samples
    site_segments: Ints  # (N,)
    folds: Folds
    hulls: Ints  # (J, M) sites that outline each segment, padded by repetition
    tree: BoxTree
    crossing_at_rest: Ints  # pairs of triangles, as `pair_numbers`

    @property
    def sample_segments(self) -> Ints:
        return self.site_segments[self.sample_sites]

    def segment_name(self, segment: int) -> str:
        return self.character.skeleton.names[self.segments.bones[segment]]


def pair_numbers(pairs: Ints) -> Ints:
    numbers: Ints = np.sort(pairs, axis=1) @ np.array([1 << 32, 1], np.int64)
    return numbers


def body_fingerprint(character: Character, excluded: Bools | None) -> str:
    """Equal only for the same meshes, rig and exclusions."""
    digest = hashlib.sha256(character.fingerprint)
    for mask in (excluded, character.dual_quaternion):
        digest.update(b"|" + (b"" if mask is None else np.flatnonzero(mask).tobytes()))
    return digest.hexdigest()


def prepare_collisions(character: Character, excluded: Bools | None = None) -> Job[CollisionModel]:
    return character.derived("collisions", lambda: _prepare(character, excluded), excluded, character.dual_quaternion)


def _prepare(character: Character, excluded: Bools | None) -> Job[CollisionModel]:
    yield Progress(0.0, _STAGE)
    character.check_skin()
    to_body = np.diag([*[1 / character.size] * 3, 1.0])
    to_body[:3, 3] = -np.average(character.vertices, axis=0, weights=character.vertex_areas) / character.size
    vertices = transform_points(to_body, character.vertices)
    joints = find_segments(_in_body_space(character, to_body, vertices), character.vertex_areas)
    shares = character.carried_by(joints.of_bones, len(joints.bones)).astype(np.float32).toarray()
    kept = character.area_vectors.any(1) & (True if excluded is None else ~excluded[character.triangles].any(1))
    if not kept.any():
        raise SuppleError(f"All of {character.name!r} is excluded from collisions: exclude less")
    triangles = character.triangles[kept]

    yield Progress(0.2, _STAGE)
    sampling = sample_surface(vertices, triangles, character.area_vectors[kept], 1.2 * SAMPLE_SPACING).interpolation
    owners = row_argmax(sparse.csr_array(sampling @ sparse.csr_array(shares)))
    chosen, _ = _thin(sampling @ vertices, owners, SAMPLE_SPACING)
    sampling, owners, spacing = sampling[chosen], owners[chosen], SITE_SPACING
    samples = sampling @ vertices
    while len((thinned := _thin(samples, owners, spacing))[0]) > MOST_SITES:
        spacing *= 1.1
    sites, sample_sites = thinned
    centres = table_to_matrix(triangles, 1 / 3, len(vertices))
    # A fourth coordinate keeps the search within the triangle's own segment.
    nearest = KDTree(np.column_stack([samples, 10 * owners])[sites])
    triangle_sites = nearest.query(np.column_stack([centres @ vertices, 10 * (centres @ shares).argmax(1)]))[1]

    yield Progress(0.4, _STAGE)
    ways = SkeletonWays(joints.bone_parents, transform_points(to_body, character.skeleton.heads))
    bones = row_argmax(sparse.csr_array(sampling[sites] @ character.weights))
    folds = find_folds(joints, ways, samples, sample_sites, samples[sites], bones, owners[sites])
    hulls = _hulls(joints, samples[sites], owners[sites])
    yield Progress(0.7, _STAGE)
    tree = BoxTree(vertices, triangles, owners[sites][triangle_sites], triangle_sites, folds.may_collide)
    at_rest = pair_numbers(tree.crossings(to_tensor(vertices[:, None], torch.device("cpu"))).triangles)
    return CollisionModel(
        character=character,
        fingerprint=body_fingerprint(character, excluded),
        to_body=to_body,
        segments=joints,
        vertices=vertices,
        shares=shares,
        triangles=triangles,
        triangle_sites=triangle_sites,
        sampling=sampling,
        sample_sites=sample_sites,
        sites=sites,
        site_segments=owners[sites],
        folds=folds,
        hulls=hulls,
        tree=tree,
        crossing_at_rest=at_rest,
    )


def _in_body_space(character: Character, to_body: Floats, vertices: Floats) -> Character:
    skeleton, weights = character.skeleton, character.weights
    if skeleton.stands_for is not None:
        weights = character.carried_by(skeleton.stands_for, len(skeleton.names))
    scaled = Skeleton(skeleton.names, skeleton.parents, to_body @ skeleton.rest)
    return Character(character.name, scaled, vertices, character.triangles, weights)


def _thin(points: Floats, segments: Ints, spacing: float) -> tuple[Ints, Ints]:
    """For each cell of a grid and each segment in it, the point nearest its middle; and each point's cell."""
    cells = np.floor(points / spacing + 0.5).astype(np.int64)
    keys = np.column_stack([segments, cells.clip(-2000, 2000) + 2048]) @ 4096 ** np.arange(3, -1, -1, dtype=np.int64)
    order = np.argsort(np.square(points / spacing - cells).sum(1))
    numbers, firsts = np.unique(keys[order], return_index=True)
    return order[firsts], np.searchsorted(numbers, keys)


def _hulls(joints: Segments, sites: Floats, segments: Ints) -> Ints:
    rows = []
    for segment in range(len(joints.bones)):
        if not (own := segments == segment).any():
            rows.append(np.zeros(1, int))
            continue
        near = KDTree(sites[own]).query(sites, distance_upper_bound=HULL_REACH)[0] < np.inf
        is_jointed = (joints.parents[segments] == segment) | (segments == joints.parents[segment])
        rows.append(np.flatnonzero(own | near & (is_jointed | joints.is_trunk[segments] & joints.is_trunk[segment])))
    return np.array([np.resize(np.random.default_rng(0).permutation(row), _HULL_SITES) for row in rows])
