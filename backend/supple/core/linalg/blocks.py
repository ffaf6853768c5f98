"""Cholesky's method on a symmetric matrix of dense blocks, most of which are zero."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from torch.linalg import solve_triangular

from ..arrays import Floats
from ..kernels import Kernel

Blocks = dict[tuple[int, int], Floats]  # at (row, column), on and below the diagonal
_eliminate, _substitute, _solve = (Kernel(__file__, name) for name in ("eliminate", "substitute", "solve"))


def solve_blocks(blocks: Blocks, sides: list[Floats]) -> list[Floats] | None:
    """None if the matrix is not positive definite. It uses the blocks up."""
    if len(sides) == 1:  # the usual case, in which the bookkeeping below is worth sparing
        only = sides[0].copy()
        return [only] if _solve(blocks[0, 0], only.ravel()) else None
    parts, below = [side.flatten() for side in sides], []
    for column, part in enumerate(parts):
        if not _eliminate(root := blocks[column, column], part):
            return None
        # These products are torch's, whose threads the caller can limit.
        rows = [row for row in range(column + 1, len(parts)) if (row, column) in blocks]
        factors = {
            row: solve_triangular(torch.from_numpy(root), torch.from_numpy(blocks[row, column]), upper=True, left=False)
            for row in rows
        }
        below.append(factors)
        for row, factor in factors.items():
            torch.from_numpy(parts[row]).addmv_(factor, torch.from_numpy(part), alpha=-1)
        for inner, row in combinations_with_replacement(rows, 2):
            block = blocks.setdefault((row, inner), np.zeros((len(parts[row]), len(parts[inner]))))
            torch.from_numpy(block).addmm_(factors[row], factors[inner].T, alpha=-1)
    for column in reversed(range(len(parts))):
        for row, factor in below[column].items():
            torch.from_numpy(parts[column]).addmv_(factor.T, torch.from_numpy(parts[row]), alpha=-1)
        _substitute(blocks[column, column], parts[column])
    return [part.reshape(side.shape) for part, side in zip(parts, sides, strict=True)]
