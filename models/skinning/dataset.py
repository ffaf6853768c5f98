"""Make the training set: each shape as the network sees it, with cubature points for its losses.

pip download --no-deps -c pins.txt anny
python -m models.skinning.dataset --anny anny-*.whl --meshes FOLDER
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from supple.core.arrays import Floats
from supple.geometry.shape import Shape
from supple.geometry.voxels import Voxels, voxelise
from supple.learned.skinning.sketch import TOKENS, sketch_shape

from . import TRAINING_SET
from .bodies import Bodies
from .shapes import generate_shape

TEST_SHAPES = (
    *("bust", "cactus", "cat", "chair", "couch", "dead_tree", "fish", "hand", "koala", "mushroom", "penguin"),
    *("scorpion", "spot", "table", "toy_alien", "wingnut"),
)
_POOL = 12  # cubature points in each token's cell


@cache
def read_mesh(path: Path) -> Shape:
    mesh = trimesh.load_mesh(path, process=False)
    return Shape(path.stem, np.asarray(mesh.vertices), np.asarray(mesh.faces))


def mesh_files(folder: Path, *, for_testing: bool) -> list[Path]:
    files = sorted(path for path in folder.iterdir() if path.suffix in (".obj", ".glb", ".ply", ".stl"))
    return [path for path in files if (path.stem in TEST_SHAPES) == for_testing]


def describe(voxels: Voxels, seed: int) -> dict[str, Floats]:
    """One row of the training set. Cubature is stratified by the tokens' cells, so thin parts get their share."""
    random, sketch = np.random.default_rng(seed), sketch_shape(voxels, seed)
    some = random.choice(len(voxels.shares), 20_000, p=voxels.shares / voxels.shares.sum())
    points = sketch.local(voxels.centres[some] + random.uniform(-0.5, 0.5, (len(some), 3)) * voxels.grid.spacing)
    cells = KDTree(sketch.seats).query(points)[1]
    counts = np.bincount(cells, minlength=TOKENS)
    picks = (counts.cumsum() - counts)[:, None] + np.arange(_POOL) % np.maximum(counts, 1)[:, None]
    row = {
        "seats": sketch.seats,
        "masses": sketch.masses,
        "surface": sketch.surface,
        "pool": points[np.argsort(cells, kind="stable")[picks.clip(max=len(some) - 1)]],
        "volumes": counts / len(some),
        "voxel": np.linalg.norm(sketch.to_frame[:, 0]) * voxels.grid.spacing,
    }
    return {name: np.asarray(values, np.float32) for name, values in row.items()}


_bodies = cache(Bodies)


def _make_row(seed: int, anny: Path | None, meshes: list[Path]) -> dict[str, Floats]:
    random = np.random.default_rng(seed)
    if seed % 10 == 0 and anny:
        shape = _bodies(anny).generate(random)
    elif seed % 10 == 1 and meshes:
        shape = read_mesh(meshes[seed // 10 % len(meshes)])
    else:
        shape = generate_shape(random)
    points = shape.points * np.exp(0.15 * random.normal(size=3))
    if random.random() < 0.25:
        points = points @ Rotation.random(rng=random).as_matrix()
    return describe(voxelise(Shape(shape.name, points, shape.triangles)).bridged(), seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2400)
    parser.add_argument("--anny", type=Path, help="the anny wheel, for human bodies")
    parser.add_argument("--meshes", type=Path, help="a folder of real meshes; the test shapes in it are left out")
    parser.add_argument("--output", type=Path, default=TRAINING_SET)
    arguments = parser.parse_args()
    meshes = mesh_files(arguments.meshes, for_testing=False) if arguments.meshes else []
    with ProcessPoolExecutor() as pool:
        make = partial(_make_row, anny=arguments.anny, meshes=meshes)
        rows = list(pool.map(make, range(arguments.count), chunksize=20))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    np.savez(arguments.output, **{name: np.stack([row[name] for row in rows]) for name in rows[0]})


if __name__ == "__main__":
    main()
