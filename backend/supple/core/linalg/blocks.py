"""Cholesky's method on a symmetric matrix of dense blocks, most of which are zero."""

from itertools import combinations_with_replacement

import torch
from torch import Tensor
from torch.linalg import solve_triangular


def solve_blocks(lower: dict[tuple[int, int], Tensor], sides: list[Tensor]) -> list[Tensor] | None:
    """From the blocks at (row, column) on and below the diagonal. None if the matrix is not positive definite."""
    blocks, parts, below = dict(lower), [side.reshape(-1, 1) for side in sides], []
    for column in range(len(parts)):
        root, failed = torch.linalg.cholesky_ex(blocks[column, column])
        if failed:
            return None
        blocks[column, column], parts[column] = root, solve_triangular(root, parts[column], upper=False)
        below.append(rows := [row for row in range(column + 1, len(parts)) if (row, column) in blocks])
        for row in rows:
            blocks[row, column] = solve_triangular(root.T, blocks[row, column], upper=True, left=False)
            parts[row] = parts[row] - blocks[row, column] @ parts[column]
        for inner, row in combinations_with_replacement(rows, 2):
            product = blocks[row, column] @ blocks[inner, column].T
            blocks[row, inner] = blocks[row, inner] - product if (row, inner) in blocks else -product
    for column in reversed(range(len(parts))):
        for row in below[column]:
            parts[column] = parts[column] - blocks[row, column].T @ parts[row]
        parts[column] = solve_triangular(blocks[column, column].T, parts[column], upper=True)
    return [part.view_as(side) for part, side in zip(parts, sides, strict=True)]
