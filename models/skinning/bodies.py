"""Human training shapes: MakeHuman bodies of any age and build, in random poses, whole or in part."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from supple.geometry.shape import Shape
from tools.makehuman import MakeHuman


class Bodies:
    def __init__(self, wheel: Path) -> None:
        self._human = MakeHuman(wheel)
        self._bones, self._weights = self._human.skin()
        quads = np.array(self._human.groups["body"])
        self._triangles = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])

    def generate(self, random: np.random.Generator) -> Shape:
        who = f"{random.choice(['male', 'female'])}-{random.choice(['baby', 'child', 'young', 'young', 'old'])}"
        muscle, weight = random.choice(["min", "average", "max"], 2)
        vertices = self._human.shaped(
            {
                f"macrodetails/{random.choice(['african', 'asian', 'caucasian'])}-{who}": 1.0,
                f"macrodetails/universal-{who}-{muscle}muscle-{weight}weight": random.uniform(0.5, 2.0),
            }
        )
        names, heads = list(self._human.rig), self._human.bone_ends(vertices)[:, 0]
        turns = Rotation.from_rotvec(random.normal(size=(len(names), 3)) * random.uniform(0.0, 0.45)).as_matrix()
        posed = np.zeros_like(vertices)
        for bone, name in enumerate(names):
            rows, columns = np.nonzero(self._bones == bone)
            points = vertices[rows]
            while name:
                index = names.index(name)
                points, name = (points - heads[index]) @ turns[index] + heads[index], self._human.rig[name]["parent"]
            np.add.at(posed, rows, self._weights[rows, columns, None] * points)

        triangles = self._triangles
        if random.random() < 0.3:  # a fragment, as of a statue
            reach = np.linalg.norm(vertices - vertices[random.choice(triangles[:, 0])], axis=1)
            triangles = triangles[reach[triangles[:, 0]] < random.uniform(0.12, 0.4) * np.ptp(vertices[:, 1])]
        used, triangles = np.unique(triangles, return_inverse=True)
        return Shape("body", posed[used], triangles.reshape(-1, 3))
