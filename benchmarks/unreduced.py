"""The flesh model solved on all of its nodes, as a reference for the reduced solver.

It shares the model's matrices and material, and nothing else: no basis, no clusters, double precision, SuperLU, and the
constraint enforced at every step.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu

from supple.core.arrays import Floats
from supple.tools.jiggle.flesh import MATERIAL, Flesh
from supple.tools.jiggle.simulate import Drive


def solve_unreduced(flesh: Flesh, drive: Drive) -> Floats:
    """(F, V, 3) offsets of the skin, in the frame that the rig gives each vertex."""
    rate, masses = 1.5 / drive.step, sparse.diags_array(flesh.masses)
    drag = rate * ((rate + drive.mass_damping) * masses + drive.stiffness_damping * flesh.stiffness)
    hessian = sparse.csc_array(drag + drive.stiffness_scale * flesh.stiffness)
    factors = splu(hessian, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    reactions = factors.solve(flesh.constraints.toarray())
    schur_inverse = np.linalg.pinv(flesh.constraints.T @ reactions, 1e-10)
    gradients, moduli = flesh.clusters(width=1)

    def constrained_solve(forces: Floats) -> Floats:
        free = factors.solve(forces)
        return free - reactions @ (schur_inverse @ (flesh.constraints.T @ free))

    def minimise(pull: Floats, best: Floats) -> Floats:
        trial, lowest = best, np.inf
        for _ in range(200):
            energy, stress = MATERIAL.beyond_linear(torch.from_numpy(gradients @ trial).view(3, 3, -1))
            potential = trial @ (hessian @ trial / 2 - pull) + drive.stiffness_scale * energy.numpy() @ moduli
            if potential > lowest:
                trial = (best + trial) / 2
                continue
            best, lowest = trial, potential
            trial = constrained_solve(pull - drive.stiffness_scale * (gradients.T @ (stress.numpy() * moduli).ravel()))
            if np.linalg.norm(trial - best) <= 5e-4 * np.linalg.norm(trial):
                return trial
        raise RuntimeError("The reference did not converge")

    positions, velocities = [np.zeros(len(flesh.masses))] * 2, [np.zeros(len(flesh.masses))] * 2
    track = [positions[-1]]
    for before, after in zip(drive.accelerations, drive.accelerations[1:], strict=False):
        for acceleration in np.linspace(before, after, drive.substeps + 1)[1:]:
            coasting, drifting = (4 * positions[1] - positions[0]) / 3, (4 * velocities[1] - velocities[0]) / 3
            pull = drag @ coasting + rate * flesh.masses * drifting - flesh.loads @ acceleration
            position = minimise(pull, 2 * positions[1] - positions[0])
            positions, velocities = [positions[1], position], [velocities[1], rate * (position - coasting)]
        track.append(positions[1])
    return np.array([flesh.to_vertices @ position.reshape(-1, 3) for position in track])
