"""Quadratic programs over a stretch of frames, in which each frame is coupled only to its neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from ..arrays import Bools, Floats

_MOST_STEPS, _GAP = 25, 2e-7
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

    # Each constraint has room to spare or a shortfall, a force, and the reserve of its strength beyond that force.
    room = np.maximum(slacks, 0.0) + 0.02
    force = np.minimum(0.004 / room, strengths / 2)
    x, residual = np.zeros(free.shape), program.gradient * free - pull(force)
    state = np.stack([room, 0.004 / (strengths - force), force, strengths - force])
    for _ in range(_MOST_STEPS):
        room, shortfall, force, reserve = state
        products = state[:2] * state[2:]
        mismatch = constraints(x) + slacks + shortfall - room
        if products.mean() < _GAP and np.abs(mismatch).max() < 1e-5:
            break
        stiffness = 1 / (room / force + shortfall / reserve)
        along_rows, up, down = np.split(stiffness, [row_count, row_count + size], 1)
        band.factorise(rows.swapaxes(1, 2) @ (along_rows[..., None] * rows), up + down)

        aims = -products
        for is_predictor in (True, False):
            offset = aims[0] / force - aims[1] / reserve - mismatch
            move = band.solve(pull(stiffness * offset) - residual)
            more = stiffness * (offset - constraints(move))
            step = np.stack([(aims[0] - room * more) / force, (aims[1] + shortfall * more) / reserve, more, -more])
            length = 1 / max(1.0, float((-step / state).max()) / 0.995)
            if is_predictor:
                ahead = state + length * step
                centring = ((ahead[:2] * ahead[2:]).mean() / products.mean()) ** 2
                aims = centring * products.mean() - products - length * step[:2] * step[2:]
        x, state, residual = x + length * move, state + length * step, (1 - length) * residual
    return x * free


class _Band:
    """A block-banded matrix in LAPACK's lower storage, to which more is added on the diagonal before each use."""

    def __init__(self, blocks: Floats, next_blocks: Floats, after_next: Floats) -> None:
        count, size, _ = blocks.shape
        self._size = size
        self._fixed = np.zeros((count, size, 3 * size + 1))
        self._fixed[..., :size], self._fixed[:-1, :, size : 2 * size] = blocks, next_blocks
        self._fixed[:-2, np.arange(size), 2 * size + np.arange(size)] = after_next

    def factorise(self, blocks: Floats, diagonal: Floats) -> None:
        size, rows = self._size, self._fixed.copy()
        rows[..., :size] += blocks
        frame, row, column = rows.strides
        sheared = np.lib.stride_tricks.as_strided(rows, (len(rows), size, 2 * size + 1), (frame, row + column, column))
        band = sheared.reshape(-1, 2 * size + 1).copy()
        band[:, 0] = band[:, 0] * (1 + 1e-12) + diagonal.ravel()
        self._factor = cholesky_banded(band.T, lower=True, overwrite_ab=True, check_finite=False)

    def solve(self, right: Floats) -> Floats:
        solution: Floats = cho_solve_banded((self._factor, True), right.ravel(), check_finite=False)
        return solution.reshape(right.shape)
