"""RGB-D footage of moving meshes and clouds, from a plain depth buffer. It needs neither a GPU nor a renderer."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ...core.arrays import Floats, Ints, places_within
from ...core.errors import SuppleError
from ...rig.rotations import transform_points
from .cameras import Cameras, Footage, View

_MOST_BEADS = 4000
_CHUNK = 1_000_000  # pairs of a triangle and a pixel
_BEAD_CORNERS = np.concatenate([np.eye(3), -np.eye(3)])
_BEAD_FACES = np.array([[x, y, z] for x in (0, 3) for y in (1, 4) for z in (2, 5)])
_WAVES = np.array([[9.0, 4.0, -3.0], [-5.0, 10.0, 4.0], [3.0, -4.0, 11.0]])  # radians over a prop's size


@dataclass(frozen=True, eq=False)
class Prop:
    """Anything that the cameras can see. What does not change has one frame."""

    name: str
    points: Floats  # (F or 1, V, 3) in its own space
    triangles: Ints  # (T, 3); without any it is a cloud
    placements: Floats  # (F or 1, 4, 4), its own space to the world
    colour: tuple[float, float, float] = (0.8, 0.8, 0.8)

    def __post_init__(self) -> None:
        if not (np.isfinite(self.points).all() and np.isfinite(self.placements).all()):
            raise SuppleError(f"{self.name!r} has points or keys that are not numbers (NaN): repair them")

    @property
    def frame_count(self) -> int:
        return max(len(self.points), len(self.placements))

    @property
    def moves(self) -> bool:
        return self.frame_count > 1

    def since(self, frame: int) -> "Prop":
        points, placements = (each[min(frame, len(each) - 1) :] for each in (self.points, self.placements))
        return replace(self, points=points, placements=placements)

    def or_ball(self, radius: float) -> "Prop":
        """Itself, or for an empty something that can be seen."""
        if self.half_sides.any():
            return self
        scale = np.linalg.norm(self.placements[0, :3, :3], axis=0).max() or 1.0
        return replace(self, points=_BEAD_CORNERS[None] * radius / scale, triangles=_BEAD_FACES)

    def placement(self, frame: int) -> Floats:
        matrix: Floats = self.placements[min(frame, len(self.placements) - 1)]
        return matrix

    def placed(self, frame: int) -> Floats:
        """(V, 3) in the world."""
        return transform_points(self.placement(frame), self.points[min(frame, len(self.points) - 1)])

    def centre(self, frame: int) -> Floats:
        """The middle of its own bounding box, in the world; its origin if it has no points."""
        return transform_points(self.placement(frame), self._middles[min(frame, len(self._middles) - 1)])

    @cached_property
    def _middles(self) -> Floats:
        return (self.points.min(1) + self.points.max(1)) / 2 if self.points.size else np.zeros((1, 3))

    @cached_property
    def half_sides(self) -> Floats:
        """(3,) along its own axes, in the world's unit."""
        sides = np.ptp(self.points[0], axis=0) if self.points.size else np.zeros(3)
        halves: Floats = sides * np.median(np.linalg.norm(self.placements[:, :3, :3], axis=1), 0) / 2
        return halves

    @cached_property
    def solid(self) -> "Prop":
        """Itself, or for a cloud a small octahedron on each point."""
        if len(self.triangles) or self.points.shape[1] < 2:
            return self
        points = self.points[:, :: -(-self.points.shape[1] // _MOST_BEADS)]
        radius = 1.2 * np.median(KDTree(points[0]).query(points[0], 2)[0][:, 1])
        corners = (points[:, :, None] + radius * _BEAD_CORNERS).reshape(len(points), -1, 3)
        faces = (6 * np.arange(points.shape[1])[:, None, None] + _BEAD_FACES).reshape(-1, 3)
        return Prop(self.name, corners, faces, self.placements, self.colour)


def film(name: str, props: list[Prop], cameras: Cameras, frame_count: int, fps: float) -> Footage:
    """Each prop is mottled, which stands in for the detail by which a real camera sees it turn."""
    solids = [prop.solid for prop in props if len(prop.solid.triangles)]
    backdrop: list[View] = []

    def view(frame: int) -> View:
        if not backdrop:
            empty = View(np.zeros((*cameras.shape, 3), np.float32), np.full(cameras.shape, np.inf, np.float32))
            backdrop.append(_drawn_over(empty, [prop for prop in solids if not prop.moves], cameras, 0))
        return _drawn_over(backdrop[0], [prop for prop in solids if prop.moves], cameras, frame)

    return Footage(name, cameras, frame_count, fps, view)


def _drawn_over(behind: View, props: list[Prop], cameras: Cameras, frame: int) -> View:
    colours, depths = behind.colours.copy().reshape(-1, 3), behind.depths.copy().ravel()
    for prop in props:
        projected = transform_points(cameras.projections[:, None], prop.placed(frame))
        corners = projected[:, prop.triangles].reshape(-1, 3, 3)
        phases = prop.points[0] @ _WAVES.T / (np.ptp(prop.points[0], axis=0).max() or 1.0)
        lows, sides = _pixel_boxes(corners, cameras.size)
        drawn = np.flatnonzero(counts := sides.prod(1))
        for chunk in np.split(drawn, np.flatnonzero(np.diff(np.cumsum(counts[drawn]) // _CHUNK)) + 1):
            hit, rows, columns, shares, distances = _hits(corners[chunk], lows[chunk], sides[chunk])
            camera, triangle = np.divmod(chunk[hit], len(prop.triangles))
            pixels, distances = np.ravel_multi_index((camera, rows, columns), cameras.shape), distances.astype("f4")
            np.minimum.at(depths, pixels, distances)
            front = distances == depths[pixels]
            waves = np.sin(np.einsum("nc,ncw->nw", shares[front], phases[prop.triangles[triangle[front]]]))
            colours[pixels[front]] = (0.7 + 0.1 * waves.sum(1, keepdims=True)) * prop.colour
    return View(colours.reshape(behind.colours.shape), depths.reshape(behind.depths.shape))


def _pixel_boxes(corners: Floats, size: tuple[int, int]) -> tuple[Ints, Ints]:
    """The first column and row, and how many of each. A triangle that passes the camera may cover anything."""
    ahead, limit = corners[..., 2] > 1e-9, np.array(size[::-1])
    places, is_whole = corners[..., :2] / np.where(ahead, corners[..., 2], 1.0)[..., None], ahead.all(1)[:, None]
    lows = np.where(is_whole, np.ceil(places.min(1)), 0).clip(0, limit).astype(int)
    highs = np.where(is_whole, np.floor(places.max(1)) + 1, limit).clip(0, limit).astype(int)
    return lows, (highs - lows) * ahead.any(1)[:, None]


def _hits(corners: Floats, lows: Ints, sides: Ints) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """The triangle, row, column, barycentric coordinates and depth of every ray that meets a triangle."""
    counts = sides.prod(1)
    owners = np.repeat(np.arange(len(counts)), counts)
    down, across = np.divmod(places_within(counts), sides[owners, 0])
    columns, rows = lows[owners, 0] + across, lows[owners, 1] + down
    edges = np.cross(np.roll(corners, -1, 1), np.roll(corners, -2, 1))
    volumes = (edges[:, 0] * corners[:, 0]).sum(1)
    edges = edges * np.sign(volumes)[:, None, None]
    shares = edges[owners, :, 0] * columns[:, None] + edges[owners, :, 1] * rows[:, None] + edges[owners, :, 2]
    inside = (shares.min(1) >= 0) & ((totals := shares.sum(1)) > 0)
    owners, totals = owners[inside], totals[inside]
    return owners, rows[inside], columns[inside], shares[inside] / totals[:, None], np.abs(volumes[owners]) / totals
