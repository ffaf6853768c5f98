"""Fixed pinhole cameras and what they record, in OpenCV's conventions: X is right, Y down and Z ahead."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...core.arrays import Bools, Floats, Ints, unit
from ...core.errors import SuppleError
from ...rig.rotations import transform_points

# From (N, 3) points and their (N, 3) colours to whether each belongs to the object of interest.
Focus: TypeAlias = Callable[[Floats, Floats], Bools]

MOST_PIXELS = 4_000_000  # of all cameras together
_HALF_VIEW = np.radians(20)


@dataclass(frozen=True, eq=False)
class Cameras:
    intrinsics: Floats  # (C, 3, 3); the centre of the top left pixel is (0, 0)
    placements: Floats  # (C, 4, 4), camera to world
    size: tuple[int, int]  # height and width

    def __post_init__(self) -> None:
        if len(self.placements) * self.size[0] * self.size[1] > MOST_PIXELS:
            raise SuppleError(f"The cameras have over {MOST_PIXELS:,} pixels together: use fewer, or smaller images")

    @classmethod
    def round_about(cls, centre: Floats, radius: float, pixels: int) -> "Cameras":
        """Four, a little above and below one another, that each see all of a sphere."""
        turns, rises = np.radians([25, 115, 205, 295]), np.radians([40, 20, 40, 20])
        ahead = -np.stack([np.cos(turns) * np.cos(rises), np.sin(turns) * np.cos(rises), np.sin(rises)], 1)
        right, placements = unit(np.cross(ahead, [0, 0, 1])), np.tile(np.eye(4), (4, 1, 1))
        places = centre - ahead * radius / np.sin(_HALF_VIEW)
        placements[:, :3] = np.stack([right, np.cross(ahead, right), ahead, places], -1)
        focal, middle = pixels / 2 / np.tan(_HALF_VIEW), (pixels - 1) / 2
        return cls(np.tile([[focal, 0, middle], [0, focal, middle], [0, 0, 1]], (4, 1, 1)), placements, (pixels,) * 2)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.placements), *self.size

    @property
    def projections(self) -> Floats:
        """(C, 3, 4): from the world to column and row, each times depth, and depth."""
        return self.intrinsics @ np.linalg.inv(self.placements)[:, :3]

    def back_project(self, pixels: Ints, depths: Floats) -> Floats:
        """(N, 3) from flat indices into all the images."""
        cameras, rows, columns = np.unravel_index(pixels, self.shape)
        inverses = self.placements[:, :3].copy()
        inverses[..., :3] = inverses[..., :3] @ np.linalg.inv(self.intrinsics)
        return transform_points(inverses[cameras], np.stack([columns * depths, rows * depths, depths], 1))

    def footprints(self, pixels: Ints, depths: Floats) -> Floats:
        """(N,) how wide those pixels are in the world."""
        widths: Floats = depths / self.intrinsics[pixels // (self.size[0] * self.size[1]), 0, 0]
        return widths


@dataclass(frozen=True, eq=False)
class View:
    """What all the cameras record at one moment."""

    colours: Floats  # (C, H, W, 3), from 0 to 1
    depths: Floats  # (C, H, W) along Z; infinite where there is nothing, and NaN where it is not known


@dataclass(frozen=True, eq=False)
class Footage:
    name: str
    cameras: Cameras
    frame_count: int
    fps: float
    view: Callable[[int], View]  # of a frame, from 0
