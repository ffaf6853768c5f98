"""The barrier and Coulomb friction of a step's contacts, as a function of the bodies' changes."""

from itertools import product

import numpy as np
import torch
from torch import Tensor

from ..elastic.barrier import barrier, barrier_response
from .body import Body, Inertia
from .collisions import Touch

_STIFFNESS = 1.0  # of one contact, against the body's inertia over the step
_CREEP = 0.1  # margins a second: what sticks may slip this fast
_LOAD_UPDATES = (
    10  # after so many of Newton's iterations friction keeps its loads, so that it cannot go round in circles
)


class Contacts:
    """Lengths are in margins, the width of each contact's barrier."""

    def __init__(self, touches: list[Touch], inertias: dict[Body, Inertia], columns: dict[Body, slice]) -> None:
        self._blocks: list[tuple[slice, list[tuple[slice, Tensor]]]] = []
        known, gaps, constants, count = [], [], [], 0
        step = next(iter(inertias.values())).step
        for touch in touches:
            margin = min(body.skin.margin for body in touch.rows)
            mass = 1 / sum(1 / body.mass for body in touch.rows)
            friction = np.prod([body.given.settings.friction for body in touch.rows]) ** (1 / len(touch.rows))
            by_pins = sum(rows @ (inertias[body].start - body.coordinates) for body, rows in touch.rows.items())
            known.append((by_pins - torch.from_numpy(touch.moved)) / margin)
            gaps.append(touch.gaps / margin)
            constants.append(np.tile([_STIFFNESS * mass * (step.rate * margin) ** 2, friction], (len(touch.gaps), 1)))
            parts = [(columns[body], rows[:, : body.free] / margin) for body, rows in touch.rows.items()]
            self._blocks.append((slice(count, count := count + len(touch.gaps)), parts))
        self._known, self._normals = torch.cat(known), torch.from_numpy(np.concatenate([t.normals for t in touches]))
        self._scales, self._friction = torch.from_numpy(np.concatenate(constants).T.copy())
        found = torch.from_numpy(np.concatenate(gaps))
        # What overlaps is let out by a margin a step, without friction, rather than thrown out at once.
        self._was_clear, self._gaps = found > 0, found.clamp_min(0.0)
        self._friction = self._friction * self._was_clear
        self._creep = _CREEP * step.seconds
        self._loads = self._friction * self._scales * barrier_response(self._gaps)[0]
        self._iterations = 0
        self._sliding = torch.zeros_like(self._known)  # friction's direction, as a variable of its own
        self._last: tuple[Tensor, Tensor] | None = None

    def gaps(self, change: Tensor) -> Tensor:
        return self._motion(change)[0]

    def touching(self, change: Tensor) -> list[bool]:
        """For each of the touches."""
        gaps = self.gaps(change)
        return [bool((gaps[span] < 1).any()) for span, _ in self._blocks]

    def stiffen(self, change: Tensor) -> bool:
        """Raise the barrier if something has been driven through it, and say whether that was so."""
        is_through = bool(((self.gaps(change) < 0) & self._was_clear).any())
        if is_through:
            self._scales, self._iterations = 8 * self._scales, 0
        return is_through

    def energy(self, change: Tensor) -> Tensor:
        gaps, _, speeds = self._motion(change)
        return self._scales @ barrier(gaps) + self._loads @ speeds

    def add_to(self, change: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
        """Add their part to a (K, 3) gradient and a (K, 3, K, 3) Hessian, and return their energy."""
        gaps, slips, speeds = self._motion(change)
        forces, stiffnesses = (self._scales * part for part in barrier_response(gaps))
        if 0 < self._iterations < _LOAD_UPDATES:
            self._loads = self._friction * forces
        self._iterations += 1
        self._follow(slips, speeds)

        active = ((stiffnesses > 0) | (self._loads > 0)).nonzero()[:, 0]
        normals, directions = self._normals[active], slips[active] / speeds[active, None]
        pushes = self._loads[active, None] * directions - forces[active, None] * normals
        along, turning = normals[:, :, None] * normals[:, None], self._sliding[active, :, None] * directions[:, None]
        across = torch.eye(3) - along - (turning + turning.mT) / 2
        blocks = stiffnesses[active, None, None] * along + (self._loads / speeds)[active, None, None] * across
        bounds = torch.searchsorted(
            active, torch.tensor([[span.start, span.stop] for span, _ in self._blocks])
        ).tolist()
        for (span, parts), (first, last) in zip(self._blocks, bounds, strict=True):
            parts = [(columns, rows[active[first:last] - span.start]) for columns, rows in parts if last > first]
            for columns, rows in parts:
                gradient[columns].addmm_(rows.T, pushes[first:last])
            for (columns, rows), (others, other_rows) in product(parts, parts):
                if columns.start >= others.start:  # Cholesky reads the lower half alone
                    weighted = (blocks[first:last].view(-1, 9, 1) * other_rows[:, None]).flatten(1)
                    hessian[columns, :, others] += (rows.T @ weighted).view(rows.shape[1], 3, 3, -1).transpose(2, 3)
        return self._scales @ barrier(gaps) + self._loads @ speeds

    def _motion(self, change: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(n,) gaps, (n, 3) slips along the surfaces, and their (n,) smoothed lengths."""
        parted = self._known.clone()
        for span, parts in self._blocks:
            for columns, rows in parts:
                parted[span].addmm_(rows, change[columns])
        opened = torch.linalg.vecdot(parted, self._normals)
        slips = parted.addcmul(opened[:, None], self._normals, value=-1)
        return self._gaps + opened, slips, (torch.linalg.vecdot(slips, slips) + self._creep**2).sqrt()

    def _follow(self, slips: Tensor, speeds: Tensor) -> None:
        """Chan, Golub and Mulet's primal-dual update. Plain Newton overshoots the kink between sticking and sliding."""
        if self._last:
            before, speeds_before = self._last
            growth = torch.linalg.vecdot(before, slips - before) / speeds_before
            sliding = (slips - self._sliding * growth[:, None]) / speeds_before[:, None]
            self._sliding = sliding / sliding.norm(dim=1, keepdim=True).clamp_min(1.0)
        self._last = slips, speeds
