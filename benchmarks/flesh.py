"""Flesh that yields: Polish at its defaults against a rigid body, by the yardstick; and close-ups to look at."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats
from supple.geometry.shells import find_shells
from supple_addon.blender.actions import animated_range
from supple_addon.blender.disk import quiet
from supple_addon.blender.objects import character_meshes
from supple_addon.files.scenes import main_rig, open_file
from tools.rendering import world_points

from .common import ASSETS, load_yardstick, run_benchmarks
from .polish import polish
from .retarget import cut_clip

_FOLDER = Path(__file__).parents[1] / "out" / "flesh"
_HEAVY = "makehuman_heavy.blend"
# Each clip and its first frame.
MOVES = {
    "walk": ("cmu/02_01", 0),
    "run": ("cmu/09_01", 0),
    "jump": ("cmu/16_05", 0),
    "boxing": ("cmu/14_02", 0),
    "squat": ("cmu/14_14", 210),
    "dance": ("cmu/05_03", 0),
}
_FRAMES = 120
_OF_THE_POSE = ("arm_error_deg", "leg_error_deg", "colliding_frames_pct", "crossing_pairs_mean", "foot_slide_cm_s")
_OF_THE_KEYS = ("shape_keys", "dent_keys", "dent_error_mm", "key_error", "volume_pct", "flicker_mm", "seconds")


def polished(body: str, move: str, *flags: str) -> tuple[Path, Path, dict[str, float]]:
    """The result, its source and the report."""
    name, first = MOVES[move]
    clip, output = cut_clip(name, _FRAMES, first), _result(body, move, *flags)
    return output, clip, polish([clip], ASSETS / "characters" / body, output, *flags)


def _result(body: str, move: str, *flags: str) -> Path:
    return _FOLDER / f"{'_'.join([Path(body).stem, move, *flags])}.blend"


def _table(body: str, names: tuple[str, ...], *flags: str, clothes: str | None = None) -> None:
    print(f"| {' '.join([body, *flags])} |", " | ".join(names), "|")
    rows = []
    for move in MOVES:
        output, clip, report = polished(body, move, *flags)
        with quiet():
            figures = load_yardstick().measure(output, clip, sunk="sunk_cm" in names, clothes=clothes)
            figures |= _welded(output) if "welded_frames_pct" in names else {}
        figures |= _dents(output) if "volume_pct" in names else {}
        figures |= {name: report[name] for name in _OF_THE_KEYS if name in report}
        rows.append([figures.get(name, np.nan) for name in names])
        _print(move, rows[-1])
    _print("median", np.median(rows, 0))
    _print("worst", np.max(rows, 0))


def _print(label: str, figures: Floats | list[float]) -> None:
    print(f"| {label} |", " | ".join(f"{each:.2f}" for each in figures), "|", flush=True)


def _welded(result: Path) -> dict[str, float]:
    """The yardstick's colliding frames with the seams closed: neighbours across a seam pass for a crossing there."""
    yardstick = load_yardstick()
    rig = yardstick.load(result)
    skin, joints = (yardstick.record(rig, read) for read in (yardstick.skin_points, yardstick.joint_points))
    shells = find_shells(skin.rest, triangles := yardstick.skin_triangles(rig))
    with patch.object(yardstick, "skin_triangles", return_value=shells.vertices[shells.places[triangles]]):
        return {"welded_frames_pct": yardstick.self_collision(rig, skin, joints)["colliding_frames_pct"]}


def _dents(result: Path) -> dict[str, float]:
    """From Blender's mesh with and without them: the worst change of volume, and the median frame's flicker.

    That is the amplitude, at the worst vertex, of what alternates from frame to frame.
    """
    open_file(result)
    rig = main_rig(result)
    first, last = animated_range(rig)
    meshes, frames = character_meshes(rig), range(round(first), round(last) + 1)
    dented = world_points(meshes, frames)
    _mute_dents(rig)
    plain, triangles = world_points(meshes, frames), load_yardstick().skin_triangles(rig)

    def volume(points: Floats) -> float:
        first, second, third = (points - points.mean(0))[triangles.T]
        return float(np.vdot(first, np.cross(second, third)))

    changes = [abs(volume(ours) / volume(theirs) - 1) for ours, theirs in zip(dented, plain, strict=True)]
    flicker = np.linalg.norm(np.diff(dented - plain, 4, axis=0), axis=-1).max(1) / 16
    return {"volume_pct": 100 * max(changes), "flicker_mm": 1750 * np.median(flicker) / np.ptp(plain[0, :, 2])}


def _mute_dents(rig: Object) -> None:
    for keys in filter(None, (obj.data.shape_keys for obj in character_meshes(rig))):
        for key in keys.key_blocks:
            key.mute = key.name.startswith("Dent")


def heavy() -> None:
    _table(_HEAVY, (*_OF_THE_POSE, "sunk_cm", *_OF_THE_KEYS))


def bunny() -> None:
    _table("bunny.glb", (*_OF_THE_POSE, "welded_frames_pct", *_OF_THE_KEYS))


def dressed() -> None:
    _table("makehuman_dressed.blend", (*_OF_THE_POSE, "poke_skin_pct", *_OF_THE_KEYS), clothes="Overalls")


def slim() -> None:
    for body in ("makehuman_mixamo_names.fbx", "mannequin_unreal.glb"):
        for flags in ((), ("--give", "0")):
            _table(body, (*_OF_THE_POSE, "kick_p99_cm", "dent_keys"), *flags)


def rigid() -> None:
    _table(_HEAVY, (*_OF_THE_POSE, "sunk_cm", "shape_keys", "key_error", "seconds"), "--give", "0")
    _table("bunny.glb", (*_OF_THE_POSE, "welded_frames_pct"), "--give", "0")
    _table("makehuman_dressed.blend", ("poke_skin_pct",), "--give", "0", clothes="Overalls")


if __name__ == "__main__":
    _FOLDER.mkdir(parents=True, exist_ok=True)
    run_benchmarks({run.__name__: run for run in (heavy, bunny, dressed, slim, rigid)})
