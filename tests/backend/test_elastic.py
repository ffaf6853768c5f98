import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from supple import finish
from supple.core.linalg.layered import factorise, thinnest_layers
from supple.core.linalg.tensors import SparseMatrix, to_array, to_tensor
from supple.geometry.grid import CORNERS
from supple.physics.hexahedra import gradient_matrix, stiffness_matrix
from supple.physics.integrator import Integrator
from supple.physics.material import NeoHookean
from supple.physics.modal import ModalBody
from supple.physics.stepping import minimise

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
    gradients = gradient_matrix(elements, 8, sparse.eye_array(1, format="csr")) @ moved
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


def test_layered_solver_agrees_with_superlu(device):
    nodes, elements = block((3, 9, 4))
    random = np.random.default_rng(1)
    matrix = stiffness_matrix(elements, random.uniform(1, 20, len(elements)), 9.0, len(nodes))
    matrix = sparse.csr_array(matrix + sparse.eye_array(matrix.shape[0]))
    loads = random.normal(size=(matrix.shape[0], 4))
    solver = finish(factorise(matrix, np.repeat(thinnest_layers(nodes), 3), device))
    assert len(solver.layers) == 10
    np.testing.assert_allclose(
        to_array(solver.solve(to_tensor(loads, device))), spsolve(matrix.tocsc(), loads), atol=1e-4
    )


def test_sparse_product_with_empty_rows(device):
    matrix, dense = sparse.random(9, 6, 0.15, random_state=0), np.random.default_rng(0).normal(size=(6, 2, 3))
    product = SparseMatrix(matrix, device) @ to_tensor(dense, device)
    np.testing.assert_allclose(to_array(product), np.einsum("ij,jkl->ikl", matrix.toarray(), dense), atol=1e-6)


def test_integrator_follows_a_damped_oscillator(device):
    omega, ratio, step = 25.0, 0.2, 1 / 480
    one = torch.ones(1, device=device)
    integrator = Integrator(
        ModalBody(one, torch.zeros(9, 1, device=device), one, MATERIAL), omega**2, 2 * ratio * omega * one, step
    )
    track = []
    for _ in range(300):
        integrator.advance(omega**2 * one)
        track.append(float(integrator.position))
    times, damped = (np.arange(300) + 0.5) * step, omega * np.sqrt(1 - ratio**2)
    exact = 1 - np.exp(-ratio * omega * times) * (
        np.cos(damped * times) + ratio * omega / damped * np.sin(damped * times)
    )
    np.testing.assert_allclose(track, exact, atol=0.01)


def test_a_heavy_load_comes_to_rest_where_the_whole_material_balances_it(device):
    one, stretch = torch.ones(1, device=device), to_tensor(np.eye(3).reshape(9, 1), device)
    body = ModalBody((6 + 9 * MATERIAL.lame_ratio) * one, stretch, one, MATERIAL)  # a cube that swells
    load = (whole_energy((1.3 + 1e-6) * np.eye(3)) - whole_energy((1.3 - 1e-6) * np.eye(3))) / 2e-6
    integrator = Integrator(body, 1.0, 20 * one, 0.02)
    for _ in range(60):
        integrator.advance(load * one)
    assert load / float(body.stiffnesses) > 0.6  # where a linear material would rest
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
