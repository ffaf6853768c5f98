"""Neural skinning's entry point: the three bases behind one interface."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ...core.arrays import Floats
from ...core.devices import on_device
from ...core.progress import Job, Progress, span
from ...geometry.shape import Shape
from ...geometry.solid import Solid, build_solid
from ...geometry.voxels import voxelise
from .prediction import Prediction
from .settings import HandleSettings
from .spectrum import Spectrum
from .trained import trained_network

_CHUNK = 100_000  # points between two reports of progress


@dataclass(frozen=True)
class Handles:
    """Point x moves by the sum over handles of `weights[x, handle] * transform[handle] @ (x, 1)`."""

    weights: Floats  # (V, m), each with a mean square of about 1 over the volume; the first is 1 everywhere
    ratio_to_exact: float | None  # how rough they are beside the eigenmodes, if that was asked: 1 is perfect
    notes: list[str]


def compute_handles(
    shape: Shape, settings: HandleSettings | None = None, *, score: bool = False, device: str = "auto"
) -> Job[Handles]:
    """Give a shape its deformation handles. `score` also solves for the eigenmodes, to compare with them."""
    settings = settings or HandleSettings()
    notes: list[str] = []

    def compute(on: torch.device) -> Job[Handles]:
        yield Progress(0.0, "Filling the shape")
        voxels = voxelise(shape).bridged()
        yield Progress(0.2, "Finding the handles")
        weights_at: Callable[[Floats], Floats]
        if settings.basis == "NEURAL":  # which needs no elements, unless it is to be scored
            weights_at = Prediction(trained_network(on), voxels, settings.handles).weights
            if score:
                solid = build_solid(voxels)
                fields = weights_at(solid.nodes)
        else:
            solid = build_solid(voxels)
            fields = yield from span(nodal_weights(solid, solid.fill, settings, on), 0.3, 0.6)
            weights_at = lambda points: solid.interpolation(points) @ fields  # noqa: E731
        weights = np.empty((len(shape.points), settings.handles), np.float32)
        for start in range(0, len(weights), _CHUNK):
            yield Progress(0.6 + 0.3 * start / len(weights), "Weighing the points")
            weights[start : start + _CHUNK] = weights_at(shape.points[start : start + _CHUNK])
        return Handles(weights, Spectrum.of(solid).ratio_to_exact(fields) if score else None, notes)

    return (yield from on_device(device, compute, notes))


def nodal_weights(solid: Solid, stiffness: Floats, settings: HandleSettings, device: torch.device) -> Job[Floats]:
    """(N, m) at the solid's nodes. But for the neural ones, they vary least where the (E,) `stiffness` is high."""
    spectrum = Spectrum.of(solid, stiffness)
    yield Progress(0.0, "Finding the handles")
    if settings.basis == "EXACT":
        return spectrum.eigenmodes(settings.handles)
    predicted = Prediction(trained_network(device), solid.voxels, settings.handles).weights(solid.nodes)
    return predicted if settings.basis == "NEURAL" else (yield from spectrum.refine(predicted, device))
