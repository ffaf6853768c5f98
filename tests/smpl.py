"""Files in SMPL's formats, made from the CC0 sample body."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from supple.io.tracks.smpl_joints import JOINT_NAMES, parents_of

Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_BONES = {"hip": "thigh", "knee": "calf", "ankle": "foot", "foot": "ball", "collar": "clavicle", "shoulder": "upperarm"}
_BONES |= {"elbow": "lowerarm", "wrist": "hand", "hand": "middle_01", "neck": "neck_01"}
_BONES |= {f"spine{number}": f"spine_0{number}" for number in (1, 2, 3)}


def model_arrays():
    """The first shape direction makes it taller, and the second deeper."""
    data = np.load(Path(__file__).parents[1] / "blender_addon" / "sample" / "body.npz")
    names, parents = data["names"].tolist(), dict(zip(data["names"].tolist(), data["parents"].tolist(), strict=True))
    sides = {"left": "_l", "right": "_r", "": ""}
    bones = [_BONES.get(own, own) + sides[side] for side, _, own in (name.rpartition("_") for name in JOINT_NAMES[24])]
    vertices, joints = ((points - [0, 0, 1.15]) @ Z_UP for points in (data["vertices"], data["ends"][:, 0]))
    weights = np.zeros((len(vertices), 24))
    for index, name in enumerate(names):
        while name and name not in bones:
            name = parents[name]
        weights[:, bones.index(name or "pelvis")] += (data["weights"] * (data["bones"] == index)).sum(1)
    regressor = np.zeros((24, len(vertices)))
    for row, joint in zip(regressor, joints[[names.index(bone) for bone in bones]], strict=True):
        near = np.argsort(np.linalg.norm(vertices - joint, axis=1))[:200]
        row[near] = np.linalg.lstsq(np.vstack([vertices[near].T, np.ones(200)]), [*joint, 1], rcond=None)[0]
    directions = np.zeros((len(vertices), 3, 10))
    directions[:, 1, 0], directions[:, 2, 1] = 0.05 * vertices[:, 1], 0.1 * vertices[:, 2]
    return {
        "v_template": vertices,
        "shapedirs": directions,
        "J_regressor": regressor,
        "weights": weights / weights.sum(1, keepdims=True),
        "f": np.concatenate([data["quads"][:, [0, 1, 2]], data["quads"][:, [0, 2, 3]]]).astype(np.uint32),
        "kintree_table": np.array([parents_of(JOINT_NAMES[24]), range(24)]),
    }


def amass(frames=12, joints=52, up=Z_UP, reach=0.0):
    """It turns, travels and bends its knees. `reach` brings the left hand towards the belly."""
    poses, times = np.zeros((frames, joints, 3)), np.linspace(0, 1, frames)
    poses[:, 0] = (Rotation.from_matrix(up) * Rotation.from_rotvec(np.outer(times, [0, 0.5, 0]))).as_rotvec()
    poses[:, 1:3, 0], poses[:, 4:6, 0] = -0.2 * times[:, None], 0.4 * times[:, None]
    poses[:, 16], poses[:, 18] = np.outer(times * reach, [0, -0.4, -0.6]), np.outer(times * reach, [0, -1.2, -0.4])
    return {
        "poses": poses.reshape(frames, -1),
        "trans": (np.outer(times, [0, 0, 0.3]) + np.array([0, 1.15, 0])) @ up.T,
        "betas": np.array([1.0, -0.5, *[0] * 14]),
        "gender": np.array("neutral"),
        "mocap_framerate": np.array(60.0),
        "dmpls": np.ones((frames, 8), np.float32),
    }


def six_d(parameters):
    """The same as a (frames, 135) array."""
    poses = parameters["poses"][:, :66]
    columns = Rotation.from_rotvec(poses.reshape(-1, 3)).as_matrix()[..., :2].reshape(len(poses), 132)
    return np.hstack([columns, parameters["trans"]]).astype(np.float32)
