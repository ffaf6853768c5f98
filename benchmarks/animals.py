"""Walks and runs between every two animals, measured on the skin that Blender plays.

Lengths are centimetres on an animal that is 175 cm tall, as the yardstick has them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.progress import finish
from supple.rig.clip import contact_mask
from supple_addon.blender.actions import animated_range
from supple_addon.blender.objects import character_meshes
from supple_addon.blender.sampling import set_scene_fps
from supple_addon.results.clips import clips_of, play_clip
from supple_addon.results.contacts import stored_contacts
from supple_addon.tools.retarget.jobs import retarget_job
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import ASSETS, load_yardstick, open_character, run_benchmarks

ANIMALS = {
    "horse.glb": ("Walk", "Trot", "Run"),
    "fox.glb": ("Walk", "Run"),
    "fox_tail_ears.glb": ("Walk", "Sneak", "Run"),
    "dragon.glb": ("Walk",),
}
_PAWS = (("heel.L", "toe.L"), ("heel.R", "toe.R"), ("hand.L",), ("hand.R",))
_PAW_HEIGHT = 0.06  # of the animal's, at rest
_FOLDER = Path(__file__).parents[1] / "out" / "strips"


@dataclass(frozen=True)
class Played:
    skin: Floats  # (F, V, 3) centimetres
    paws: list[Floats]  # (F, n, 3) each of _PAWS

    @property
    def heights(self) -> Floats:
        """(4, F)"""
        return np.array([paw[..., 2].min(1) for paw in self.paws])


def played(rig: Object) -> Played:
    """The paws are told by where they stand at rest, so that a wrong bone list cannot hide."""
    yardstick = load_yardstick()
    skin = yardstick.record(rig, yardstick.skin_points)
    points, (x, y, z) = skin.points * yardstick.HEIGHT_CM / skin.height, skin.rest.T
    is_low = z < _PAW_HEIGHT * skin.height
    is_hind = y > (y[is_low].min() + y[is_low].max()) / 2
    quarters = [is_low & end & side for end in (is_hind, ~is_hind) for side in (x > 0, x < 0)]
    return Played(points, [points[:, quarter] for quarter in quarters])


def retargeted(target: str, source: str, fps: int) -> Iterator[tuple[Object, str]]:
    """The target's rig with each of the source's gaits in turn."""
    for gait in ANIMALS[source]:
        rig = open_character(target)
        set_scene_fps(fps)
        own = set(bpy.data.actions)
        bpy.ops.supple.import_clip(filepath=str(ASSETS / "characters" / source))
        performer = rig.supple_retarget.source
        clips = (clip for clip in clips_of(performer) if clip not in own)
        play_clip(performer, next(clip for clip in clips if clip.name.split(".")[0] == gait))
        finish(retarget_job(performer, rig, "cpu"))
        yield rig, gait


def paws(fps: int = 30) -> None:
    """The gap of each paw in its worst planted frame, and in its best. A paw that is never planted has no figure."""
    print("| Source | Target | Planted frames | Worst gap, cm | Worst landing, cm | Below the floor, cm |")
    worst = []
    for source, target in permutations(ANIMALS, 2):
        for rig, gait in retargeted(target, source, fps):
            result, contacts = played(rig), stored_contacts(rig.animation_data.action)
            gaps = np.abs(result.heights)
            planted = np.array([contact_mask(contacts, gaps.shape[1], *parts) for parts in _PAWS])
            held = gaps[planted].max() if planted.any(1).all() else np.nan
            worst.append([held, gaps.min(1).max(), max(0.0, -result.skin[..., 2].min())])
            counts, figures = " ".join(map(str, planted.sum(1))), " | ".join(f"{each:.2f}" for each in worst[-1])
            print(f"| {source} {gait} | {target} | {counts} of {gaps.shape[1]} | {figures} |", flush=True)
    print(f"{len(worst)} runs at {fps} fps; the worst of each: {np.round(np.max(worst, axis=0), 2)} (target 1 cm)")


def strips() -> None:
    """A sheet for each source: its gaits on the other three."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for source in ANIMALS:
        rows = []
        for target in (each for each in ANIMALS if each != source):
            for rig, gait in retargeted(target, source, 30):
                frames = np.linspace(*animated_range(rig), 6, endpoint=False).round().astype(int).tolist()
                set_stage(world_points(character_meshes(rig), frames), (320, 170), (1.0, -0.25, 0.0))
                rows.append([render_frame(frame, f"{gait} {frame}") for frame in frames])
        tile(rows).save(_FOLDER / f"animals_{Path(source).stem}.png")


if __name__ == "__main__":
    run_benchmarks({"paws": paws, "paws_24": lambda: paws(24), "strips": strips})
