"""SMPL's, SMPL-H's and SMPL-X's pose parameters: out of a file, onto a skeleton, and back.

SMPL rests with Y up, facing +Z, and every joint's axes are those. Its motion may stand along any axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.arrays import Floats, unit
from ...core.errors import SuppleError
from ...core.limits import check_size
from ...rig.character import Character
from ...rig.clip import Clip
from ...rig.rotations import nearest_rotations, to_quaternions
from ...rig.skeleton import Skeleton
from .arrangement import one_take
from .contents import Contents
from .gaps import describe_gaps, longest_gap
from .orientation import UP_AXES
from .settings import TrackSettings
from .smpl_joints import BODY_PARTS, JOINT_NAMES, parents_of

_SIX_D = 135  # 22 joints of two interleaved columns each, then the translation
_FINGERS = tuple(name for name in JOINT_NAMES[52][22:])
# Files that keep each part of the pose apart: the keys that it goes by, and its joints.
_PIECES = (
    (("rootorient", "globalorient"), JOINT_NAMES[24][:1]),
    (("posebody", "bodypose"), JOINT_NAMES[24][1:]),
    (("posehand",), _FINGERS),
    (("lefthandpose",), _FINGERS[:15]),
    (("righthandpose",), _FINGERS[15:]),
)


@dataclass(frozen=True)
class SmplLayout:
    """Where in a file the parameters are."""

    poses: dict[str, tuple[str, ...]]  # array to its joints. AMASS has some twice, and the first counts
    translation: str | None
    is_six_d: bool = False


@dataclass(frozen=True, eq=False)
class SmplClip:
    name: str
    joints: tuple[str, ...]
    rotations: Floats  # (F, J, 3, 3), each relative to its parent
    translation: Floats  # (F, 3) metres
    betas: Floats  # (n,) the shape
    fps: float
    upright: Floats  # (3, 3) from the motion's axes to ours

    @property
    def frame_count(self) -> int:
        return len(self.rotations)

    def motion(self, figure: Character) -> Clip:
        """On a figure from `smpl_figure`, which may have other joints than the clip."""
        skeleton, rest = figure.skeleton, UP_AXES["Y"]
        rotations, joints = np.empty((2, len(self.rotations), len(skeleton.names), 3, 3))
        joints = joints[..., 0]
        for bone, (name, parent) in enumerate(zip(skeleton.names, skeleton.parents, strict=True)):
            local = self.rotations[:, self.joints.index(name)] if name in self.joints else np.eye(3)
            if parent < 0:
                rotations[:, bone] = self.upright @ local @ rest.T
                joints[:, bone] = (_pelvis(figure) + self.translation) @ self.upright.T
            else:
                rotations[:, bone] = rotations[:, parent] @ rest @ local @ rest.T
                joints[:, bone] = joints[:, parent] + rotations[:, parent] @ (
                    skeleton.heads[bone] - skeleton.heads[parent]
                )
        return Clip(self.name, figure.transforms(rotations, joints), self.fps)


def smpl_figure(name: str, joints: Floats) -> Character:
    """From (J, 3) rest joints as a model gives them. It stands upright about SMPL's own origin."""
    rest = np.tile(np.eye(4), (len(joints), 1, 1))
    rest[:, :3, :3], rest[:, :3, 3] = UP_AXES["Y"], joints @ UP_AXES["Y"].T
    names = JOINT_NAMES[len(joints)]
    return Character.bare(name, Skeleton(names, parents_of(names), rest), hints=BODY_PARTS)


def find_layout(contents: Contents, settings: TrackSettings) -> SmplLayout | None:
    """None if the file, or the array that was chosen in it, is not SMPL parameters."""
    arrays, translation = contents.arrays, contents.find("trans", "transl", "translation")
    numeric = [key for key, values in arrays.items() if values.dtype.kind in "iuf" and values.ndim]
    chosen = settings.array if settings.array in numeric else numeric[0] if len(numeric) == 1 else None
    if settings.joint_layout not in ("AUTO", "SMPL_POSES"):
        return None
    if chosen is not None and arrays[chosen].shape[-1] == _SIX_D and _is_six_d(arrays[chosen]):
        return SmplLayout({chosen: JOINT_NAMES[22]}, None, is_six_d=True)
    whole = chosen if settings.joint_layout == "SMPL_POSES" and chosen is not None else contents.find("poses", "pose")
    poses = {}
    if whole in numeric and (names := JOINT_NAMES.get(_joint_count(arrays[whole]))):
        is_marked = translation or contents.find("betas") or arrays[whole].shape[-1] != 3
        poses = {whole: names} if is_marked or settings.joint_layout == "SMPL_POSES" else {}
    for keys, names in _PIECES:
        if (key := contents.find(*keys)) in numeric and key and (count := _joint_count(arrays[key], len(names))) > 0:
            poses |= {key: names[:count]} if count == len(names) or count == 21 else {}
    has_body = {"pelvis", "left_wrist"} <= {name for names in poses.values() for name in names}
    return SmplLayout(poses, translation) if has_body and settings.array in ("", *poses) else None


def read_parameters(
    file: str, contents: Contents, layout: SmplLayout, settings: TrackSettings, notes: list[str]
) -> tuple[tuple[str, ...], Floats, Floats]:
    """The joints, their rotations and the translation. Frames that are not numbers are bridged."""
    tracks = {key: _frames(file, contents.arrays[key], layout, key, settings) for key in _keys(layout)}
    frame_count = len(next(iter(tracks.values())))
    check_size(repr(file), frames=frame_count)
    if not frame_count or any(len(values) != frame_count for values in tracks.values()):
        counts = ", ".join(f"{len(values)} of {key!r}" for key, values in tracks.items())
        raise SuppleError(f"{file!r} has frames that do not match, {counts}: export it again")
    seen = np.all([(np.abs(values) < 1e6).all(1) for values in tracks.values()], axis=0)
    if not seen.any():
        raise SuppleError(f"{file!r} has no frame that is all numbers: estimate the poses again")
    notes += describe_gaps(file, ~seen, longest_gap(seen) / (contents.fps or 30))
    by_joint: dict[str, Floats] = {}
    for key, names in reversed(layout.poses.items()):
        by_joint |= zip(names, _to_rotations(tracks[key][seen], layout).swapaxes(0, 1), strict=True)
    joints = next(names for names in JOINT_NAMES.values() if by_joint.keys() <= set(names) or len(names) == 55)
    still = np.tile(np.eye(3), (seen.sum(), 1, 1))
    rotations = np.stack([by_joint.get(name, still) for name in joints], 1)
    moves = tracks[layout.translation] if layout.translation else np.zeros((frame_count, 3))
    moves = next(iter(tracks.values()))[:, -3:] if layout.is_six_d else moves

    places = np.interp(np.arange(frame_count), np.flatnonzero(seen), np.arange(seen.sum()))
    before, after, share = np.floor(places).astype(int), np.ceil(places).astype(int), (places % 1)[:, None]
    blended = rotations[before] + share[..., None, None] * (rotations[after] - rotations[before])
    return joints, nearest_rotations(blended), (1 - share) * moves[seen][before] + share * moves[seen][after]


def changed_arrays(
    file: str, contents: Contents, settings: TrackSettings, clip: SmplClip, figure: Character, motion: Clip
) -> dict[str, Floats]:
    """The file's arrays with `motion` in place of the clip. What has not moved keeps its very numbers."""
    layout, rest, skeleton = find_layout(contents, settings), UP_AXES["Y"], figure.skeleton
    if layout is None:
        raise SuppleError(f"{file!r} holds no SMPL parameters: import it again")
    world = nearest_rotations(motion.transforms[..., :3, :3]) @ rest
    local = world[:, skeleton.parents].swapaxes(-1, -2) @ world
    local[:, 0] = clip.upright.T @ world[:, 0]
    translation = figure.joints(motion)[:, 0] @ clip.upright - _pelvis(figure)

    arrays = {key: np.array(contents.arrays[key], order="C") for key in _keys(layout)}
    for key, array in arrays.items():
        values = _frames(file, array, layout, key, settings, as_view=True)
        for at, name in enumerate(layout.poses.get(key, ())):
            if name in skeleton.names:
                new, width = local[:, skeleton.names.index(name)], 6 if layout.is_six_d else 3
                moved = np.abs(new - clip.rotations[:, clip.joints.index(name)]).max((1, 2)) > 1e-4
                moved |= ~np.isfinite(values[:, at * width : (at + 1) * width]).all(1)
                numbers = new[..., :2].reshape(-1, 6) if layout.is_six_d else _axis_angles(new)
                values[moved, at * width : (at + 1) * width] = numbers[moved]
        if layout.is_six_d or key == layout.translation:
            moved = ~(np.abs(translation - values[:, -3:]).max(1) < 1e-4)
            values[moved, -3:] = translation[moved]
    return arrays


def _pelvis(figure: Character) -> Floats:
    """At rest, in SMPL's own axes."""
    pelvis: Floats = figure.skeleton.heads[0] @ UP_AXES["Y"]
    return pelvis


def _keys(layout: SmplLayout) -> list[str]:
    return [*layout.poses, *filter(None, [layout.translation])]


def _joint_count(values: Floats, expected: int = 0) -> int:
    if values.shape[-1] == 3 and values.ndim > 2 and expected != 1:
        return int(values.shape[-2])
    return 0 if values.shape[-1] % 3 else int(values.shape[-1] // 3)


def _frames(
    file: str, values: Floats, layout: SmplLayout, key: str, settings: TrackSettings, as_view: bool = False
) -> Floats:
    """(F, numbers)."""
    if values.dtype.kind not in "iuf" or not values.ndim or (key == layout.translation and values.shape[-1] != 3):
        raise SuppleError(f"{file!r} has a {key!r} of the shape {values.shape}: save it as (frames, 3)")
    if values.ndim > 2 and values.shape[-2:] == (len(layout.poses.get(key, ())), 3):
        values = values.reshape(*values.shape[:-2], -1)
    frames = one_take(file, np.atleast_2d(values), 2, settings)
    return frames if as_view else frames.astype(np.float64)


def _is_six_d(values: Floats) -> bool:
    columns = np.nan_to_num(values[..., :132].reshape(-1, 3, 2))
    return bool(len(columns) and abs(np.median(np.linalg.norm(columns, axis=1)) - 1) < 0.15)


def _to_rotations(values: Floats, layout: SmplLayout) -> Floats:
    if not layout.is_six_d:
        return Rotation.from_rotvec(values.reshape(-1, 3)).as_matrix().reshape(len(values), -1, 3, 3)
    first, second = np.moveaxis(values[:, :132].reshape(len(values), -1, 3, 2), -1, 0)
    third = unit(np.cross(first, second))
    return np.stack([unit(first), np.cross(third, unit(first)), third], -1)


def _axis_angles(rotations: Floats) -> Floats:
    return Rotation.from_quat(to_quaternions(rotations)).as_rotvec()
