"""Neural skinning's targets, on the test shapes: those that training and tuning never saw."""

from copy import deepcopy
from itertools import islice, product

import igl
import numpy as np
import torch

from models.skinning.dataset import TEST_SHAPES
from supple import HandleSettings, Shape, compute_handles, finish
from supple.core.arrays import Floats
from supple.core.linalg.sparse import group_sums, normalise_rows
from supple.geometry.solid import Solid, build_solid
from supple.geometry.voxels import voxelise
from supple.learned.skinning.handles import nodal_weights
from supple.learned.skinning.network import SkinningNetwork
from supple.learned.skinning.prediction import predict_weights
from supple.learned.skinning.spectrum import Spectrum, gram_figures
from supple.learned.skinning.trained import trained_network

from .common import peak_gigabytes, run_benchmarks, seconds
from .shapes import load_shape, with_vertices

_CPU, _HANDLES = torch.device("cpu"), 16


def _largest_solid(shape: Shape) -> Solid:
    return build_solid(voxelise(shape).largest_part())


def _raw(network: SkinningNetwork, solid: Solid) -> Floats:
    return predict_weights(network, solid, Spectrum.of(solid).laplacian, _HANDLES)


def _plain_smoothing() -> SkinningNetwork:
    """The same layers with nothing learned: every attention is a plain Gaussian, and every gate takes its mean."""
    network = SkinningNetwork().requires_grad_(False)
    for parameter in network.parameters():
        parameter.zero_()
    for block in network.blocks:
        bias = block.get_parameter("gates.1.bias")
        bias.fill_(1 / len(bias))
    return network


def _with_fixed_exchanges(network: SkinningNetwork, pull: float) -> SkinningNetwork:
    """Each node moves that share of the way to its neighbours' mean."""
    network = deepcopy(network)
    network.exchange.weight.zero_()
    network.exchange.bias.view(-1, 2).copy_(torch.tensor([pull - 1, 0.0]))
    return network


def _cubics(solid: Solid) -> Floats:
    """The best 16 of the 20 polynomials: the classical basis that needs no large solve."""
    points = (solid.nodes - solid.nodes.mean(0)) / solid.nodes.std(0)
    return np.column_stack([(points**powers).prod(1) for powers in product(range(4), repeat=3) if sum(powers) <= 3])


def _steps_to(total: float, spectrum: Spectrum, start: Floats) -> int:
    descent = enumerate(islice(spectrum.descent(start, _CPU), 300))
    return next((step for step, (_, quotients) in descent if quotients.sum() < total), 300)


def scores() -> None:
    torch.manual_seed(0)
    trained, rows, grams = trained_network(_CPU), [], []
    rivals = SkinningNetwork(), _plain_smoothing(), *(_with_fixed_exchanges(trained, pull) for pull in (0.0, 1.0))
    line = "| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.3f} | {:.3f} | {:.4f} | {:g} | {:g} |"
    print("| Shape | Cubics | Untrained | Plain | No exchanges | Fixed ones | Raw | Refined | Steps | From untrained |")
    for name in TEST_SHAPES:
        solid = _largest_solid(load_shape(name))
        spectrum, raw, others = Spectrum.of(solid), _raw(trained, solid), [_raw(rival, solid) for rival in rivals]
        exact = spectrum.quotients(spectrum.eigenmodes(_HANDLES)).sum()
        refined = finish(nodal_weights(solid, solid.fill, HandleSettings(basis="REFINED"), _CPU))
        ratios = [spectrum.quotients(each)[:_HANDLES].sum() / exact for each in (_cubics(solid), *others, raw, refined)]
        rows.append([*ratios, *(_steps_to(1.01 * exact, spectrum, start) for start in (raw, others[0]))])
        grams.append(gram_figures(spectrum.gram(raw)))
        print(line.format(name, *rows[-1]), flush=True)
    print(line.format("Median", *np.median(rows, axis=0)), line.format("Worst", *np.max(rows, axis=0)), sep="\n")
    print("raw outputs:", ", ".join(f"{name} {np.median([row[name] for row in grams]):.4f}" for name in grams[0]))


def _remeshed(shape: Shape) -> Shape:
    """A new surface round the old, by marching cubes."""
    low, size = shape.points.min(0), np.ptp(shape.points, axis=0)
    cell = size.max() / 150
    counts = np.ceil(size / cell).astype(int) + 7
    grid = low + cell * (np.indices(counts[::-1]).reshape(3, -1).T[:, ::-1] - 3.0)
    distances = np.sqrt(igl.point_mesh_squared_distance(grid, shape.points, shape.triangles)[0])
    is_inside = np.abs(igl.fast_winding_number(shape.points, shape.triangles, grid)) > 0.5
    points, triangles, _ = igl.marching_cubes(
        np.where(is_inside, -distances, distances) - 0.3 * cell, grid, *counts, 0.0
    )
    return Shape(shape.name, points, triangles)


def _as_points(shape: Shape, count: int) -> Shape:
    random, areas = np.random.default_rng(0), igl.doublearea(shape.points, shape.triangles)
    corners = shape.points[shape.triangles[random.choice(len(areas), count, p=areas / areas.sum())]]
    return Shape(shape.name, np.einsum("nc,nci->ni", random.dirichlet([1, 1, 1], count), corners))


def _carried(fields: Floats, solid: Solid, onto: Solid) -> Floats:
    """Each element takes them from inside itself. Nodes on both sides of a narrow gap can lie at the same place."""
    voxels = np.unique(onto.voxel_elements[onto.voxels.filled], return_index=True)[1]
    owners = np.repeat(solid.locate(onto.voxels.centres[voxels])[0], 8)
    corners, weights = onto.elements.ravel(), np.repeat(onto.fill, 8)
    places = (onto.nodes[corners] - solid.nodes[solid.elements[owners, 0]]) / solid.spacing
    means = normalise_rows(group_sums(corners, len(onto.nodes), weights))
    carried: Floats = means @ (solid.to_places(owners, places) @ fields)
    return carried


def discretisation() -> None:
    """Each form is scored on its own volume, and then its fields on the original's."""
    network, rows = trained_network(_CPU), []
    for name in TEST_SHAPES:
        shape = load_shape(name)
        original = _largest_solid(shape)
        spectrum, row = Spectrum.of(original), []
        score = spectrum.ratio_to_exact(_raw(network, original))
        for form in (
            _remeshed(shape),
            Shape(name, *igl.upsample(shape.points, shape.triangles)),
            _as_points(shape, 50_000),
        ):
            solid = _largest_solid(form)
            fields = _raw(network, solid)
            own, carried = Spectrum.of(solid).ratio_to_exact(fields), _carried(fields, solid, original)
            row += [own / score - 1, spectrum.ratio_to_exact(carried) / score - 1]
        print(f"  {name}:", *(f"{change:+.1%}" for change in row), flush=True)
        rows.append(np.abs(row))
    for form_name, changes in zip(("remeshed", "subdivided", "as points"), np.hsplit(np.array(rows), 3), strict=True):
        (own, carried), (most_own, most_carried) = np.median(changes, axis=0), changes.max(0)
        print(f"{form_name}: median {own:.1%}, at most {most_own:.1%} (target 10%); ", end="")
        print(f"on the original's volume {carried:.1%} and {most_carried:.1%}")


def _time(shape: Shape, basis: str = "NEURAL", runs: int = 3) -> float:
    return min(seconds(lambda: finish(compute_handles(shape, HandleSettings(basis=basis)))) for _ in range(runs))


def speed() -> None:
    """From a mesh to weights at its vertices, with the network loaded."""
    shapes = [with_vertices(shape, 10_000) for shape in map(load_shape, TEST_SHAPES) if len(shape.points) <= 10_000]
    for basis in ("NEURAL", "REFINED", "EXACT", "AUTO"):
        times = [_time(shape, basis) for shape in shapes]
        print(f"{basis.lower()} at 10,000 vertices: median {np.median(times):.2f} s, at most {max(times):.2f} s")


def million() -> None:
    times = [_time(with_vertices(load_shape("spot"), count), runs=1) for count in (10_000, 250_000, 500_000, 1_000_000)]
    print(
        "raw outputs at 250,000, 500,000 and 1 million vertices: {:.1f}, {:.1f} and {:.1f} s".format(*times[1:]), end=""
    )
    print(f", in {peak_gigabytes():.1f} GB (target 2)")


if __name__ == "__main__":
    run_benchmarks({run.__name__: run for run in (million, speed, scores, discretisation)})
