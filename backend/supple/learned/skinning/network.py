"""The network that gives any shape its handles, after PhysSkin++.

Tokens seated in the volume read the surface points round them. Handle tokens compete for those, which gives each a
first field. Transformer blocks then rework the tokens and, through the same attention, the fields. A query point
attends to the tokens, and a residual MLP turns what it read into one weight per handle.

Every attention has a learned Gaussian falloff with distance. That lets a small network carry over to new shapes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from .settings import MOST_HANDLES

_WIDTH, _HEADS, _BLOCKS, _ROUNDS = 64, 3, 6, 3
_KEY, _VALUE, _READERS = 22, 16, 2
_MONOMIALS = 10


@dataclass(frozen=True)
class Encoding:
    """B shapes with m handles, ready to be asked about any point."""

    keys: Tensor  # (B, readers, T, 10)
    values: Tensor  # (B, readers, T, value + m - 1)
    handles: Tensor  # (B, m - 1, width)
    mean: Tensor  # (B, 1, m - 1)
    mixing: Tensor  # (B, m - 1, m - 1)


class SkinningNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.surface = _mlp(8, 32, _WIDTH + 1)
        self.seat = _mlp(6, _WIDTH, _WIDTH)
        self.first = _Block()
        self.handle_tokens = nn.Parameter(0.2 * torch.randn(MOST_HANDLES, _WIDTH))
        self.rounds = nn.ModuleList(_HandleRound() for _ in range(_ROUNDS))
        self.blocks = nn.ModuleList(_Block() for _ in range(_BLOCKS))
        self.offer = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _READERS * (_MONOMIALS + _VALUE)))
        self.read = nn.Linear(_READERS * _VALUE, _WIDTH // 2)
        self.residual = nn.ModuleList(_mlp(_WIDTH // 2, _WIDTH // 2, _WIDTH // 2) for _ in range(2))
        self.gates = nn.Linear(_WIDTH // 2, _READERS)
        self.own = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH // 2))

    def encode(self, seats: Tensor, masses: Tensor, surface: Tensor, count: int) -> Encoding:
        """A batch of sketches, for `count` handles, the constant one included."""
        distances = torch.cdist(seats, seats)
        near = distances.topk(3, largest=False).values[..., 1:].mean((1, 2))[:, None, None]  # between tokens
        far = 2 * (distances[..., :count].amin(2) * masses).sum(1)[:, None, None]  # between handles
        tokens = self._read_surface(seats, masses, surface, near, far)
        reaches = near * (far / near) ** torch.linspace(0.0, 0.8, _HEADS, device=seats.device)[:, None]
        tokens = self.first(tokens, tokens[..., :0], seats, reaches)[0]

        handles, centres = self.handle_tokens[:count].expand(len(seats), -1, -1), seats[:, :count]
        for attend in self.rounds:
            handles, centres, fields = attend(handles, centres, tokens, seats, masses, far)
        fields = fields[..., 1:]  # they sum to 1, so the constant handle stands in for the first
        for block in self.blocks:
            mean, mixing = _standardising(fields, masses)
            tokens, fields = block(tokens, (fields - mean) @ mixing, seats, reaches)

        shapes, values = self.offer(tokens).unflatten(2, (_READERS, -1)).transpose(1, 2).split([_MONOMIALS, _VALUE], 3)
        keys = _gaussians(seats, shapes, reaches[:, :_READERS])
        values = torch.cat([values, fields[:, None].expand(-1, _READERS, -1, -1)], 3)
        own = self.own(handles[:, 1:])
        plain = Encoding(keys, values, own, torch.zeros_like(mean), torch.eye(count - 1, device=seats.device))
        return Encoding(keys, values, own, *_standardising(self.decode(plain, seats)[0], masses))

    def decode(self, encoding: Encoding, points: Tensor) -> tuple[Tensor, Tensor]:
        """(B, P, m - 1) weights at (B, P, 3) points, without the constant handle; and the MLP's (B, P, C) features."""
        queries = _monomials(points)[:, None].expand(-1, _READERS, -1, -1)
        read = _attend(queries, encoding.keys, encoding.values).transpose(1, 2)
        features = self.read(read[..., :_VALUE].flatten(2))
        for layer in self.residual:
            features = features + layer(features)
        gates = 1 / _READERS + self.gates(features)
        weights = (gates[..., None] * read[..., _VALUE:]).sum(2) + 0.02 * features @ encoding.handles.mT
        return (weights - encoding.mean) @ encoding.mixing, features

    def _read_surface(self, seats: Tensor, masses: Tensor, surface: Tensor, near: Tensor, far: Tensor) -> Tensor:
        offsets, normals = (surface[..., :3] - seats[:, :, None]) / near[..., None], surface[..., 3:]
        depths = (offsets * normals).sum(-1, keepdim=True)
        seen = self.surface(torch.cat([offsets, normals, depths, offsets.norm(dim=-1, keepdim=True)], -1))
        gathered = (seen[..., :1].softmax(2) * seen[..., 1:]).sum(2)
        sizes = torch.cat([near, far / near], -1).log().expand(-1, seats.shape[1], -1)
        own = torch.cat([seats, sizes, (masses[..., None] * masses.shape[1] + 0.02).log()], -1)
        tokens: Tensor = gathered + self.seat(own)
        return tokens


class _Block(nn.Module):
    """Self-attention that also carries the fields: each token moves its weights towards, or from, what it sees."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _HEADS * (2 * _KEY + _MONOMIALS + _VALUE)))
        self.merge = nn.Linear(_HEADS * (_VALUE + 4), _WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(_WIDTH), _mlp(_WIDTH, 2 * _WIDTH, _WIDTH))
        self.gates = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _HEADS))

    def forward(self, tokens: Tensor, fields: Tensor, seats: Tensor, reaches: Tensor) -> tuple[Tensor, Tensor]:
        parts = self.project(tokens).unflatten(2, (_HEADS, -1)).transpose(1, 2)
        queries, keys, shapes, values = parts.split([_KEY, _KEY, _MONOMIALS, _VALUE], 3)
        places = _monomials(seats)[:, None].expand(-1, _HEADS, -1, -1)
        carried = torch.cat([seats, fields], 2)[:, None]
        read = _attend(
            torch.cat([queries / _KEY**0.5, places], 3),
            torch.cat([keys, _gaussians(seats, shapes, reaches)], 3),
            torch.cat([values, carried.expand(-1, _HEADS, -1, -1)], 3),
        )
        moved = read[..., _VALUE:] - carried
        drift, change = moved[..., :3] / reaches[..., None], moved[..., 3:]
        roughness = (change.square().sum(3, keepdim=True) / max(change.shape[3], 1) + 1e-4).sqrt()
        tokens = tokens + self.merge(torch.cat([read[..., :_VALUE], drift, roughness], 3).transpose(1, 2).flatten(2))
        tokens = tokens + self.mlp(tokens)
        return tokens, fields + (self.gates(tokens).mT[..., None] * change).sum(1)


class _HandleRound(nn.Module):
    """Handle tokens attend to the shape. The softmax runs over the handles, so that they share it out."""

    def __init__(self) -> None:
        super().__init__()
        self.ask = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _KEY + _MONOMIALS))
        self.answer = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _KEY + 1 + _VALUE))
        self.update = _mlp(_WIDTH + _VALUE + 7, _WIDTH, _WIDTH)

    def forward(
        self, handles: Tensor, centres: Tensor, tokens: Tensor, seats: Tensor, masses: Tensor, reach: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        queries, shapes = self.ask(handles).split([_KEY, _MONOMIALS], 2)
        keys, votes, values = self.answer(tokens).split([_KEY, 1, _VALUE], 2)
        falloffs = _gaussians(centres, shapes[:, None], 0.7 * reach)[:, 0]
        logits = keys @ queries.mT / _KEY**0.5 + _monomials(seats) @ falloffs.mT
        fields = (logits - logits.amax(2, keepdim=True).detach()).clamp_min(-20.0).softmax(2)
        claims = (fields * masses[..., None].sqrt() * votes.clamp(-5.0, 5.0).exp()).mT
        totals = claims.sum(2, keepdim=True)
        gathered = claims @ torch.cat([values, seats, seats.square()], 2) / totals
        values, centres, squares = gathered.split([_VALUE, 3, 3], 2)
        spread, share = (squares - centres.square()) / reach**2, totals / totals.mean(1, keepdim=True)
        return handles + self.update(torch.cat([handles, values, centres, spread, share], 2)), centres, fields


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ELU(), nn.Linear(hidden, outputs))


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Padded to one width, which the fused kernels ask for."""
    width = max(keys.shape[3], values.shape[3])
    asking, answering, carried = (pad(part, (0, width - part.shape[3])) for part in (queries, keys, values))
    return scaled_dot_product_attention(asking, answering, carried, scale=1.0)[..., : values.shape[3]]


def _monomials(points: Tensor) -> Tensor:
    return torch.cat([points.square(), points * points.roll(1, -1), points, torch.ones_like(points[..., :1])], -1)


def _gaussians(centres: Tensor, shapes: Tensor, reaches: Tensor) -> Tensor:
    """(B, H, T, 10) coefficients of the monomials in the logarithm of a Gaussian near each of (B, T, 3) centres.

    (B, H, T, 10) `shapes` stretch, shear, shift and raise them, from spheres of (B, H, 1) `reaches`.
    """
    stretch, shear, shift, height = shapes.split([3, 3, 3, 1], 3)
    reaches = reaches[..., None]
    # Row i of the metric's root is stretch[i] at column i, and shear[i] at column i - 1.
    stretch = (0.5 * stretch.clamp(-4.0, 3.0)).exp() / reaches
    shear = 0.5 * shear / reaches
    centres = centres[:, None] + 0.3 * reaches * shift
    rooted = stretch * centres + shear * centres.roll(1, 3)
    squares = stretch.square() + shear.square().roll(-1, 3)
    linear = stretch * rooted + (shear * rooted).roll(-1, 3)
    return torch.cat([-squares, -2 * stretch * shear, 2 * linear, height - rooted.square().sum(3, keepdim=True)], 3)


def _standardising(fields: Tensor, masses: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of (B, T, m) fields, and a mix that makes the rest orthonormal."""
    mean = masses[:, None] @ fields
    return mean, whitening(fields - mean, masses)


def whitening(fields: Tensor, masses: Tensor) -> Tensor:
    """(B, m, m) mixes that make (B, T, m) fields orthonormal. They leave the fields' span as it is."""
    gram = fields.mT * masses[:, None] @ fields
    identity = torch.eye(fields.shape[2], device=fields.device)
    floor = 1e-5 * gram.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-12
    root = torch.linalg.cholesky_ex(gram + floor * identity).L
    mixing: Tensor = torch.linalg.solve_triangular(root, identity, upper=False).mT
    return mixing
