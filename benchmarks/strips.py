"""Strips of frames to look at, for good figures do not prove a good result."""

from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object
from PIL.Image import Image

from supple_addon.blender.actions import animated_range
from supple_addon.blender.objects import character_meshes
from supple_addon.files.scenes import main_rig, open_file
from supple_addon.results.clips import clips_of, find_clip, play_clip
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import ASSETS, open_character, run_benchmarks
from .polish import BODIES, MOVES, polish
from .retarget import HUMANS, OTHERS, cut_clip, retarget

_FOLDER = Path(__file__).parents[1] / "out" / "strips"
_LIVELY = ("sprint", "jog", "run", "jump", "dance")
_PICTURES = 7


def jiggle() -> None:
    """Every character that has clips: the rig alone, then with jiggle."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for path in sorted((ASSETS / "characters").iterdir()):
        rig = open_character(path.name)
        clip = next((clip for word in _LIVELY for clip in clips_of(rig) if word in clip.name.lower()), None)
        if not clip:
            continue
        play_clip(rig, clip)
        meshes, (first, last) = character_meshes(rig), animated_range(rig) or (0, 0)
        frames = np.linspace(first, last, _PICTURES, endpoint=False).round().astype(int).tolist()
        plain = world_points(meshes, frames)
        set_stage(plain, (260, 300))
        before = [render_frame(frame, f"{clip.name} {frame}") for frame in frames]
        rig.supple_jiggle.loop = True
        bpy.ops.supple.bake_jiggle()
        tile([before, [render_frame(frame) for frame in frames]]).save(_FOLDER / f"{path.stem}.png")
        peak = np.linalg.norm(world_points(meshes, frames) - plain, axis=-1).max() / np.ptp(plain[0], axis=0).max()
        print(f"{path.name}: the flesh moves up to {peak:.1%} of the body's size; see {_FOLDER}")


def retargets() -> None:
    """A sheet for each clip: every humanoid through the same frames."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for clip in ("cmu/05_01", "cmu/49_06", "cmu_daz/13_11", "originals/fair_dab"):
        rows = [_retarget_strip(name, clip) for name in (*HUMANS, *OTHERS, "mannequiny.glb", "platformer.glb")]
        tile(rows).save(_FOLDER / f"retarget_{Path(clip).name}.png")


def _retarget_strip(character: str, clip: str) -> list[Image]:
    rig = open_character(character)
    retarget(rig, clip, root_motion="IN_PLACE")
    return _strip(rig, Path(clip).name)


def _strip(rig: Object, caption: str) -> list[Image]:
    first, last = animated_range(rig)
    frames = np.linspace(first, last, _PICTURES + 2).round().astype(int).tolist()[1:-1]
    set_stage(world_points(character_meshes(rig), frames), (230, 270), (1.0, -0.7, 0.0))
    return [render_frame(frame, f"{caption} {frame}") for frame in frames]


def polished() -> None:
    """A walk, a run, a jump and a dance on each body, as they come back from one .glb."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for body in BODIES:
        output, rows = _FOLDER / f"{Path(body).stem}.glb", []
        clips = [cut_clip(clip, 70) for clip in MOVES.values()]
        for row in polish(clips, ASSETS / "characters" / body, output, "--root-motion", "in-place")["clips"]:
            open_file(output, 30)
            play_clip(rig := main_rig(output), find_clip(rig, row["action"]))
            rows.append(_strip(rig, row["clip"]))
        tile(rows).save(output.with_name(f"polished_{output.stem}.png"))


if __name__ == "__main__":
    run_benchmarks({"jiggle": jiggle, "retarget": retargets, "polish": polished})
