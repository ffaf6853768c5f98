"""The real shapes, as the benchmarks of neural skinning and Soft Body want them."""

import igl
import numpy as np
from scipy.spatial.transform import Rotation

from models.skinning.dataset import mesh_files, read_mesh
from supple import Shape

from .common import ASSETS


def shape_names() -> list[str]:
    folder = ASSETS / "shapes"
    return sorted(path.stem for testing in (False, True) for path in mesh_files(folder, for_testing=testing))


def load_shape(name: str) -> Shape:
    return read_mesh(next((ASSETS / "shapes").glob(f"{name}.*")))


def placed(shape: Shape, at: tuple[float, float, float], tilt: float = 0.0) -> Shape:
    """One metre long, with Z up, and with its lowest point at `at`."""
    points = Rotation.from_rotvec(tilt * np.array([0.8, 0.5, 0.3])).apply(shape.points[:, [0, 2, 1]] * [1, -1, 1])
    points = (points - (points.min(0) + points.max(0)) / 2) / np.ptp(points, axis=0).max()
    return Shape(shape.name, points - [0, 0, points[:, 2].min()] + at, shape.triangles)


def with_vertices(shape: Shape, count: int) -> Shape:
    """Subdivided until it has about so many; its last faces are split in three to make up the number."""
    points, triangles = shape.points, shape.triangles
    while len(points) + len(igl.edges(triangles)) <= count:
        points, triangles = igl.upsample(points, triangles)
    while missing := min(count - len(points), len(triangles)):
        split, middles = triangles[:missing], len(points) + np.arange(missing)
        thirds = [np.column_stack([split[:, side - 1], split[:, side], middles]) for side in range(3)]
        points, triangles = np.vstack([points, points[split].mean(1)]), np.vstack([triangles[missing:], *thirds])
    return Shape(shape.name, points, triangles)
