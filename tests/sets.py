"""Blocks and ground, as obstacles."""

from itertools import product

import numpy as np

from supple import Obstacle

_FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def block(low, high, flipped=False):
    triangles = np.array(_FACES)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
    corners = np.array(list(product(*zip(low, high, strict=True))), float)
    return Obstacle("Block", triangles[:, :: -1 if flipped else 1], corners[None])


def sheet(height, low, high, count=2):
    """Open ground over a square, whose height is a function of x and y."""
    x, y = np.meshgrid(np.linspace(low, high, count), np.linspace(low - high, high - low, count) / 2)
    first = np.arange(count**2).reshape(count, count)[:-1, :-1].reshape(-1, 1, 1)
    triangles = (first + np.array([[0, 1, count + 1], [0, count + 1, count]])).reshape(-1, 3)
    return Obstacle("Ground", triangles, np.stack([x, y, height(x, y)], -1).reshape(1, -1, 3))
