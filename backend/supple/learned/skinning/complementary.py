"""The network, fine-tuned to one rig so that its fields leave the rig's own motion alone.

The shipped network stays frozen. A residual MLP after its decoder also sees the rig's weights, and is trained on the
same losses with the rig-Jacobian term added. Nothing is projected: what is left of the rig in the fields is measured.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ...core.arrays import Floats
from ...core.linalg.tensors import SparseMatrix, to_tensor
from ...core.progress import Job, Progress
from .network import whitening
from .prediction import Prediction
from .tuning import ADAPTER_RATE, ADAPTER_STEPS, RIG_WEIGHT

_WIDTH = 96


@dataclass(frozen=True)
class RiggedFlesh:
    """n nodes. A field's motion along one axis is its weight times x, y, z or 1."""

    points: Floats  # (n, 3), in the shape's space
    masses: Floats  # (n,)
    leak: Floats  # (n,) D: 1 where the rig holds the flesh, 0 where it does not
    freedom: Floats  # (n,) multiplies every field, and fades to 0 towards firm parts
    stiffness: sparse.csr_array  # (n, n), the mean over the axes
    bone_weights: sparse.csr_array  # (n, a), which the network sees
    jacobian: sparse.csr_array  # (n, 4 b): all that the rig can do along one axis


@dataclass(frozen=True)
class ComplementaryFields:
    motions: Tensor  # (n, 4 m)
    rig_share: float  # of their motion under random transforms, in the leak-weighted mass


def tune_to_rig(
    prediction: Prediction, flesh: RiggedFlesh, device: torch.device, rig_term: float = RIG_WEIGHT
) -> Job[ComplementaryFields]:
    local = prediction.sketch.local(flesh.points)
    predicted, features = prediction.decode(flesh.points)
    seen = np.column_stack([flesh.bone_weights.toarray(), flesh.leak, np.sqrt(flesh.leak), flesh.freedom, local])
    inputs = torch.cat([predicted, features, to_tensor(seen, device)], 1)
    inputs = (inputs - inputs.mean(0)) / (inputs.std(0, correction=0) + 0.05)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.Linear(inputs.shape[1], _WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, predicted.shape[1])
    adapter = nn.Sequential(layers[0], nn.SiLU(), layers[1], nn.SiLU(), layers[2]).to(device)
    optimiser = torch.optim.Adam(adapter.parameters(), betas=(0.9, 0.98))

    masses, freedom = to_tensor(flesh.masses / flesh.masses.sum(), device), to_tensor(flesh.freedom, device)
    places = to_tensor(np.column_stack([local, np.ones(len(local))]), device)
    stiffness, rig = SparseMatrix(flesh.stiffness, device), _RigSpace(flesh, device)

    def motions() -> Tensor:
        weights = freedom[:, None] * (0.1 * predicted + adapter(inputs))
        weights = weights @ whitening(weights[None], masses[None])[0]  # orthonormal, as the network's last layer is
        return (weights[:, :, None] * places[:, None]).flatten(1)

    for step in range(ADAPTER_STEPS):
        with torch.enable_grad():
            moved = motions()
            # Their sum is the mean elastic energy under Gaussian transforms; every fourth is a field's smoothness.
            energies = _quadratic(moved, stiffness @ moved.detach())
            loss = (energies.sum().log() + energies[3::4].sum().log()) / 2 + rig_term * rig.share(moved)
            optimiser.zero_grad()
            loss.backward()
        optimiser.param_groups[0]["lr"] = ADAPTER_RATE * min((step + 1) / 10, 1.0, 2 * (1 - step / ADAPTER_STEPS))
        optimiser.step()
        yield Progress(step / ADAPTER_STEPS, "Tuning the network to the rig")
    with torch.no_grad():
        moved = motions()
        return ComplementaryFields(moved, float(rig.share(moved)))


class _RigSpace:
    def __init__(self, flesh: RiggedFlesh, device: torch.device) -> None:
        held = flesh.masses * flesh.leak
        moments = sparse.diags_array(held) @ flesh.jacobian
        values, directions = np.linalg.eigh((flesh.jacobian.T @ moments).toarray())
        kept = values > 1e-7 * values[-1]  # light bones repeat one another
        self._held = to_tensor(held[:, None], device)
        self._whitening = to_tensor(directions[:, kept] / np.sqrt(values[kept]), device)
        self._moments, self._from_moments = SparseMatrix(moments.T, device), SparseMatrix(moments, device)

    def share(self, motions: Tensor) -> Tensor:
        """|P u|² / |u|² in the norm of M D, where P projects onto the rig's motions; the mean over the fields."""
        with torch.no_grad():
            projected = self._from_moments @ (self._whitening @ (self._whitening.T @ (self._moments @ motions)))
        within, whole = _quadratic(motions, projected), (self._held * motions.square()).sum(0)
        return (within.view(-1, 4).sum(1) / whole.view(-1, 4).sum(1).clamp_min(1e-20)).mean()


def _quadratic(columns: Tensor, products: Tensor) -> Tensor:
    """uᵀAu for each column, given a symmetric A's constant products Au, which are also half of the gradient."""
    values = (columns * products).sum(0)
    return 2 * values - values.detach()
