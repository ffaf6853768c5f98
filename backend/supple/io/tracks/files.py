"""Reading a file of joint positions or SMPL parameters, and writing the parameters back."""

import csv
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import SuppleError
from ...core.limits import MOST_BYTES
from ...rig.character import Character
from ...rig.clip import Clip
from .archives import parse_numpy, with_arrays
from .arrangement import arrange, is_humanml3d
from .contents import Contents, plain_key
from .documents import parse_json
from .gaps import bridge_gaps
from .names import names_a_body
from .orientation import UP_AXES, find_up_axis, metres_per_unit, upright
from .settings import SUFFIXES, TrackSettings
from .smpl import SmplClip, SmplLayout, changed_arrays, find_layout, read_parameters, smpl_figure
from .smpl_joints import stand_in_joints
from .tables import parse_csv
from .track import JointTrack

_PARSERS = {".npy": parse_numpy, ".npz": parse_numpy, ".json": parse_json, ".csv": parse_csv}
_USUAL_FPS, _HUMANML3D_FPS = 30.0, 20.0
_FEWEST_NUMBERS = 36
_MOTION_KEYS = {"positions", "joints", "joints3d", "keypoints3d", "motion", "worldlandmarks", "poseworldlandmarks"}
_DAMAGE = (
    *(ValueError, TypeError, EOFError, OverflowError, RecursionError, MemoryError, RuntimeError, SyntaxError),
    *(csv.Error, zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError, OSError),
)


@dataclass(frozen=True)
class MotionFile:
    clip: JointTrack | SmplClip  # upright, in metres, and without gaps
    has_rate: bool  # whether the file says what its frame rate is
    notes: list[str]


def read_motion_file(path: Path | str, settings: TrackSettings | None = None) -> MotionFile:
    return parse_motion_file(Path(path).name, read_bytes(Path(path)), settings or TrackSettings())


def parse_motion_file(file: str, data: bytes, settings: TrackSettings) -> MotionFile:
    contents, notes = _parse(file, data), list[str]()
    if settings.array and settings.array not in contents.arrays:
        raise SuppleError(f"{file!r} has no array {settings.array!r}: choose from {_listed(contents)}")
    with np.errstate(all="ignore"):
        layout = find_layout(contents, settings)
        clip = (
            _smpl_clip(file, contents, layout, settings, notes) if layout else _track(file, contents, settings, notes)
        )
    return MotionFile(clip, contents.fps is not None, notes)


def rewrite_smpl_file(file: str, data: bytes, settings: TrackSettings, figure: Character, motion: Clip) -> bytes:
    """A .npy or .npz of SMPL parameters, with the same arrays, shapes and types, but this motion."""
    clip = parse_motion_file(file, data, settings).clip
    if not isinstance(clip, SmplClip) or Path(file).suffix.lower() not in (".npy", ".npz"):
        raise SuppleError(f"Only SMPL parameters in .npy or .npz can be written back: save {file!r} as one of those")
    changed = changed_arrays(file, _parse(file, data), settings, clip, figure, motion)
    try:
        return with_arrays(data, changed)
    except KeyError as error:
        raise SuppleError(f"{file!r} is a pickle, which Supple does not write: save it with numpy.savez") from error


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES // 8:
            raise SuppleError(f"{path.name!r} is over the limit of 1 GB: split it into shorter clips")
        return path.read_bytes()
    except OSError as error:
        raise SuppleError(f"Cannot read {str(path)!r} ({error.strerror}): check its path") from error


@contextmanager
def readable(file: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise SuppleError(f"Cannot read {file!r} ({cause}): export it again, as plain numbers") from error


def _parse(file: str, data: bytes) -> Contents:
    if Path(file).suffix.lower() not in SUFFIXES:
        raise SuppleError(f"Cannot read {file!r}: convert it to one of {', '.join(SUFFIXES)}")
    with readable(file):
        return _PARSERS[Path(file).suffix.lower()](data)


def _listed(contents: Contents) -> str:
    return ", ".join(f"{key!r} {values.shape}" for key, values in list(contents.arrays.items())[:8]) or "nothing"


def _track(file: str, contents: Contents, settings: TrackSettings, notes: list[str]) -> JointTrack:
    arrays = contents.arrays
    keys = [key for key, values in arrays.items() if values.dtype.kind in "iuf" and values.size >= _FEWEST_NUMBERS]
    keys = [key for key in keys if key == settings.array or not settings.array]
    if not keys or settings.joint_layout == "SMPL_POSES":
        raise SuppleError(f"{file!r} holds {_listed(contents)}, but no motion: give joint positions or SMPL parameters")
    lists = [
        tuple(values.astype(str).tolist())
        for values in arrays.values()
        if values.dtype.kind in "SU" and values.ndim == 1
    ]
    readings, errors = {}, []
    for key in keys:
        named = next((names for names in (contents.joints.get(key, ()), *lists) if names_a_body(names)), ())
        try:
            readings[key] = arrange(file, arrays[key].astype(np.float64), named, settings)
        except SuppleError as error:
            errors.append((plain_key(key) in _MOTION_KEYS, arrays[key].size, error))
    if not readings:
        raise max(errors, key=lambda entry: entry[:2])[2]
    likeliest = [key for key in readings if plain_key(key) in _MOTION_KEYS] or list(readings)
    if len(likeliest) > 1:
        raise SuppleError(f"{file!r} has motion in {', '.join(map(repr, likeliest))}: choose one with Array (--array)")

    reading, usual_fps = readings[likeliest[0]], _HUMANML3D_FPS if is_humanml3d(arrays[likeliest[0]]) else _USUAL_FPS
    positions = np.where(np.abs(reading.positions) < 1e12, reading.positions, np.nan)
    track = bridge_gaps(JointTrack(Path(file).stem, reading.joints, positions, contents.fps or usual_fps), notes)
    turn = upright(track, settings.up_axis)
    if np.linalg.det(turn) < 0:
        notes.append(f"{file!r} has left-handed axes, in which its knees would bend backwards, so X was reversed")
    return replace(track, positions=metres_per_unit(track, settings.unit) * track.positions @ turn.T)


def _smpl_clip(
    file: str, contents: Contents, layout: SmplLayout, settings: TrackSettings, notes: list[str]
) -> SmplClip:
    joints, rotations, translation = read_parameters(file, contents, layout, settings, notes)
    betas = contents.arrays[key] if (key := contents.find("betas", "shape")) else np.zeros(0)
    is_shape = betas.dtype.kind in "iuf" and betas.size and betas.ndim
    betas = np.nan_to_num(betas.reshape(-1, betas.shape[-1]).astype(np.float64)).mean(0) if is_shape else np.zeros(0)
    clip = SmplClip(Path(file).stem, joints, rotations, translation, betas, contents.fps or _USUAL_FPS, np.eye(3))
    up_axis = "Y" if layout.is_six_d and settings.up_axis == "AUTO" else settings.up_axis
    if up_axis == "AUTO":
        figure = smpl_figure(file, stand_in_joints(joints))
        up_axis = find_up_axis(JointTrack(file, joints, figure.joints(clip.motion(figure)), clip.fps))
    return replace(clip, upright=UP_AXES[up_axis])
