"""One batch's losses: the network's weights and their gradients at random cubature points, and the three measures."""

import torch
from torch import Tensor

from supple.learned.skinning.network import SkinningNetwork
from supple.learned.skinning.objective import FieldSamples, elastic_energy, orthogonality, smoothness

Batch = dict[str, Tensor]
_TETRAHEDRON = torch.tensor([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def draw_batch(shapes: Batch, size: int, random: torch.Generator) -> Batch:
    """Random shapes, mirrored at random, each with one cubature point and its stencil in every cell."""
    chosen = torch.randint(len(shapes["seats"]), (size,), generator=random)
    batch = {name: values[chosen] for name, values in shapes.items()}
    signs = torch.randint(2, (size, 1, 3), generator=random) * 2.0 - 1
    pool = batch.pop("pool")
    picks = torch.randint(pool.shape[2], (size, pool.shape[1], 1, 1), generator=random)
    steps = batch.pop("voxel")[:, None, None] * (0.3 + 0.7 * torch.rand(size, pool.shape[1], 1, generator=random))
    return batch | {
        "seats": batch["seats"] * signs,
        "surface": batch["surface"] * signs.repeat(1, 1, 2)[:, None],
        "points": pool.take_along_dim(picks, 2)[:, :, 0] * signs,
        "steps": steps,
    }


def sample_fields(network: SkinningNetwork, batch: Batch, count: int) -> FieldSamples:
    """Differences over a voxel, rather than derivatives at a point, also see a field that jumps."""
    encoding = network.encode(batch["seats"], batch["masses"], batch["surface"], count)
    corners, steps = _TETRAHEDRON.to(batch["points"].device), batch["steps"][..., None]
    stencils = batch["points"][:, :, None] + steps * corners
    values = network.decode(encoding, stencils.flatten(1, 2))[0].unflatten(1, (-1, 4))
    return FieldSamples(batch["points"], batch["volumes"], values.mean(2), corners.T @ values / (4 * steps))


def losses(fields: FieldSamples, nonlinearity: float, random: torch.Generator) -> Tensor:
    """(3,) elastic, smoothness and orthogonality. Logarithms keep spindly shapes from drowning out stout ones."""
    energies = [elastic_energy(fields, nonlinearity, random), smoothness(fields)]
    return torch.stack([*(energy.clamp_min(1e-12).log().mean() for energy in energies), orthogonality(fields).mean()])
