"""Bake every character that has clips, and render strips of frames to look at: the rig alone, then with jiggle."""

from pathlib import Path

import bpy
import numpy as np

from supple_addon.scene.actions import animated_range
from supple_addon.scene.clips import clips_of, play_clip
from supple_addon.scene.objects import character_meshes
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import ASSETS, open_character, run_benchmarks

_FOLDER = Path(__file__).parents[1] / "out" / "strips"
_LIVELY = ("sprint", "jog", "run", "jump", "dance")
_PICTURES = 7


def jiggle() -> None:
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


if __name__ == "__main__":
    run_benchmarks({"jiggle": jiggle})
