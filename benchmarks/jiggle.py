"""Jiggle's targets, on the reference job: the heavy man, doing captured jumping jacks for 250 frames."""

import resource
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
import torch

from supple.core import cache
from supple.core.arrays import Floats
from supple.core.linalg.sparse import row_argmax
from supple.core.progress import finish
from supple.rig.character import Character, forget_derived
from supple.rig.clip import Clip
from supple.tools.jiggle.accelerations import is_cycle
from supple.tools.jiggle.body import prepare_flesh
from supple.tools.jiggle.settings import PRESETS, JiggleSettings
from supple.tools.jiggle.simulate import find_drive, simulate
from supple.tools.jiggle.surface import JiggleSurface
from supple_addon.blender.actions import Assignment
from supple_addon.blender.curves import read_keyframes, scale_curve, write_keyframes
from supple_addon.blender.objects import character_meshes
from supple_addon.results.reading import read_stack
from supple_addon.results.stack import Stage
from supple_addon.tools.jiggle.jobs import JIGGLE
from supple_addon.tools.jiggle.keys import jiggle_timing
from supple_addon.tools.jiggle.settings import BakeSettings
from tools.rendering import world_points

from .bases import compare_bases
from .common import character_of, open_character, run_benchmarks, seconds, subdivide
from .retarget import cut_clip, retarget


def reference_job(frames: int = 250) -> bpy.types.Object:
    """A longer job goes through the same capture again and again."""
    rig = open_character("makehuman_heavy.blend")
    bpy.context.scene.render.fps = 30
    retarget(rig, cut_clip("cmu/14_06", min(frames, 250)))
    bpy.data.objects.remove(rig.supple_retarget.source)
    for curve in Assignment.of(rig).curves if frames > 250 else ():
        values = read_keyframes(curve)[1]
        write_keyframes(curve, 1.0 + np.arange(frames), np.resize(np.append(values, values[::-1]), frames))
    return rig


def played(rig: bpy.types.Object) -> tuple[Character, Clip]:
    character, playback = character_of(rig), read_stack(rig).playback(Stage(JIGGLE))
    timing = jiggle_timing(playback, BakeSettings(loop=rig.supple_jiggle.loop))
    poses, _ = finish(replace(playback, frames=timing.frames).play())
    return character, playback.clip(character.skeleton, poses, timing.fps)


def solver_offsets(rig: bpy.types.Object) -> Floats:
    """(F, V, 3) in the world: the solver's own output for the rig's clip, with the Natural preset."""
    character, motion = played(rig)
    settings = JiggleSettings(loop=rig.supple_jiggle.loop or is_cycle(character, motion))
    body = finish(prepare_flesh(character, None, torch.device("cpu")))
    drive = find_drive(body.anchors, character.size, motion, settings)
    track = finish(simulate(body, drive, settings.loop, [])) * PRESETS[settings.preset].amount
    surface = JiggleSurface(character, body, track, motion)
    return surface.world_offsets(np.arange(len(character.vertices)), slice(None)).permute(2, 0, 1).numpy()


def baked_offsets(rig: bpy.types.Object, frames: range) -> Floats:
    """Bake, and return (F, V, 3): how far Blender's evaluated mesh has moved."""
    plain = world_points(character_meshes(rig), frames)
    bpy.ops.supple.bake_jiggle()
    return world_points(character_meshes(rig), frames) - plain


def relative_rms(values: Floats, reference: Floats) -> float:
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))


def swing_and_settling(offsets: Floats, fps: float) -> tuple[float, float]:
    """The peak of the skin's RMS offset, and the time by which 95% of its squared offset has passed."""
    squares = np.square(offsets).sum(-1).mean(1)
    passed = np.concatenate([[0.0], np.cumsum(squares[1:] + squares[:-1])])
    return float(np.sqrt(squares.max())), float(np.interp(0.95 * passed[-1], passed, np.arange(len(passed)) / fps))


def drop(rig: bpy.types.Object, fps: int) -> range:
    """Replace the rig's animation with one move: down 15 cm in a quarter of a second, then still."""
    rig.animation_data_clear()
    bpy.context.scene.render.fps = fps
    frames = range(1, 2 * fps + 2)
    rig.keyframe_insert("location", index=2)
    share = np.clip((np.arange(len(frames)) / fps - 0.1) / 0.25, 0, 1)
    write_keyframes(Assignment.of(rig).curves[0], np.array(frames, float), 0.15 * (np.cos(np.pi * share) - 1) / 2)
    return frames


def _first_bake(frames: int = 250, subdivisions: int = 0) -> float:
    (mesh,) = character_meshes(reference_job(frames))
    if subdivisions:
        subdivide(mesh, subdivisions)
    forget_derived()
    cache.clear()
    return seconds(bpy.ops.supple.bake_jiggle)


def speed() -> None:
    first = statistics.median(_first_bake() for _ in range(3))
    rig = bpy.context.object
    rig.supple_jiggle.softness = 1.3
    after_slider = seconds(bpy.ops.supple.bake_jiggle)
    scale_curve(Assignment.of(rig).curves[1], 0.8)
    after_clip = seconds(bpy.ops.supple.bake_jiggle)
    dense, long = _first_bake(subdivisions=2), _first_bake(frames=2500)

    (mesh,) = character_meshes(reference_job())
    mesh.modifiers.new("Soft Body", "SOFT_BODY")
    peer = seconds(lambda: [bpy.context.scene.frame_set(frame) for frame in range(1, 251)])
    print(f"Soft Body: {peer:.1f} s")
    for name, took, target in (
        ("first bake", first, 10),
        ("after a slider", after_slider, 20),
        ("after the clip", after_clip, 20),
    ):
        print(f"{name}: {took:.2f} s, {peer / took:.0f} times faster (target {target})")
    print(f"16 times the vertices: {dense / first:.1f} times the time (target 4)")
    print(f"10 times the frames: {long / first:.1f} times the time (target 10)")


def memory() -> None:
    script = "import os, supple_addon, benchmarks.jiggle as b; supple_addon.register(); b._first_bake(); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1])
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB (target 1.5)")


def accuracy() -> None:
    for name in ("makehuman_heavy.blend", "makehuman_mixamo_names.fbx", "sintel.glb", "bunny.glb", "barbarian.glb"):
        rig = open_character(name)
        bpy.context.scene.render.fps = 30
        retarget(rig, cut_clip("cmu/14_06", 60))
        compare_bases(name, *played(rig))
    rig = open_character("horse.glb")
    rig.animation_data.action = run = bpy.data.actions["Run"]
    rig.animation_data.action_slot = run.slots[0]
    compare_bases("horse.glb", *played(rig))


def result() -> None:
    rig = reference_job()
    expected, offsets = solver_offsets(rig), baked_offsets(rig, range(1, 251))
    keys = len(character_meshes(rig)[0].data.shape_keys.key_blocks) - 1
    print(f"Blender's mesh against the solver: {relative_rms(offsets, expected):.1%} with {keys} keys (target 5%, 32)")

    character, peaks = character_of(rig), 100 * np.linalg.norm(offsets, axis=-1).max(0)
    owners, names = row_argmax(character.weights), character.skeleton.names

    def peak(*bones: str, below: bool = False) -> float:
        chains = [[bone, *(character.skeleton.ancestors(bone) if below else ())] for bone in range(len(names))]
        return peaks[np.array([any(names[bone].startswith(bones) for bone in chain) for chain in chains])[owners]].max()

    print(f"peak at the belly: {peak('spine03', 'spine04'):.1f} cm (target 1.5 to 6)")
    for part, bone in {"chest": "breast", "buttocks": "pelvis", "thighs": "upperleg", "upper arms": "upperarm"}.items():
        print(f"{part}: {peak(bone):.1f} cm")
    print(f"head, hands and feet: {peak('head', 'wrist', 'foot', below=True):.2f} cm (target a fifth of the belly)")


def frame_rate() -> None:
    figures = []
    for fps in (24, 60):
        rig = reference_job(3)
        figures.append(swing_and_settling(baked_offsets(rig, drop(rig, fps)), fps))
    swing, settling = np.abs(np.divide(figures[0], figures[1]) - 1)
    print(f"24 against 60 fps: swing differs by {swing:.1%}, settling time by {settling:.1%} (target 10%)")


if __name__ == "__main__":
    # Memory comes first: a child process starts with its parent's peak.
    run_benchmarks({run.__name__: run for run in (memory, speed, result, frame_rate, accuracy)})
