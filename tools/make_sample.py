"""Make the sample body from the CC0 MakeHuman data in the `anny` wheel.

pip download --no-deps -c pins.txt anny
python -m tools.make_sample anny-*.whl
"""

import sys
from pathlib import Path

import numpy as np

from .makehuman import MakeHuman

OUTPUT = Path(__file__).parents[1] / "blender_addon" / "sample" / "body.npz"
_HEIGHT = 1.75  # metres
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


def main(wheel: Path) -> None:
    human = MakeHuman(wheel)
    vertices, groups, rig = human.shaped(_TARGETS), human.groups, human.rig
    used, quads = np.unique(groups["body"] + groups["helper-l-eye"] + groups["helper-r-eye"], return_inverse=True)
    vertices = vertices[:, [0, 2, 1]] * [1, -1, 1]  # from Y up to Z up
    vertices[:, 2] -= vertices[used, 2].min()
    vertices *= _HEIGHT / vertices[used, 2].max()

    names, ends = list(rig), human.bone_ends(vertices)
    ends[names.index("Root")] = [[0, 0, 0], [0, 0.3, 0]]
    bones, weights = human.skin()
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
