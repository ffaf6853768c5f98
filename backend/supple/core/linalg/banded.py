"""Quadratic programs over a stretch of frames, in which each frame is coupled only to its neighbours."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import cho_solve_banded, cholesky_banded

from ..arrays import Bools, Floats

_MOST_STEPS = 60  # most programs take 8; one with a task out of reach takes many
_START, _GAP = 30.0, 3e-5  # the mean product of room and force, at first and at last
_HARD = 1e5  # the strength of a bound


@dataclass(frozen=True)
class Program:
    """Minimise ½ xᵀHx + gᵀx + Σ strength · max(0, −(row · x + slack)) over x (F, D) within its bounds.

    A constraint that costs more than its strength to meet is left unmet, so a contradiction distorts only so much.
    """

    blocks: Floats  # (F, D, D) on the diagonal of H
    next_blocks: Floats  # (F − 1, D, D) between a frame and the next
    after_next: Floats  # (F − 2, D) the diagonal between a frame and the next but one
    gradient: Floats  # (F, D)
    rows: Floats  # (F, R, D)
    slacks: Floats  # (F, R)
    strengths: Floats  # (F, R)
    lowest: Floats  # (F, D)
    highest: Floats  # (F, D)
    free: Bools  # (F, D); the others stay at zero


def solve_program(program: Program) -> Floats:
    """By Mehrotra's interior-point method, with one banded factorisation a step."""
    free, (count, size) = program.free, program.free.shape
    rows, row_count = program.rows * free[:, None], program.rows.shape[1]
    blocks = program.blocks * (free[:, :, None] & free[:, None]) + ~free[..., None] * np.eye(size)
    next_blocks = program.next_blocks * (free[:-1, :, None] & free[1:, None])
    band = _Band(blocks, next_blocks, program.after_next * (free[:-2] & free[2:]))
    bounds = (np.where(free, bound, 1.0) for bound in (-program.lowest, program.highest))
    slacks = np.concatenate([program.slacks, *bounds], 1)
    strengths = np.concatenate([program.strengths, np.full((count, 2 * size), _HARD)], 1)

    def constraints(x: Floats) -> Floats:
        return np.concatenate([(rows @ x[..., None])[..., 0], x, -x], 1)

    def pull(forces: Floats) -> Floats:
        along_rows, up, down = np.split(forces, [row_count, row_count + size], 1)
        total: Floats = ((along_rows[:, None] @ rows)[:, 0] + up - down) * free
        return total

    if (program.slacks >= 0).all():  # then nothing may bind, and one factorisation tells
        band.factorise(np.zeros_like(blocks), np.zeros(free.shape))
        if (constraints(x := band.solve(-program.gradient * free)) + slacks >= 0).all():
            return x

    # Each constraint has room to spare or a shortfall, a force, and the reserve of its strength beyond that force.
    room = _START / strengths + slacks / 2 + np.hypot(slacks / 2, _START / strengths)
    force = _START / room
    x = np.zeros(free.shape)
    residual: Floats = program.gradient * free - pull(force)
    state = np.stack([room, room - slacks, force, strengths - force])
    for _ in range(_MOST_STEPS):
        room, shortfall, force, reserve = state
        products = state[:2] * state[2:]
        if products.mean() < _GAP and np.abs(residual).max() < 1e-3:
            break
        stiffness = 1 / (room / force + shortfall / reserve)
        along_rows, up, down = np.split(stiffness, [row_count, row_count + size], 1)
        band.factorise(rows.swapaxes(1, 2) @ (along_rows[..., None] * rows), up + down)

        aims = -products
        for is_predictor in (True, False):
            offset = aims[0] / force - aims[1] / reserve
            move = band.solve(pull(stiffness * offset) - residual)
            more = stiffness * (offset - constraints(move))
            step = np.stack([(aims[0] - room * more) / force, (aims[1] + shortfall * more) / reserve, more, -more])
            length = 1 / max(1.0, float((-step / state).max()) / 0.97)
            if is_predictor:
                ahead = state + length * step
                centring = ((ahead[:2] * ahead[2:]).mean() / products.mean()) ** 3
                aims = centring * products.mean() - products - length * step[:2] * step[2:]
        x, state, residual = x + length * move, state + length * step, (1 - length) * residual
    return x * free


class _Band:
    """A block-banded matrix in LAPACK's lower storage, to which more is added on the diagonal before each use."""

    def __init__(self, blocks: Floats, next_blocks: Floats, after_next: Floats) -> None:
        count, size, _ = blocks.shape
        self._upper = np.triu(np.ones((size, size)))
        self._fixed, self._work = np.zeros((2, count, size, 2 * size + 1))
        self._as_blocks(self._fixed, 0)[:] = blocks * self._upper
        self._as_blocks(self._fixed, 1)[:-1] = next_blocks
        self._fixed[:-2, :, -1] = after_next

    def factorise(self, blocks: Floats, diagonal: Floats) -> None:
        self._work[:] = self._fixed
        self._as_blocks(self._work, 0)[:] += np.multiply(blocks, self._upper, out=blocks)
        self._work[..., 0] = self._work[..., 0] * (1 + 1e-12) + diagonal
        band = self._work.reshape(diagonal.size, -1).T
        self._factor = cholesky_banded(band, lower=True, overwrite_ab=True, check_finite=False)

    def solve(self, right: Floats) -> Floats:
        solution: Floats = cho_solve_banded((self._factor, True), right.ravel(), check_finite=False)
        return solution.reshape(right.shape)

    @staticmethod
    def _as_blocks(band: Floats, offset: int) -> Floats:
        """A view of the blocks this far from the diagonal. Below the diagonal it runs into the row before."""
        (count, size, _), (frame, row, column) = band.shape, band.strides
        return as_strided(band[..., offset * size :], (count, size, size), (frame, row - column, column))
