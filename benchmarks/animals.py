"""Walks and runs between every two animals, measured on the skin that Blender plays.

Lengths are centimetres on an animal that is 175 cm tall, as the yardstick has them.
"""

from functools import cache
from itertools import permutations
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.progress import finish
from supple.rig.clip import contact_mask
from supple.tools.retarget.settings import RetargetSettings
from supple.tools.retarget.solve import retarget_motion
from supple_addon.blender.actions import animated_range
from supple_addon.blender.disk import quiet
from supple_addon.blender.objects import ObjectRef, character_meshes
from supple_addon.blender.sampling import scene_fps, set_scene_fps
from supple_addon.read.clips import clip_frames, read_clip
from supple_addon.results.clips import clips_of, find_clip, play_clip
from supple_addon.results.contacts import stored_contacts
from supple_addon.tools.retarget.jobs import retarget_job
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import ASSETS, load_yardstick, open_character, run_benchmarks, standing

ANIMALS = {
    "horse.glb": ("Walk", "Trot", "Run"),
    "fox.glb": ("Walk", "Run"),
    "fox_tail_ears.glb": ("Walk", "Sneak", "Run"),
    "dragon.glb": ("Walk",),
}
_PAWS = (("heel.L", "toe.L"), ("heel.R", "toe.R"), ("hand.L",), ("hand.R",))
_PAW_HEIGHT = 0.06  # of the animal's, at rest
_DOWN = 0.5  # centimetres above the floor
_FOLDER = Path(__file__).parents[1] / "out" / "strips"


def heights(rig: Object, times: Floats | None = None) -> tuple[Floats, float]:
    """(4, F) of each of _PAWS above the floor, and that of the lowest skin in any frame.

    The paws are told by where they stand at rest, so that a wrong bone list cannot hide.
    """
    yardstick = load_yardstick()
    skin = yardstick.record(rig, yardstick.skin_points, times)
    posed, (x, y, z) = skin.points[..., 2] * yardstick.HEIGHT_CM / skin.height, skin.rest.T
    is_low = z < _PAW_HEIGHT * skin.height
    is_hind = y > (y[is_low].min() + y[is_low].max()) / 2
    quarters = [is_low & end & side for end in (is_hind, ~is_hind) for side in (x > 0, x < 0)]
    return np.array([posed[:, quarter].min(1) for quarter in quarters]), float(posed.min())


@cache
def source_heights(source: str, gait: str, count: int, fps: int) -> Floats:
    """(4, F) at the times of a result's frames, for a cycle is cut and stretched to close."""
    rig = open_character(source)
    play_clip(rig, find_clip(rig, gait))
    figure = standing(rig)
    motion = finish(read_clip(ObjectRef.to(rig), figure, clip_frames(rig), scene_fps()))
    copy = finish(retarget_motion(figure, motion, figure, RetargetSettings(contacts=False), fps=fps))
    return heights(rig, np.linspace(copy.source_frames[0], copy.source_frames[-1], count) / motion.fps)[0]


def retargeted(source: str, gait: str, target: str, fps: int) -> Object:
    rig = open_character(target)
    set_scene_fps(fps)
    own = set(bpy.data.actions)
    with quiet():
        bpy.ops.supple.import_clip(filepath=str(ASSETS / "characters" / source))
    performer = rig.supple_retarget.source
    play_clip(performer, next(clip for clip in clips_of(performer) if clip not in own and clip.name.startswith(gait)))
    finish(retarget_job(performer, rig, "cpu"))
    for mesh in character_meshes(performer):
        mesh.hide_render = True
    return rig


def paws(fps: int = 30) -> None:
    """Gaps of the paws: the worst in a listed contact, which each must have; the worst of their lowest; and the mean
    while the source's paw is on the floor, planted or dragged.
    """
    print("| Source | Target | Planted frames | Planted, cm | Landing, cm | Source down, cm | Below the floor, cm |")
    rows = []
    for source, target in permutations(ANIMALS, 2):
        for gait in ANIMALS[source]:
            rig = retargeted(source, gait, target, fps)
            (ours, lowest), contacts = heights(rig), stored_contacts(rig.animation_data.action)
            gaps, count = np.abs(ours), ours.shape[1]
            planted = np.array([contact_mask(contacts, count, *parts) for parts in _PAWS])
            is_down = source_heights(source, gait, count, fps) < _DOWN
            held = gaps[planted].max() if planted.any(1).all() else np.inf
            rows.append([held, gaps.min(1).max(), gaps[is_down].mean(), max(0.0, -lowest)])
            counts, figures = " ".join(map(str, planted.sum(1))), " | ".join(f"{each:.2f}" for each in rows[-1])
            print(f"| {source} {gait} | {target} | {counts} of {count} | {figures} |", flush=True)
    print(f"{len(rows)} runs at {fps} fps; the worst of each: {np.max(rows, axis=0).round(2).tolist()} (target 1 cm)")


def rates() -> None:
    for fps in (24, 60):
        paws(fps)


def strips() -> None:
    """A sheet for each source: its gaits on the other three."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for source in ANIMALS:
        rows = []
        for target in (each for each in ANIMALS if each != source):
            for gait in ANIMALS[source]:
                rig = retargeted(source, gait, target, 30)
                first, last = animated_range(rig) or (0, 0)
                frames = np.linspace(first, last, 6, endpoint=False).round().astype(int).tolist()
                set_stage(world_points(character_meshes(rig), frames), (320, 170), (1.0, -0.25, 0.0))
                rows.append([render_frame(frame, f"{gait} {frame}") for frame in frames])
        tile(rows).save(_FOLDER / f"animals_{Path(source).stem}.png")


if __name__ == "__main__":
    run_benchmarks({"paws": paws, "rates": rates, "strips": strips})
