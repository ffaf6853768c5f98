"""The searches of geometry/, each against trying everything."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.spatial.distance import cdist, pdist

from supple import Character, finish
from supple.core.arrays import dot, smoothstep, unit
from supple.geometry.closest import TriangleSoup
from supple.geometry.distance import DistanceField, _distances_to
from supple.geometry.grid import Grid
from supple.geometry.poisson import poisson_disk
from supple.geometry.proxy import find_proxy
from supple.geometry.rays import RayTree
from supple.geometry.self_contact import ContactProbes
from supple.geometry.shells import find_shells
from supple.geometry.voxels import Voxels
from tests.shapes import skeleton, tube

RANDOM = np.random.default_rng(0)
POINTS, WAYS = RANDOM.random((600, 3)), unit(RANDOM.normal(size=(600, 3)))
CORNERS = RANDOM.random((150, 1, 3)) + 0.1 * RANDOM.normal(size=(150, 3, 3))
FLAWED = np.concatenate([CORNERS, np.full((1, 3, 3), np.nan), np.full((2, 3, 3), 5.0)])


def test_probes_meet_a_mean_of_all_that_lie_before_them_and_face_them():
    spacing, depth, gap = 0.1, 0.15, 0.05
    apart_at_rest = ContactProbes(100 * POINTS, WAYS, np.full(600, 10.0), spacing)
    found = apart_at_rest.contacts(POINTS, WAYS, depth, gap)

    offsets, ways, reach = POINTS[:, None] - POINTS, unit(WAYS - WAYS[:, None]), np.hypot(depth, spacing / 2)
    gaps, squares = dot(offsets, ways), dot(offsets, offsets)
    weights = np.maximum(1 - (squares - gaps**2) / (1.2 * spacing) ** 2, 0) ** 3 * smoothstep(0.1, 0.5, -WAYS @ WAYS.T)
    weights *= 1 - smoothstep(0.8 * reach, reach, np.sqrt(squares))
    totals = weights.sum(1)
    probes = np.flatnonzero((totals > 1e-3) & ((weights * gaps).sum(1) < gap * totals))
    assert len(probes) > 200 and np.array_equal(found.probes, probes)
    assert np.abs(found.others.toarray() - weights[probes] / totals[probes, None]).max() < 1e-3
    assert np.abs(found.normals - unit((weights[..., None] * ways).sum(1))[probes]).max() < 1e-3


@pytest.mark.parametrize("stray", [np.nan, np.inf, 1e30, 1e12, 1e6])
def test_a_stray_probe_meets_nothing_and_hides_nothing(stray):
    probes, points = ContactProbes(100 * POINTS, WAYS, np.full(600, 10.0), 0.1), POINTS.copy()
    points[-1] = 3.0
    expected = probes.contacts(points, WAYS, 0.15, 0.05).probes
    points[-1] = stray
    assert np.array_equal(probes.contacts(points, WAYS, 0.15, 0.05).probes, expected)


def test_nothing_is_found_among_nothing():
    assert not len(ContactProbes(POINTS[:0], WAYS[:0], np.zeros(0), 0.1).contacts(POINTS[:0], WAYS[:0], 0.1, 0.1))
    for corners, count in ((CORNERS[:0], 5), (CORNERS, 0)):
        assert not len(TriangleSoup(corners).closest(POINTS[:count], 1.0)[0])
        assert not len(RayTree(corners).hits(POINTS[:count], WAYS[:count], 1.0, 1.0))


def test_the_closest_point_is_no_further_than_any_sample():
    which, triangles, places = TriangleSoup(FLAWED).closest(POINTS, 0.08)
    shares = np.array([(a, b, 12 - a - b) for a in range(13) for b in range(13 - a)]) / 12
    sampled = cdist(POINTS, (shares @ CORNERS).reshape(-1, 3)).min(1)
    distances = np.linalg.norm(np.einsum("nc,nci->ni", places, CORNERS[triangles]) - POINTS[which], axis=1)
    assert np.isin(np.flatnonzero(sampled < 0.08), which).all() and 100 < len(which) < 600 and places.min() >= 0
    assert (distances <= np.minimum(sampled[which], 0.08) + 1e-12).all() and places.sum(1) == pytest.approx(1)


def test_lines_meet_every_triangle_in_their_way():
    hits = RayTree(FLAWED).hits(POINTS, WAYS, 0.2, 0.4)
    columns = np.broadcast_arrays(-WAYS[:, None], CORNERS[:, 1] - CORNERS[:, 0], CORNERS[:, 2] - CORNERS[:, 0])
    solved = np.linalg.solve(np.stack(columns, -1), (POINTS[:, None] - CORNERS[:, 0])[..., None])[..., 0]
    distances, along, across = np.moveaxis(solved, -1, 0)
    is_hit = (along > 0) & (across > 0) & (along + across < 1) & (distances > -0.2) & (distances < 0.4)
    assert len(hits) == is_hit.sum() > 100 and is_hit[hits.lines, hits.triangles].all()
    assert hits.distances == pytest.approx(distances[hits.lines, hits.triangles])
    assert hits.places[:, 1:] == pytest.approx(solved[hits.lines, hits.triangles, 1:])


def test_thinned_points_keep_apart_and_leave_no_holes():
    chosen = POINTS[poisson_disk(POINTS, 0.2)]
    assert pdist(chosen).min() > 0.2 and cdist(POINTS, chosen).min(1).max() < 1.5 * 0.2


def test_a_ball_has_its_distances_its_thickness_and_its_radius():
    filled = ndimage.distance_transform_edt(np.pad([[[0]]], 20, constant_values=1)) < 15
    field = DistanceField(Voxels(Grid(np.full(3, -2.05), 0.1, filled.shape), filled))
    lengths = np.linspace(0.5, 2.2, len(WAYS))
    distances, directions = field.at(lengths[:, None] * WAYS)
    assert np.abs(distances - (lengths - 1.4)).max() < 0.1 and dot(directions, WAYS).min() > 0.97
    assert np.abs(field.thickness(1.45 * WAYS, WAYS) - 2.9).max() < 0.2
    assert np.abs(field.radii(1.45 * WAYS, WAYS) - 1.4).max() < 0.15
    assert np.isfinite(field.at(np.array([[np.nan, 1e9, -np.inf]]))[0]).all()


def test_a_proxy_keeps_the_shape_the_shells_and_the_rims_of_a_dense_mesh():
    closed, faces, _ = tube((0, 0, 0), (0, 0, 1), np.full(250, 0.05), 80)
    points = np.vstack([closed, closed[:-2] * [1.02, 1.02, 1], [[0, 0, 0.5]]])  # a sleeve, and a loose vertex
    triangles = np.vstack([faces, faces[:-160] + len(closed)])
    weights = sparse.csr_array(np.ones((len(points), 1)))
    proxy = finish(find_proxy(Character("Dense", skeleton([(0, 0, 0)], [-1]), points, triangles, weights)))
    shells = find_shells(light := proxy.character.vertices, proxy.character.triangles)
    assert len(light) < len(points) / 3 and np.array_equal(light, points[proxy.vertices])
    assert np.abs(proxy.interpolation @ light - points).max() < 0.002
    assert shells.labels.max() == 2 and len(light) - shells.edges.nnz // 2 + len(shells.triangles) == 2 + 0 + 1
    on_rim = shells.triangles[(shells.neighbours < 0).any(1)]
    assert (np.isin(shells.points[on_rim, 2], [0, 1]).sum(1) >= 2).all() and len(on_rim) > 20


@pytest.mark.parametrize("share", [0.002, 0.5])
def test_distances_between_voxels_match_scipys(share):
    marked = np.random.default_rng(0).random((9, 31, 17)) < share
    assert _distances_to(marked) == pytest.approx(ndimage.distance_transform_edt(~marked))
