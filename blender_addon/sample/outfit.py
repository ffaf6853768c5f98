"""The sample with something to sway: a long ponytail and a knee-length skirt, each on chains of bones."""

import numpy as np
import scipy  # which loads `interpolate` only when that is used
from bpy.types import Object
from scipy import sparse
from scipy.spatial import KDTree

from supple.core.arrays import Floats, Ints
from supple.core.linalg.sparse import strongest

from ..blender.armatures import add_skin, edited_bones
from ..blender.meshes import read_groups, read_points
from .body import add_body, add_material, colour_between

_HAIR, _CLOTH = (0.13, 0.05, 0.02, 1.0), (0.5, 0.06, 0.08, 1.0)
_HAIRLINE = ((0.0, -0.04, 1.665), (0.0, 0.6, 0.8))  # a point on it, and the direction into the hair
_STEPS = 4  # edges along a bone, and between neighbouring chains

# Lengths are in metres. Each row is the Y and Z of a joint, and the hair's radius there.
_PONYTAIL = np.array(
    [
        (0.065, 1.690, 0.027),
        (0.125, 1.665, 0.033),
        (0.160, 1.608, 0.036),
        (0.178, 1.543, 0.037),
        (0.188, 1.476, 0.035),
        (0.193, 1.409, 0.031),
        (0.195, 1.341, 0.025),
        (0.195, 1.273, 0.017),
        (0.195, 1.205, 0.002),
    ]
)
_PONYTAIL_ROOT = (0.02, 1.675, 0.04)  # within the skull
_SKIRT_CHAINS, _SKIRT_BONES = 12, 4
_HIPS, _HEM = 1.0, 0.52  # where the skirt's chains begin and end
_SPINE = ("spine_01", "spine_02", "spine_03")
_WAISTBAND = 2  # rows of faces above them
_EASE, _FLARE = 0.008, 0.09  # between skirt and body, at the waist and further at the hem


def add_dressed_body() -> Object:
    """As `add_body`, with the meshes "Sample Ponytail" and "Sample Skirt"."""
    rig = add_body()
    body = rig.children[0]
    add_hair(rig, body)
    _add_skirt(rig, body).data.materials.append(add_material("Sample Cloth", _CLOTH))
    return rig


def add_hair(rig: Object, body: Object) -> None:
    """Colour the scalp, and hang a ponytail from the bone "head"."""
    hair = add_material("Sample Hair", _HAIR)
    colour_between(body.data, [_HAIRLINE], hair)  # type: ignore[arg-type]
    _add_ponytail(rig).data.materials.append(hair)


def _add_ponytail(rig: Object) -> Object:
    count, sides = len(_PONYTAIL) - 1, 12
    curve = scipy.interpolate.CubicSpline(np.arange(-1, count + 1), [_PONYTAIL_ROOT, *_PONYTAIL])
    along = np.arange(-_STEPS, count * _STEPS + 1) / _STEPS
    (y, z, radius), (dy, dz, _) = curve(along).T, curve(along, 1).T
    across = np.stack([0 * y, dz, -dy], 1) / np.hypot(dy, dz)[:, None]
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    rings = np.cos(angles) * [1, 0, 0] - np.sin(angles) * across[:, None]
    vertices = np.stack([0 * y, y, z], 1)[:, None] + radius[:, None, None] * rings

    bones = _add_chain(rig, "ponytail", "head", _PONYTAIL[:, :2] @ np.eye(3)[1:])
    weights = dict(zip(["head", *bones], _shares(np.repeat(along, sides), count), strict=True))
    return add_skin(rig, vertices.reshape(-1, 3), _tube(len(along), sides), weights, "Ponytail")


def _add_skirt(rig: Object, body: Object) -> Object:
    skin, sides = read_points(body.data.vertices), _SKIRT_CHAINS * _STEPS
    along = np.arange(-_WAISTBAND, _SKIRT_BONES * _STEPS + 1) / _STEPS
    vertices = _drape(skin, along / _SKIRT_BONES, sides)
    held, *shares = _shares(np.repeat(along, sides), _SKIRT_BONES)

    # The waistband moves with the skin under it.
    under = read_groups(body)[KDTree(skin).query(vertices[np.minimum(np.arange(len(along)), _WAISTBAND)])[1].ravel()]
    spine = {name: under[:, [body.vertex_groups[name].index]].toarray().ravel() for name in _SPINE}
    weights = {name: held * own for name, own in {"pelvis": 1 - sum(spine.values()), **spine}.items()}
    for chain in range(_SKIRT_CHAINS):
        apart = (np.arange(sides) / _STEPS - chain + 1) % _SKIRT_CHAINS - 1
        near = np.tile(np.maximum(1 - np.abs(apart), 0.0), len(along))
        bones = _add_chain(rig, f"skirt_{chain + 1:02}", "pelvis", vertices[_WAISTBAND::_STEPS, chain * _STEPS])
        weights |= {bone: near * share for bone, share in zip(bones, shares, strict=True)}
    cut = strongest(sparse.csr_array(np.column_stack([*weights.values()])), 4).toarray().T  # as many as engines play
    return add_skin(
        rig, vertices.reshape(-1, 3), _tube(len(along), sides), dict(zip(weights, cut, strict=True)), "Skirt"
    )


def _drape(skin: Floats, fallen: Floats, sides: int) -> Floats:
    """(rows, sides, 3). Each ring, from 0 at the hips to 1 at the hem, goes round all of the body that is above it."""
    angles, heights = np.linspace(0, 2 * np.pi, sides, endpoint=False), _HIPS + fallen * (_HEM - _HIPS)
    outward, onward = np.stack([np.sin(angles), -np.cos(angles)], 1), np.stack([np.cos(angles), np.sin(angles)], 1)
    trunk = skin[np.abs(skin[:, 0]) < 0.3]
    slices = (trunk[np.abs(trunk[:, 2] - height) < 0.02, :2] for height in heights)
    reach = np.maximum.accumulate([(points @ outward.T).max(0) for points in slices])
    # Rounding the outline keeps its corners from bunching the cloth.
    reach = (np.roll(reach, 1, 1) + reach + np.roll(reach, -1, 1)) / 3 + _EASE + _FLARE * np.maximum(fallen, 0)[:, None]
    slope = (np.roll(reach, -1, 1) - np.roll(reach, 1, 1)) / (2 * np.sin(angles[1]))
    rings = reach[..., None] * outward + slope[..., None] * onward
    return np.dstack([rings, np.repeat(heights[:, None], sides, 1)])


def _shares(along: Floats, count: int) -> list[Floats]:
    """The weights of a chain's parent and of its bones, for places that are counted in bones from its root."""
    return [np.interp(along, [0.0, *(np.arange(count) + 0.5)], own) for own in np.eye(count + 1)]


def _tube(rows: int, sides: int) -> Ints:
    grid = np.arange(rows * sides).reshape(rows, sides)
    beside = np.roll(grid, -1, 1)
    return np.stack([grid[:-1], grid[1:], beside[1:], beside[:-1]], -1).reshape(-1, 4)


def _add_chain(rig: Object, name: str, parent: str, joints: Floats) -> list[str]:
    names = [f"{name}_{at:02}" for at in range(1, len(joints))]
    with edited_bones(rig) as bones:
        for at, bone in enumerate(map(bones.new, names)):
            bone.head, bone.tail = joints[at : at + 2].tolist()
            bone.parent, bone.use_connect = bones[names[at - 1] if at else parent], at > 0
    return names
