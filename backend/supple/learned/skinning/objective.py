"""The self-supervised losses of PhysSkin++, and the ConFIG rule that weighs them against each other."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...physics.material import NeoHookean
from .tuning import FIELD_AMPLITUDE, TRANSFORM_COUNT, TRANSFORM_SPREAD

_MATERIAL = NeoHookean(poisson_ratio=0.3)


@dataclass(frozen=True)
class FieldSamples:
    """m weights, without the constant one, at Q cubature points of B shapes."""

    points: Tensor  # (B, Q, 3), within about 1 of the origin
    volumes: Tensor  # (B, Q), summing to 1
    weights: Tensor  # (B, Q, m)
    gradients: Tensor  # (B, Q, 3, m)

    def normalised(self) -> "FieldSamples":
        """With columns of unit length, so that shrinking a field cannot lower any loss."""
        scales = (self.volumes[:, None] @ self.weights.square() + 1e-12).rsqrt()
        return FieldSamples(self.points, self.volumes, self.weights * scales, self.gradients * scales[:, None])


def smoothness(fields: FieldSamples) -> Tensor:
    """(B,) mean squared gradient."""
    return (fields.volumes * fields.gradients.square().sum((2, 3))).sum(1)


def orthogonality(fields: FieldSamples) -> Tensor:
    """(B,) squared distance of the Gram matrix, with the constant handle, from the identity; per handle."""
    weights = torch.cat([torch.ones_like(fields.weights[..., :1]), fields.weights], 2)
    gram = weights.mT * fields.volumes[:, None] @ weights
    return (gram - torch.eye(gram.shape[1], device=gram.device)).square().sum(2).mean(1)


def elastic_energy(fields: FieldSamples, nonlinearity: float, random: torch.Generator) -> Tensor:
    """(B,) under random transforms. From 0 to 1, `nonlinearity` blends linear elasticity into Neo-Hookean."""
    batch, _, count = fields.weights.shape
    transforms = torch.randn(batch, count, TRANSFORM_COUNT, 3, 4, generator=random).to(fields.points.device)
    transforms *= TRANSFORM_SPREAD * FIELD_AMPLITUDE
    places = torch.cat([fields.points, torch.ones_like(fields.points[..., :1])], 2)
    carried = torch.einsum("bqm,bmtij->ijbtq", fields.weights, transforms[..., :3])
    slopes = (fields.gradients[..., None] * places[:, :, None, None]).flatten(3)
    sheared = torch.einsum("bqjn,bnti->ijbtq", slopes, transforms.permute(0, 1, 4, 2, 3).flatten(1, 2))
    gradients = (carried + sheared).flatten(2)
    strains = (gradients + gradients.transpose(0, 1)) / 2
    linear = strains.square().sum((0, 1)) + _MATERIAL.lame_ratio / 2 * strains.diagonal().sum(1).square()
    energies = linear + nonlinearity * _MATERIAL.beyond_linear(gradients)[0]
    return (energies.view(batch, TRANSFORM_COUNT, -1).mean(1) * fields.volumes).sum(1)


def conflict_free_mix(products: Tensor) -> Tensor:
    """ConFIG: (L,) factors for L gradients, given their inner products. The sum makes one acute angle with each."""
    lengths = products.diagonal().sqrt().clamp_min(1e-12)
    cosines = products / lengths / lengths[:, None]
    identity = torch.eye(len(lengths), device=lengths.device)
    mix = torch.linalg.solve(cosines + 1e-3 * identity, torch.ones_like(lengths))
    mix = mix / (mix @ cosines @ mix).sqrt()
    factors: Tensor = (lengths * (cosines @ mix)).sum() * mix / lengths
    return factors
