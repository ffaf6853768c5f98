"""The compressed PLY of PlayCanvas and SuperSplat: bit fields, within the ranges of each chunk of 256 Gaussians."""

import numpy as np

from ...core.arrays import Floats
from .gaussians import CONSTANT_HARMONIC, Gaussians, harmonic_names, with_largest

_CHUNK = 256


def decompress(name: str, tables: dict[str, np.ndarray]) -> Gaussians:
    chunks, packed = tables["chunk"], tables["vertex"]
    if len(chunks) * _CHUNK < len(packed):
        raise ValueError("it has too few chunks")

    def within(shares: Floats, *names: str) -> Floats:
        ranges = np.array([[chunks[f"{end}_{each}"] for each in names] for end in ("min", "max")]).swapaxes(1, 2)
        low, high = np.repeat(ranges, _CHUNK, axis=1)[:, : len(packed)]
        return low + shares * (high - low)

    centres = within(_shares(packed["packed_position"], 11, 10, 11), *"xyz")
    log_scales = within(_shares(packed["packed_scale"], 11, 10, 11), "scale_x", "scale_y", "scale_z")
    colours, opacities = np.hsplit(_shares(packed["packed_color"], 8, 8, 8, 8), [3])
    if "min_r" in (chunks.dtype.names or ()):
        colours = within(colours, *"rgb")
    turns = packed["packed_rotation"].astype(np.uint32)
    rotations = with_largest((_shares(turns, 10, 10, 10) - 0.5) * 2**0.5, turns >> 30)
    harmonics = np.zeros((len(packed), 0), np.float32)
    if "sh" in tables:
        levels = np.stack([tables["sh"][each] for each in harmonic_names(len(tables["sh"].dtype))], 1)
        harmonics = np.array([-4, *((np.arange(1, 255) + 0.5) / 32 - 4), 4], np.float32)[levels]
    return Gaussians.of(
        name, centres, (colours - 0.5) / CONSTANT_HARMONIC, harmonics, opacities[:, 0], log_scales, rotations
    )


def _shares(words: np.ndarray, *widths: int) -> Floats:
    """(V, fields) from 0 to 1. The last field has the lowest bits."""
    masks, shifts = 2 ** np.array(widths) - 1, sum(widths) - np.cumsum(widths)
    return ((words.astype(np.int64)[:, None] >> shifts & masks) / masks).astype(np.float32)
