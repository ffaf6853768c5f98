"""A folder of BVH, brought onto the network's fixed joints by Retarget's own mapping."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from supple.core.arrays import Bools, Floats
from supple.core.errors import SuppleError
from supple.core.progress import finish
from supple.humanoid.body_parts import find_parts
from supple.learned.fitting.body import CONTACTS, JOINTS, body_figure, leg_length
from supple.learned.fitting.network import FPS
from supple.learned.fitting.sources import figure_lengths
from supple.rig.character import Character
from supple.rig.clip import contact_mask
from supple.tools.retarget.settings import RetargetSettings
from supple.tools.retarget.solve import retarget_motion

from .bvh import read_bvh

# A file's subject is its name up to the first underscore. Subjects 94, 102 and 131, and "fair", are whole skeletons.
VALIDATION_SUBJECTS = ("09", "17", "94")
TEST_SUBJECTS = ("02", "05", "10", "102", "131", "fair")
_FEWEST_FRAMES = 30


@dataclass(frozen=True)
class Take:
    """In leg lengths, at the network's frame rate."""

    name: str
    lengths: Floats  # (9,)
    rotations: Floats  # (F, J, 3, 3)
    root: Floats  # (F, 3)
    contacts: Bools  # (F, 4), as Retarget finds them in the clean clip

    def mirrored(self) -> "Take":
        twins = [JOINTS.index(name[:-1] + "LR"[name[-1] == "L"] if "." in name else name) for name in JOINTS]
        flip = np.array([-1, 1, 1], np.float32)
        rotations = self.rotations[:, twins] * np.outer(flip, flip)
        return Take(self.name, self.lengths, rotations, self.root * flip, self.contacts[:, [1, 0, 3, 2]])


def bvh_files(folder: Path, split: str) -> list[Path]:
    """`split` is training, validation or test."""
    splits = dict.fromkeys(VALIDATION_SUBJECTS, "validation") | dict.fromkeys(TEST_SUBJECTS, "test")
    paths = sorted(path for path in folder.rglob("*") if path.name.lower().endswith((".bvh", ".bvh.gz")))
    return [path for path in paths if splits.get(path.name.split("_")[0], "training") == split]


def read_takes(folder: Path, split: str) -> list[Take]:
    takes = []
    for path in bvh_files(folder, split):
        try:
            takes.append(read_take(path))
        except (SuppleError, ValueError, IndexError) as error:
            print(f"Left out {path.name}: {error}", file=sys.stderr)
    return [take for take in takes if len(take.root) >= _FEWEST_FRAMES]


def read_take(path: Path) -> Take:
    figure, motion = read_bvh(path)
    lengths = figure_lengths(figure, find_parts(figure, motion).parts, motion)
    body = body_figure("Body", lengths / leg_length(lengths))
    result = finish(retarget_motion(figure, motion, body, RetargetSettings(contacts=False), fps=FPS, device="cpu"))
    transforms = result.transforms[:, [_driver(joint, result.bones.tolist(), body) for joint in range(len(JOINTS))]]
    root = (transforms[:, 0] @ body.skeleton.rest[0])[:, :3, 3]
    contacts = np.stack([contact_mask(result.contacts, len(root), part) for part in CONTACTS], 1)
    rotations = transforms[..., :3, :3].astype(np.float32)
    return Take(figure.name, lengths / leg_length(lengths), rotations, root.astype(np.float32), contacts)


def _driver(joint: int, driven: list[int], body: Character) -> int:
    return next(driven.index(bone) for bone in (joint, *body.skeleton.ancestors(joint)) if bone in driven)
