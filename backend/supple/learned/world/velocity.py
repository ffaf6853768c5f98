"""The divergence-free velocity field: its basis, the network that weighs it, and its integrator."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.linalg import cross
from torch.nn.functional import cross_entropy

from .tuning import MOST_PART_STEPS

MOST_PARTS = 8
_OCTAVES = 4


def basis(points: Tensor) -> Tensor:
    """(N, 6, 3): three translations, and the three fields x × e."""
    axes = torch.eye(3, dtype=points.dtype, device=points.device).expand(len(points), 3, 3)
    return torch.cat([axes, cross(points[:, None].expand_as(axes), axes)], 1)


def velocities(points: Tensor, twists: Tensor) -> Tensor:
    """(N, 3): the basis, weighed by (N, 6). The last three are minus the angular velocity about the origin."""
    weighed: Tensor = twists[:, :3] + cross(points, twists[:, 3:])
    return weighed


def midpoint_step(points: Tensor, twists: Callable[[float], Tensor], time: float, step: float) -> Tensor:
    halfway = points + step / 2 * velocities(points, twists(time))
    return points + step * velocities(halfway, twists(time + step / 2))


class VelocityNetwork(nn.Module):
    """An MLP turns a Gaussian's first place into a code, and its twist is that code times a matrix of the time.

    The code is its share in each part of what moves, and the matrix holds the twist of each part.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(3 + 6 * _OCTAVES, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, MOST_PARTS)
        )

    def forward(self, places: Tensor, part_count: int) -> Tensor:
        """(N, parts) codes, from (N, 3) places within about one of the origin."""
        return self._scores(places, part_count).softmax(1)

    def learn_parts(self, places: Tensor, parts: Tensor, part_count: int) -> None:
        """A first guess, from what hangs together."""
        optimiser = torch.optim.Adam(self.parameters(), 0.02)
        for _ in range(MOST_PART_STEPS):
            losses = cross_entropy(self._scores(places, part_count), parts, reduction="none")
            if losses.max() < 0.002:
                break
            optimiser.zero_grad()
            losses.mean().backward()
            optimiser.step()

    def _scores(self, places: Tensor, part_count: int) -> Tensor:
        phases = torch.cat([places * 2 ** (octave + 1) for octave in range(_OCTAVES)], 1)
        scores: Tensor = self.layers(torch.cat([places, phases.sin(), phases.cos()], 1))
        return scores[:, :part_count]
