"""Reading BVH without Blender, which a training machine may not have."""

import gzip
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from supple.io.tracks.orientation import UP_AXES
from supple.rig.character import Character
from supple.rig.clip import Clip
from supple.rig.skeleton import Skeleton


def read_bvh(path: Path) -> tuple[Character, Clip]:
    """A .bvh or a .bvh.gz, turned as Blender's importer turns it."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    hierarchy, _, rest_of_file = data.decode(errors="replace").partition("Frame Time:")
    names, parents, offsets, channels = _read_hierarchy(hierarchy)
    frame_time, *numbers = rest_of_file.split()
    columns = iter(np.array(numbers, float).reshape(-1, sum(map(len, channels))).T)

    heads, rotations, joints = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()
    for parent, offset, own in zip(parents, offsets, channels, strict=True):
        count = len(numbers) // sum(map(len, channels))
        turn, place = np.tile(np.eye(3), (count, 1, 1)), np.tile(offset, (count, 1))
        for channel, values in zip(own, columns, strict=False):
            if channel.endswith("position"):
                place[:, "xyz".index(channel[0])] = values
            else:
                turn = turn @ Rotation.from_euler(channel[0], values[:, None], degrees=True).as_matrix()
        heads.append(offset if parent < 0 else heads[parent] + offset)
        joints.append(place if parent < 0 else joints[parent] + np.einsum("fij,fj->fi", rotations[parent], place))
        rotations.append(turn if parent < 0 else rotations[parent] @ turn)

    rest = np.tile(np.eye(4), (len(names), 1, 1))
    rest[:, :3, 3] = np.array(heads) @ UP_AXES["Y"].T
    figure = Character.bare(path.name.split(".")[0], Skeleton(tuple(names), np.array(parents), rest))
    turned = UP_AXES["Y"] @ np.stack(rotations, 1) @ UP_AXES["Y"].T
    transforms = figure.transforms(turned, np.stack(joints, 1) @ UP_AXES["Y"].T)
    return figure, Clip(figure.name, transforms, round(1 / float(frame_time), 1))


def _read_hierarchy(text: str) -> tuple[list[str], list[int], list[np.ndarray], list[list[str]]]:
    names, parents, offsets, channels = list[str](), list[int](), list[np.ndarray](), list[list[str]]()
    open_joints = [-1]
    for keyword, *words in filter(None, map(str.split, text.splitlines())):
        if keyword in ("ROOT", "JOINT", "End"):
            parents += [] if keyword == "End" else open_joints[-1:]
            names += [] if keyword == "End" else [" ".join(words)]
            open_joints.append(len(names) - 1)
        elif keyword == "OFFSET" and len(offsets) < len(names):
            offsets.append(np.array(words, float))
        elif keyword == "CHANNELS":
            channels.append([word.lower() for word in words[1:]])
        elif keyword == "}":
            open_joints.pop()
    return names, parents, offsets, channels
