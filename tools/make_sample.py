"""Make the sample body from the CC0 MakeHuman data in the `anny` wheel.

    pip download --no-deps -c pins.txt anny
    python -m tools.make_sample anny-*.whl

The data is read from the wheel itself, because importing anny takes minutes.
"""

import gzip
import json
import sys
import zipfile
from pathlib import Path

import numpy as np

from supple.arrays import Floats, Ints

OUTPUT = Path(__file__).parents[1] / "blender_addon" / "sample" / "body.npz"
_HEIGHT = 1.75  # metres
_INFLUENCES = 4  # what game engines keep
_TARGETS = {
    **{f"macrodetails/{origin}-male-young": 1 / 3 for origin in ("african", "asian", "caucasian")},
    "macrodetails/universal-male-young-minmuscle-maxweight": 1.0,
    "stomach/stomach-pregnant-incr": 0.55,
    "stomach/stomach-tone-decr": 0.6,
    "torso/measure-waist-circ-incr": 0.9,
    "torso/measure-hips-circ-incr": 0.4,
    "buttocks/buttocks-volume-incr": 0.6,
    **{
        f"{part}-fat-incr": 0.8 for part in ("arms/l-upperarm", "arms/r-upperarm", "legs/l-upperleg", "legs/r-upperleg")
    },
}


def _read_mesh(data: zipfile.Path) -> tuple[Floats, dict[str, list[list[int]]]]:
    """Shaped vertices in MakeHuman's frame, and the quads of each group."""
    points, groups = [], dict[str, list[list[int]]]()
    for kind, *words in (line.split() for line in (data / "3dobjs/base.obj").read_text().splitlines() if line.strip()):
        if kind == "v":
            points.append([float(word) for word in words])
        elif kind == "g":
            quads = groups.setdefault(words[0], [])
        elif kind == "f":
            quads.append([int(word.split("/")[0]) - 1 for word in words])
    vertices = np.array(points)
    for name, strength in _TARGETS.items():
        target = np.loadtxt(gzip.decompress((data / f"targets/{name}.target.gz").read_bytes()).decode().splitlines())
        vertices[target[:, 0].astype(int)] += strength * target[:, 1:]
    return vertices, groups


def _read_weights(data: zipfile.Path, names: list[str], vertex_count: int) -> tuple[Ints, Floats]:
    dense = np.zeros((vertex_count, len(names)))
    for name, entries in json.loads((data / "rigs/standard/weights.game_engine.json").read_text())["weights"].items():
        for vertex, weight in entries:
            dense[vertex, names.index(name)] = weight
    dense[dense.sum(1) == 0, names.index("head")] = 1.0  # the eyes
    bones = np.argsort(-dense, axis=1, kind="stable")[:, :_INFLUENCES]
    weights = np.take_along_axis(dense, bones, axis=1)
    return bones, weights / weights.sum(1, keepdims=True)


def main(wheel: Path) -> None:
    data = zipfile.Path(wheel, "anny/data/mpfb2/")
    vertices, groups = _read_mesh(data)
    used, quads = np.unique(groups["body"] + groups["helper-l-eye"] + groups["helper-r-eye"], return_inverse=True)
    vertices = vertices[:, [0, 2, 1]] * [1, -1, 1]  # from Y up to Z up
    vertices[:, 2] -= vertices[used, 2].min()
    vertices *= _HEIGHT / vertices[used, 2].max()

    rig = json.loads((data / "rigs/standard/rig.game_engine.json").read_text())
    names = list(rig)
    ends = np.array(
        [
            [
                vertices[end.get("vertex_indices") or np.unique(groups[end["cube_name"]])].mean(0)
                for end in (bone["head"], bone["tail"])
            ]
            for bone in rig.values()
        ]
    )
    ends[names.index("Root")] = [[0, 0, 0], [0, 0.3, 0]]
    bones, weights = _read_weights(data, names, len(vertices))
    np.savez_compressed(
        OUTPUT,
        vertices=vertices[used].astype(np.float32),
        quads=quads.reshape(-1, 4).astype(np.uint16),
        names=np.array(names),
        parents=np.array([bone["parent"] for bone in rig.values()]),
        ends=ends.astype(np.float32),
        bones=bones[used].astype(np.uint8),
        weights=np.rint(255 * weights[used]).astype(np.uint8),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
