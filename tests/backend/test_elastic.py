from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from benchmarks.unreduced import gradient_matrix
from supple import finish
from supple.core.linalg import panels
from supple.core.linalg.frontal import factorise
from supple.core.linalg.tensors import HOST, SparseMatrix, to_array, to_tensor
from supple.geometry.grid import CORNERS
from supple.physics.hexahedra import stiffness_matrix
from supple.physics.integrator import Integrator
from supple.physics.material import NeoHookean
from supple.physics.modal import ModalBody
from supple.physics.responses import response_modes
from supple.physics.solid import HeldSolid
from supple.physics.stepping import minimise
from tests.backend.strict_device import AWAY, StrictDevice

MATERIAL = NeoHookean(0.45)


def block(shape):
    nodes = np.indices(np.add(shape, 1)).reshape(3, -1).T
    cells = np.indices(shape).reshape(3, -1).T
    return nodes, np.ravel_multi_index(np.moveaxis(cells[:, None] + CORNERS, -1, 0), np.add(shape, 1))


def whole_energy(deformation):
    """Of one cube, as the solver adds it up: linear elements, and the material beyond them."""
    nodes, elements = block((1, 1, 1))
    moved = (nodes @ (deformation - np.eye(3)).T).ravel()
    linear = moved @ stiffness_matrix(elements, np.ones(1), MATERIAL.lame_ratio, 8) @ moved / 2
    gradients = gradient_matrix(elements, 8) @ moved
    return linear + float(MATERIAL.beyond_linear(torch.from_numpy(gradients).view(3, 3, 1))[0])


def test_energy_is_stable_neo_hookean_and_ignores_rotation():
    deformation = np.eye(3) + 0.3 * np.random.default_rng(0).normal(size=(3, 3))
    swell = np.linalg.det(deformation) - 1
    expected = (np.square(deformation).sum() - 3) / 2 - swell + (MATERIAL.lame_ratio + 1) * swell**2 / 2
    turn = Rotation.from_rotvec([1.0, 2.0, -0.5]).as_matrix()
    assert whole_energy(deformation) == pytest.approx(expected)
    assert whole_energy(turn @ deformation) == pytest.approx(expected)
    assert whole_energy(turn) == pytest.approx(0, abs=1e-12)


def test_changing_volume_costs_more_than_changing_shape():
    assert whole_energy(np.diag([1.1, 1.1, 1])) > 8 * whole_energy(np.diag([1.1, 1 / 1.1, 1]))


def test_stress_is_the_gradient_of_the_energy():
    gradients = torch.randn(
        3, 3, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    energy, stress = MATERIAL.beyond_linear(gradients)
    assert torch.allclose(torch.autograd.grad(energy.sum(), gradients)[0], stress)


def held_block():
    """Fixed at one end, with four loads and five constraints."""
    nodes, elements = block((9, 5, 4))
    random, count = np.random.default_rng(1), len(nodes) - 30
    loads, constraints = (sparse.random(3 * count, width, 0.1, "csr", random_state=width) for width in (4, 5))
    moduli, masses, ones = random.uniform(1, 20, len(elements)), random.uniform(0.5, 1, count), np.ones(count)
    cubes = elements.clip(max=count), nodes[elements[:, 0]], np.ones(len(elements)), moduli
    return HeldSolid(MATERIAL, nodes[:count], *cubes, masses, ones, ones, *map(sparse.csr_array, (loads, constraints)))


@pytest.mark.parametrize("with_kernels", [True, False])
def test_frontal_solver_agrees_with_superlu_though_a_constraint_is_repeated(with_kernels, device):
    solid, device = held_block(), device if with_kernels else AWAY
    held, loads = solid.constraints, solid.loads.toarray()
    saddle = sparse.bmat([[solid.assembled_stiffness(), held], [held.T, None]], "csc")
    expected = spsolve(saddle, np.vstack([loads, np.zeros((5, 4))]))
    with nullcontext() if with_kernels else StrictDevice():
        solver = finish(factorise(solid.stiffness(device), held[:, [0, 1, 2, 3, 4, 4]]))
        moves, multipliers = map(to_array, finish(solver.solve(to_tensor(loads, device))))
    assert len(solver.fronts) > 4
    np.testing.assert_allclose(moves, expected[:-5], atol=1e-5)
    np.testing.assert_allclose(np.add.reduceat(multipliers, range(5)), expected[-5:], atol=1e-4)


def test_the_frontal_solver_takes_many_loads_on_loose_parts_alike_on_any_number_of_threads(monkeypatch):
    """Two blocks with a gap between them, which is a front without unknowns; and no constraints."""
    monkeypatch.setattr(panels, "_BRANCH", 1e6)
    one, (nodes, elements) = held_block(), block((9, 5, 4))
    positions, elements = np.vstack([nodes, np.add(nodes, [12, 0, 0])]), np.vstack([elements, elements + len(nodes)])
    ones = np.ones(len(positions))
    solid = replace(
        one, positions=positions, elements=elements, moduli=np.tile(one.moduli, 2), masses=ones, tethers=ones
    )
    loads, results = sparse.random(3 * len(ones), 53, 0.001, random_state=0).toarray(), []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        solver = finish(factorise(solid.stiffness(HOST), sparse.csr_array((len(loads), 0))))
        results.append(to_array(finish(solver.solve(to_tensor(loads, HOST)))[0]))
    assert any(not front.size for front in solver.fronts) and np.array_equal(*results)
    np.testing.assert_allclose(results[0], spsolve(solid.assembled_stiffness().tocsc(), loads), atol=1e-5)
    with pytest.raises(np.linalg.LinAlgError):
        finish(factorise(replace(solid, tethers=-ones).stiffness(HOST), sparse.csr_array((len(loads), 0))))


def test_response_modes_are_orthonormal_and_know_their_stiffness_without_applying_it(device):
    solid = held_block()
    solver, masses = finish(factorise(solid.stiffness(device), solid.constraints)), np.repeat(solid.masses, 3)[:, None]
    modes = finish(response_modes(solver, to_tensor(masses, device).mul, solid.loads[:, [0, 1, 2, 3, 3]], (5, 3, 2)))
    shapes = to_array(modes.fields @ modes.mixes)
    np.testing.assert_allclose(shapes.T @ (masses * shapes), np.eye(4 + 3 + 2), atol=1e-4)
    np.testing.assert_allclose(shapes.T @ (solid.assembled_stiffness() @ shapes), np.diag(modes.stiffnesses), atol=2e-3)


def test_a_modal_body_sums_its_material_over_clusters():
    random = np.random.default_rng(0)
    gradients, moduli = random.normal(size=(4, 9, 11)), random.uniform(1, 2, 4)
    position = torch.tensor(0.1 * random.normal(size=11), requires_grad=True)
    expected = MATERIAL.beyond_linear((torch.tensor(gradients) @ position).T.reshape(3, 3, 4))[0] @ torch.tensor(moduli)
    energy, force = ModalBody(np.ones(11), gradients, moduli, MATERIAL.lame_ratio).beyond_linear(position.detach())
    assert energy == pytest.approx(expected.item(), rel=1e-4)
    np.testing.assert_allclose(force, torch.autograd.grad(expected, position)[0], rtol=1e-3)


def test_sparse_product_with_empty_rows(device):
    matrix, dense = sparse.random(9, 6, 0.15, random_state=0), np.random.default_rng(0).normal(size=(6, 2, 3))
    product = SparseMatrix(matrix, device) @ to_tensor(dense, device)
    np.testing.assert_allclose(to_array(product), np.einsum("ij,jkl->ikl", matrix.toarray(), dense), atol=1e-6)


def test_integrator_follows_a_damped_oscillator():
    omega, ratio, step = 25.0, 0.2, 1 / 480
    one = torch.ones(1)
    integrator = Integrator(
        ModalBody(one.numpy(), np.zeros((1, 9, 1)), one.numpy(), 9.0), omega**2, 2 * ratio * omega * one, step
    )
    track = []
    for _ in range(300):
        integrator.advance(omega**2 * one[None])
        track.append(float(integrator.position))
    times, damped = (np.arange(300) + 0.5) * step, omega * np.sqrt(1 - ratio**2)
    exact = 1 - np.exp(-ratio * omega * times) * (
        np.cos(damped * times) + ratio * omega / damped * np.sin(damped * times)
    )
    np.testing.assert_allclose(track, exact, atol=0.01)


def test_a_heavy_load_comes_to_rest_where_the_whole_material_balances_it():
    one, stretch = np.ones(1), np.eye(3).reshape(1, 9, 1)  # a cube that swells
    body = ModalBody((6 + 9 * MATERIAL.lame_ratio) * one.astype(np.float32), stretch, one, MATERIAL.lame_ratio)
    load = (whole_energy((1.3 + 1e-6) * np.eye(3)) - whole_energy((1.3 - 1e-6) * np.eye(3))) / 2e-6
    integrator = Integrator(body, 1.0, torch.tensor([20.0]), 0.02)
    integrator.advance(torch.full((60, 1), load))
    assert load / body.stiffnesses[0] > 0.6  # where a linear material would rest
    assert float(integrator.position) == pytest.approx(0.3, abs=0.003)


def test_the_line_search_holds_newtons_method_back_where_it_would_diverge():
    class Hyperbola:
        def energy(self, position):
            return float((1 + position**2).sqrt())

        def descend(self, position):
            return self.energy(position), position / self.energy(position), -position * (1 + position**2)

        def moved(self, position, step):
            return position + step

    position, converged = minimise(Hyperbola(), torch.tensor([3.0], dtype=torch.float64), 1e-10)
    assert converged and abs(float(position)) < 1e-5
