"""One forward pass of the network on one shape, and its answer at any points."""

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Floats
from ...core.linalg.tensors import to_array, to_tensor
from ...geometry.voxels import Voxels
from .network import SkinningNetwork
from .sketch import sketch_shape

_CHUNK = 16_384


class Prediction:
    def __init__(self, network: SkinningNetwork, voxels: Voxels, count: int) -> None:
        self._network, self._device = network, next(network.parameters()).device
        self.sketch = sketch = sketch_shape(voxels)
        seen = [to_tensor(part, self._device)[None] for part in (sketch.seats, sketch.masses, sketch.surface)]
        with torch.no_grad():
            self._encoding = network.encode(seen[0], seen[1], seen[2], count)

    def decode(self, points: Floats) -> tuple[Tensor, Tensor]:
        """(P, m - 1) weights without the constant handle, and the (P, C) features that they were read from."""
        with torch.no_grad():
            local = to_tensor(self.sketch.local(points), self._device)
            weights, features = self._network.decode(self._encoding, local[None])
        return weights[0], features[0]

    def weights(self, points: Floats) -> Floats:
        """(P, m) at (P, 3) points. The first handle is the constant one."""
        weights = np.ones((len(points), self._encoding.handles.shape[1] + 1), np.float32)
        for start in range(0, len(points), _CHUNK):
            weights[start : start + _CHUNK, 1:] = to_array(self.decode(points[start : start + _CHUNK])[0])
        return weights
