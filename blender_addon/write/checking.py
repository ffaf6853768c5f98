"""Whether Blender plays some keys as they were solved. Its own evaluation decides, on a few frames."""

from collections.abc import Sequence

import numpy as np
from bpy.types import Object

from supple.core.arrays import Bools, Floats, Ints
from supple.core.progress import Job
from supple.rig.rotations import nearest_rotations, transform_points

from ..blender.control_rigs import body_parents, controls, driven_bones, is_rigify
from ..read.playback import Playback

_CHECKED_FRAMES = 7
_FARTHEST, _WIDEST = 0.01, np.radians(5.0)  # of the skeleton's size, and as a turn: less is hard to see
_RIGIFY_ENDS, _RIGIFY_JOINTS = 2, 6  # times as much: its own mechanism places the spine, the knees and the elbows
_MOST_NAMED = 4
_EVEN = 1.01  # the longest axis against the shortest


def find_strays(
    playback: Playback, names: Sequence[str], solved: Floats, also: Sequence[int] = (), placement: Floats | None = None
) -> Job[list[str]]:
    """Those of the named bones that Blender does not bring to their (F, n, 4, 4) poses, the worst first.

    The frames are spread over the clip, with those that `also` matter. The name '' stands for the object.
    With a (4, 4) `placement`, the object is taken to stay there, whatever carries it.
    """
    spread = np.linspace(0, len(solved) - 1, _CHECKED_FRAMES).round()
    frames, rig = np.union1d(spread, also).astype(int), playback.rig.get()
    rows, heads = [rig.pose.bones.find(name) for name in names], [bone.head_local for bone in rig.data.bones]
    poses, _ = yield from playback.at(frames).evaluate("Checking the keys")
    poses = poses if placement is None else placement @ np.linalg.pinv(poses[:, -1:]) @ poses
    played, solved = poses[:, rows], solved[frames]
    size = np.ptp(np.array(heads) @ poses[0, -1, :3, :3].T, axis=0).max() or np.inf
    parents, joints = _parents_among(rig, names), solved[..., :3, 3]
    shifts = np.linalg.norm(played[..., :3, 3] - joints, axis=-1).max(0)
    # A control rig spreads a twist along a limb as it likes. So a bone is judged by where it carries the next joints.
    carriers, below = parents[parents >= 0], joints[:, parents >= 0]
    carried = transform_points(played[:, carriers], transform_points(np.linalg.pinv(solved[:, carriers]), below))
    np.maximum.at(shifts, carriers, np.linalg.norm(carried - below, axis=-1).max(0))
    is_end = ~np.isin(np.arange(len(names)), carriers)
    errors = np.maximum(shifts / size / _FARTHEST, is_end * turns_between(played, solved).max(0) / _WIDEST)
    if is_rigify(rig):
        errors /= [_RIGIFY_ENDS if name.startswith(("ORG-hand", "ORG-foot")) else _RIGIFY_JOINTS for name in names]
    return [names[bone] for bone in np.argsort(-errors) if errors[bone] > 1 and names[bone]]


def turns_between(first: Floats, second: Floats) -> Floats:
    """In radians, between (..., 4, 4) poses at any scale, which may be mirrored. One scaled to nothing has none."""
    first, second = first[..., :3, :3], second[..., :3, :3]
    shows: Bools = np.linalg.det(first) * np.linalg.det(second) != 0
    turns, angles = nearest_rotations(first[shows] @ np.linalg.inv(second[shows])), np.zeros(shows.shape)
    angles[shows] = 2 * np.arcsin(np.minimum(np.linalg.norm(turns - np.eye(3), axis=(1, 2)) / np.sqrt(8), 1.0))
    return angles


def stray_note(rig: Object, strays: list[str], tool: str, otherwise: str = "") -> str:
    """It names the likely cause. `otherwise` is the tool's own remedy."""
    driven, followers = driven_bones(rig, ("location", "scale")), controls(rig, strays)
    keyed = followers if is_rigify(rig) else strays  # Rigify's own bones are all constrained, to its controls
    held = [name for name in keyed if name in driven or any(c.enabled for c in rig.pose.bones[name].constraints)]
    above = (each for name in strays for each in rig.pose.bones[name].parent_recursive)
    scaled = [bone.name for bone in (*map(rig.pose.bones.get, followers), *above) if _is_uneven(np.diag(bone.scale))]
    missed = f"Blender does not play {_listed(strays)} as {tool} solved"
    if _is_uneven(np.array(rig.matrix_world)[:3, :3]) and not held:
        note = f"{missed}, for {rig.name!r} has an uneven scale: apply it, and that of its parents"
    elif held:
        note = f"Constraints or drivers overrule {tool}'s keys on {_listed(held)}: switch those off"
    elif scaled:
        note = f"{missed}, for {scaled[0]!r} has an uneven scale: make it even, or apply the pose as the rest pose"
    else:
        note = f"{missed}: check how they are connected, what they inherit, and the constraints above them"
    return f"{note}, or {otherwise}" if otherwise else note


def _parents_among(rig: Object, names: Sequence[str]) -> Ints:
    body, index = body_parents(rig), {name: position for position, name in enumerate(names)}

    def above(name: str) -> int:
        return index[parent] if (parent := body.get(name, "")) in index else above(parent) if parent else -1

    return np.array([above(name) if name else -1 for name in names], int)


def _is_uneven(linear: Floats) -> bool:
    longest, _, shortest = np.linalg.svd(linear, compute_uv=False)
    return bool(longest > _EVEN * shortest)


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(repr, names[:_MOST_NAMED])) + f" and {more} more" * (more > 0)
