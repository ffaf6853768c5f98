"""Bake jiggle onto the sample character, and write a .blend, a .glb and a before/after GIF."""

import os
import sys
from pathlib import Path

import bpy
from PIL import Image

import supple_addon
from supple_addon.sample.body import add_body
from supple_addon.sample.hop import add_hop
from supple_addon.scene.files import save_file
from supple_addon.scene.objects import character_meshes

from .rendering import render_frame, set_stage, tile, world_points


def make_demo(folder: Path, size: tuple[int, int] = (330, 480)) -> list[Path]:
    blend, glb, gif = (folder / f"demo{suffix}" for suffix in (".blend", ".glb", ".gif"))
    bpy.ops.wm.read_homefile(use_empty=True)
    scene, rig = bpy.context.scene, add_body()
    scene.frame_end = round(add_hop(rig).frame_range[1]) - 1  # the last frame repeats the first
    frames = range(scene.frame_start, scene.frame_end + 1)
    set_stage(world_points(character_meshes(rig), frames), size)
    print("Rendering the rig alone", flush=True)
    before = [render_frame(frame, "Rig alone") for frame in frames]

    settings = rig.supple_jiggle
    settings.preset, settings.loop, settings.keys = "FAT", True, "UNIT"
    bpy.ops.supple.bake_jiggle()
    scene.frame_set(scene.frame_start)
    save_file(blend, rig)
    save_file(glb, rig)

    print("Rendering the jiggle", flush=True)
    pairs = [tile([[plain, render_frame(frame, "With Jiggle")]]) for frame, plain in zip(frames, before, strict=True)]
    palette = pairs[0].quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (pair.quantize(palette=palette, dither=Image.Dither.NONE) for pair in pairs)
    first.save(gif, save_all=True, append_images=rest, duration=1000 / scene.render.fps, loop=0)
    return [blend, glb, gif]


if __name__ == "__main__":
    supple_addon.register()
    print("Wrote", *make_demo(Path(sys.argv[1])), sep="\n  ", flush=True)
    os._exit(0)  # the bpy module can hang while it shuts down
