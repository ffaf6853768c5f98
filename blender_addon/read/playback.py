"""What a rig would do with some curves, found without changing it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

import bpy
import numpy as np
from bpy.types import ID, Object, PoseBone
from scipy.spatial.transform import Rotation

from supple.core.arrays import Floats, Ints, unit
from supple.core.errors import SuppleError
from supple.core.limits import check_size
from supple.core.progress import Job, Progress, finish
from supple.rig.clip import Clip, Contact
from supple.rig.rotations import carried_transforms
from supple.rig.skeleton import Skeleton, lineage_of

from ..blender.actions import (
    Assignment,
    Values,
    animated_channels,
    animated_range,
    evaluate,
    is_mixed,
    playing_curves,
    read_values,
)
from ..blender.armatures import rest_matrices
from ..blender.control_rigs import follows_its_parents
from ..blender.curves import Curve, Curves, read_curves
from ..blender.objects import ObjectRef, lineage, scratch_copy
from ..blender.sampling import Reader, channel_reader, pose_reader, sample, scene_fps, whole_frames

_SAME_KEY = 1e-3  # exporters round the two ends of a cycle differently
_MOST_REPLAYS = 3  # as it came, and after each of Untangle's passes
_LARGEST_REPLAY = 1 << 24  # bytes of poses: some 800 frames of a full rig


@dataclass(frozen=True)
class Playback:
    rig: ObjectRef
    name: str
    frames: Floats
    curves: Curves | None  # None for whatever the rig plays
    values: Values = field(default_factory=dict)  # of properties without a curve; all others stay as they are
    contacts: Sequence[Contact] = ()
    is_loop: bool = False
    replays: "Replays | None" = field(default=None, compare=False)

    @property
    def repeats(self) -> bool:
        return any(curve.repeats for curve in (self.curves or {}).values())

    @property
    def ends_as_it_begins(self) -> bool:
        """By its keys alone."""
        tracks = (curve.keys for curve in (self.curves or {}).values() if curve.points)
        ends = np.abs([np.interp(self.frames[[0, -1]], *keys) for keys in tracks])  # a quaternion may change its sign
        return bool(len(ends) and np.allclose(ends[:, 0], ends[:, 1], rtol=_SAME_KEY, atol=_SAME_KEY))

    def on(self, rig: Object) -> AbstractContextManager[None]:
        """Let the rig, or a copy of it, play this for a moment."""
        return nullcontext() if self.curves is None else playing_curves(rig, self.curves, self.values)

    def clip(self, skeleton: Skeleton, poses: Floats, fps: float = 0.0) -> Clip:
        """From the poses that `play` gives."""
        rows = [self.rig.get().pose.bones.find(name) for name in skeleton.names]
        transforms = carried_transforms(poses, np.array(rows), np.linalg.inv(skeleton.rest))
        return Clip(self.name, transforms, fps or scene_fps(), contacts=self.contacts, is_loop=self.is_loop)

    def tracks(self, paths: Collection[str]) -> dict[str, Floats]:
        """(F, components) of these array properties."""
        tracks = self._short_tracks(paths).items()
        return {path: track.repeat(len(self.frames) // len(track), 0) for path, track in tracks}

    def play(self, label: str = "Reading the clip") -> Job[tuple[Floats, Floats]]:
        """(F, B + 1, 4, 4) world poses as `pose_reader` gives them, and the bones' bases likewise."""
        yield Progress(0.0, label)
        if not (played := self.replays and self.replays.take(self)):
            is_plain = self.curves is not None and _is_plain(self.rig.get(), self.curves)
            played = self._forward_kinematics(self.rig.get()) if is_plain else (yield from self.evaluate(label))
        if self.replays:
            self.replays.keep(self, played)
        return played

    def at(self, indices: Ints) -> "Playback":
        """On a few of its frames, without the linear keys that those do not depend on."""
        frames = self.frames[indices]
        curves = self.curves and {channel: curve.near(frames) for channel, curve in self.curves.items()}
        return replace(self, frames=frames, curves=curves)

    def evaluate(self, label: str) -> Job[tuple[Floats, Floats]]:
        """As `play`, but always by Blender itself."""

        @contextmanager
        def stage() -> Iterator[tuple[list[Object], Reader]]:
            rig = self.rig.get()
            with nullcontext(rig) if _carries_a_target(rig) else scratch_copy(rig) as copy, self.on(copy):
                readers = pose_reader(copy), pose_reader(copy, bases=True)
                yield [copy], lambda depsgraph: np.stack([read(depsgraph) for read in readers])

        poses, bases = (yield from sample(stage, self.frames, label)).swapaxes(0, 1)
        return poses, bases

    def _forward_kinematics(self, rig: Object) -> tuple[Floats, Floats]:
        bones, count = list(rig.pose.bones), len(self.frames)
        rows = {bone.name: row for row, bone in enumerate(bones)}
        parents = np.array([rows[bone.parent.name] if bone.parent else -1 for bone in bones])
        rest = np.concatenate([rest_matrices(rig), np.eye(4)[None]])
        bases, poses = self._bases(bones), np.empty((len(bones) + 1, count, 4, 4))
        poses[-1], offsets = rig.matrix_world, np.linalg.inv(rest[parents]) @ rest[:-1]
        for row in np.argsort(lineage_of(parents).sum(1)).tolist():
            poses[row] = _times(poses[parents[row]], offsets[row] @ bases[row])
        whole = np.stack([np.broadcast_to(each, (count, 4, 4)) for each in (*bases, np.eye(4))], 1)
        return np.ascontiguousarray(poses.swapaxes(0, 1)), whole

    def _bases(self, bones: list[PoseBone]) -> list[Floats]:
        """(F or 1, 4, 4) for each, since most of a rig's bones are still."""
        names = ((bone.path_from_id(), rotation_channel(bone)) for bone in bones)
        paths = [(f"{own}.location", f"{own}.{rotation}", f"{own}.scale") for own, rotation in names]
        tracks, bases = self._short_tracks({path for own in paths for path in own}), dict[int, Floats]()
        modes = [bone.rotation_mode for bone in bones]
        for mode in set(modes):
            rows = [row for row, each in enumerate(modes) if each == mode]
            rotations = [tracks[paths[row][1]] for row in rows]
            matrices = rotation_matrices(np.concatenate(rotations), mode)
            for row, turns in zip(rows, np.split(matrices, np.cumsum([*map(len, rotations)])[:-1]), strict=True):
                location, _, scale = (tracks[path] for path in paths[row])
                bases[row] = basis = np.zeros((max(len(location), len(turns), len(scale)), 4, 4))
                basis[:, :3, :3], basis[:, 3, 3] = turns * scale[:, None], 1.0
                basis[:, :3, 3] = location * (not bones[row].bone.use_connect)
        return [bases[row] for row in range(len(bones))]

    def _short_tracks(self, paths: Collection[str]) -> dict[str, Floats]:
        """As `tracks`, but with one row for a property without curves."""
        playing = {channel: each for channel, each in self.curves.items() if channel[0] in paths and each.is_playing}
        values, keyed = (
            self.values | read_values(self.rig.get(), set(paths) - set(self.values)),
            evaluate(playing, self.frames),
        )
        tracks = {path: np.array([values[path]], float) for path in paths}
        tracks |= {path: tracks[path].repeat(len(self.frames), 0) for path in {path for path, _ in keyed}}
        for (path, index), column in keyed.items():
            tracks[path][:, index : index + 1] = column[:, None]
        return tracks


class Replays:
    """The clips that one job has played last, on a rig that stays as it is meanwhile. Callers must not change them."""

    def __init__(self) -> None:
        self._kept: list[tuple[Playback, tuple[Floats, Floats]]] = []

    def take(self, playback: Playback) -> tuple[Floats, Floats] | None:
        for at, (other, _) in enumerate(self._kept):
            is_same = (other.rig, other.curves, other.values) == (playback.rig, playback.curves, playback.values)
            if is_same and np.array_equal(other.frames, playback.frames):
                return self._kept.pop(at)[1]
        return None

    def keep(self, playback: Playback, played: tuple[Floats, Floats]) -> None:
        if played[0].nbytes <= _LARGEST_REPLAY:
            self._kept = [(replace(playback, replays=None), played), *self._kept][:_MOST_REPLAYS]


def rotation_channel(owner: PoseBone | Object) -> str:
    return {"QUATERNION": "rotation_quaternion", "AXIS_ANGLE": "rotation_axis_angle"}.get(
        owner.rotation_mode, "rotation_euler"
    )


def played_frames(rig: Object, ends: tuple[float, float] | None) -> Floats | None:
    """Between the ends of its clip. Without one, its parents or constraints may move it; otherwise None."""
    parents = [frame for parent in lineage(rig)[1:] for frame in animated_range(parent) or ()]
    constraints = [constraint for holder in (rig, *rig.pose.bones) for constraint in holder.constraints]
    if not ends and parents:
        ends = min(parents), max(parents)
    if not ends and any(getattr(constraint, "target", None) not in (None, rig) for constraint in constraints):
        ends = bpy.context.scene.frame_start, bpy.context.scene.frame_end
    if not ends:
        return None
    if not np.isfinite(ends[1] - ends[0]):
        raise SuppleError(f"{rig.name!r} has keys on frames that are not numbers (NaN): delete them")
    check_size(repr(rig.name), frames=round(ends[1] - ends[0]) + 1, bones=len(rig.pose.bones))
    return whole_frames(*ends)


def flatten(owner: ID, obj: Object) -> Curves:
    """What an object or its shape keys play, with one curve for each channel even if it comes through the NLA."""
    if not (is_mixed(owner) and (channels := animated_channels(owner)) and (ends := animated_range(owner))):
        return read_curves(Assignment.of(owner).curves)
    check_size(repr(obj.name), frames=round(min(1e9, ends[1] - ends[0])) + 1)
    frames = whole_frames(*ends)
    values = finish(sample(lambda: nullcontext(([obj], channel_reader(owner, channels))), frames, "Flattening the NLA"))
    return {channel: Curve.linear(frames, column) for channel, column in zip(channels, values.T, strict=True)}


def _times(first: Floats, second: Floats) -> Floats:
    """(F, 4, 4) times (F or 1, 4, 4). One tall product is several times quicker than F small ones."""
    return (first.reshape(-1, 4) @ second[0]).reshape(first.shape) if len(second) == 1 else first @ second


def _carries_a_target(rig: Object) -> bool:
    """Whether a bone follows another object that hangs from the rig, and so would not hang from a copy of it."""
    constraints = (constraint for bone in rig.pose.bones for constraint in bone.constraints)
    targets = {getattr(constraint, name, None) for constraint in constraints for name in ("target", "pole_target")}
    return any(rig in lineage(target)[1:] for target in targets if target)


def _is_plain(rig: Object, curves: Curves) -> bool:
    """Whether the object stands still, and each bone follows from its own curves and its parent alone."""
    data = rig.animation_data
    return bool(
        rig.visible_get()
        and rig.data.pose_position == "POSE"
        and not (rig.constraints or rig.rigid_body or (data and data.drivers))
        and not any(each.constraints or each.animation_data or each.type != "EMPTY" for each in lineage(rig)[1:])
        and all(path.startswith("pose.bones") and not path.endswith("rotation_mode") for path, _ in curves)
        and all(path.startswith("pose.bones") for path, _ in animated_channels(rig))
        and follows_its_parents(rig, rig.pose.bones.keys())
        and all(bone.inherit_scale == "FULL" and bone.use_local_location for bone in rig.data.bones)
    )


def rotation_matrices(track: Floats, mode: str) -> Floats:
    """(F, 3, 3). What is no number stays so, for the clip's own check."""
    is_finite = np.isfinite(track).all(1)
    track = np.where(is_finite[:, None], track, 0.0)
    if mode == "QUATERNION":
        turns = Rotation.from_quat(np.where(track.any(1, keepdims=True), track, [0, 1, 0, 0]), scalar_first=True)
    elif mode == "AXIS_ANGLE":
        turns = Rotation.from_rotvec(track[:, :1] * unit(track[:, 1:]))
    else:
        turns = Rotation.from_euler(mode.lower(), track[:, ["XYZ".index(axis) for axis in mode]])
    return np.where(is_finite[:, None, None], turns.as_matrix(), np.nan)
