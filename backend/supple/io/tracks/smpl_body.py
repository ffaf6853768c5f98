"""A body from the user's own SMPL, SMPL-H or SMPL-X model file, shaped by the optional `smplx` package."""

from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse

from ...core.arrays import Floats
from ...core.errors import SuppleError
from ...rig.character import Character
from .archives import parse_numpy
from .documents import gather
from .files import read_bytes, readable
from .orientation import UP_AXES
from .pickles import read_pickle
from .smpl import smpl_figure
from .smpl_joints import JOINT_NAMES

_PARTS = ("v_template", "shapedirs", "J_regressor", "weights", "f")
_SHAPE_DIRECTIONS = 300  # SMPL-X keeps its expressions after these


def read_smpl_body(path: Path, name: str, betas: Floats) -> Character:
    """Upright about SMPL's own origin, without the pose correctives. `smplx` is not given the file: it would run it."""
    try:
        torch, skinning = import_module("torch"), import_module("smplx.lbs")
    except ImportError as error:
        raise SuppleError("SMPL bodies need the smplx package: install it into Blender's Python") from error
    data = read_bytes(path)
    with readable(path.name):
        arrays = (parse_numpy(data) if data.startswith(b"PK") else gather(read_pickle(data))).arrays
    if missing := [part for part in _PARTS if part not in arrays or arrays[part].dtype.kind not in "iuf"]:
        raise SuppleError(f"{path.name!r} has no {missing[0]!r}: choose an SMPL, SMPL-H or SMPL-X model file")
    template, directions, regressor, weights, faces = (np.array(arrays[part], np.float64) for part in _PARTS)
    count, joint_count = weights.shape if weights.ndim == 2 else (0, 0)
    shapes = template.shape, directions.shape[:-1], regressor.shape, faces.shape[1:]
    fits = shapes == ((count, 3), (count, 3), (joint_count, count), (3,)) and ((faces >= 0) & (faces < count)).all()
    if not fits or joint_count not in JOINT_NAMES:
        raise SuppleError(f"The arrays of {path.name!r} are not a body's: choose an SMPL, SMPL-H or SMPL-X model file")

    used = min(len(betas), directions.shape[-1], _SHAPE_DIRECTIONS)
    shape = skinning.blend_shapes(torch.tensor(betas[None, :used]), torch.tensor(directions[..., :used]))
    vertices = torch.tensor(template) + shape
    skeleton = smpl_figure(name, skinning.vertices2joints(torch.tensor(regressor), vertices)[0].numpy()).skeleton
    return Character(name, skeleton, vertices[0].numpy() @ UP_AXES["Y"].T, faces.astype(int), sparse.csr_array(weights))
