"""Untangle's targets for props and for moving the root, on what Blender plays."""

from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object
from mathutils.bvhtree import BVHTree
from PIL.Image import Image

from supple.core.arrays import Floats
from supple.core.progress import finish
from supple.rig.clip import contact_mask
from supple_addon.blender.actions import animated_range
from supple_addon.blender.disk import quiet
from supple_addon.blender.meshes import read_triangles
from supple_addon.blender.objects import character_meshes
from supple_addon.blender.sampling import set_scene_fps
from supple_addon.results.clips import find_clip, play_clip
from supple_addon.results.contacts import stored_contacts
from supple_addon.tools.untangle.jobs import fix_clip_job
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import load_yardstick, open_character, run_benchmarks
from .retarget import cut_clip, retarget

_FOLDER = Path(__file__).parents[1] / "out" / "strips"
_ARMED = ("cmu/02_01", "cmu/16_05", "cmu/05_02", "Walking_A", "1H_Melee_Attack_Chop", "2H_Melee_Attack_Chop")
_BENDS = ("cmu/14_02", "cmu/135_04")
_FRAMES = 200


def _playing(character: str, clip: str) -> Object:
    """Capture, or one of its own clips."""
    rig = open_character(character)
    if "/" in clip:
        set_scene_fps(30)
        with quiet():
            retarget(rig, cut_clip(clip, _FRAMES))
    else:
        play_clip(rig, find_clip(rig, clip))
    return rig


def _frames(rig: Object) -> range:
    first, last = animated_range(rig)
    return range(round(first), round(last) + 1)


def _held_props(rig: Object) -> tuple[float, float]:
    """The share of frames in which one crosses the trunk, the head or a leg, and the cm that one is below the floor."""
    meshes, frames = character_meshes(rig), _frames(rig)
    held = [obj for obj in meshes if obj.parent_bone.startswith("hand")]
    body = [obj for obj in meshes if obj not in held and "Arm" not in obj.name]
    (props, prop_faces), (skin, skin_faces) = ((world_points(each, frames), _faces(each)) for each in (held, body))
    crossing = [
        bool(BVHTree.FromPolygons(ours.tolist(), prop_faces).overlap(BVHTree.FromPolygons(theirs.tolist(), skin_faces)))
        for ours, theirs in zip(props, skin, strict=True)
    ]
    return float(np.mean(crossing)), max(0.0, -props[..., 2].min()) * 175 / np.ptp(skin[0, :, 2])


def _faces(meshes: list[Object]) -> list[list[int]]:
    starts = np.cumsum([0, *(len(obj.data.vertices) for obj in meshes)])
    return [
        face for obj, start in zip(meshes, starts, strict=False) for face in (read_triangles(obj.data) + start).tolist()
    ]


def props() -> None:
    """The barbarian with all five of his weapons and mugs in his hands."""
    print("| | colliding frames (ours) | a held prop in the body | below the floor, cm | |")
    for clip in _ARMED:
        before = _held_props(rig := _playing("barbarian.glb", clip))
        figures = finish(fix_clip_job(rig, "cpu")).figures
        after = _held_props(rig)
        print(
            f"| {clip} | {figures['before']['colliding_frames']} to {figures['colliding_frames']} "
            f"of {figures['frames']} | {before[0]:.0%} to {after[0]:.0%} | {before[1]:.1f} to {after[1]:.1f} "
            f"| {figures['seconds']:.0f} s |",
            flush=True,
        )


def root() -> None:
    """The heavy man's deep bends, with the hips locked and free."""
    yardstick = load_yardstick()
    print("| | hips | colliding frames (yardstick) | hips moved, cm | more slide, cm/s | planted ankles rise, cm |")
    for clip in _BENDS:
        for is_locked in (True, False):
            rig = _playing("makehuman_heavy.blend", clip)
            rig.pose.bones["root"].supple_locked = is_locked
            before, contacts = yardstick.record(rig, yardstick.joint_points), stored_contacts(rig.animation_data.action)
            finish(fix_clip_job(rig, "cpu"))
            skin, after = (yardstick.record(rig, read) for read in (yardstick.skin_points, yardstick.joint_points))
            moves = (after.points - before.points) * 175 / skin.height
            hips = np.linalg.norm(moves[:, rig.pose.bones.find("root")], axis=1).max()
            down = np.transpose([contact_mask(contacts, len(moves), f"heel.{side}") for side in "LR"])
            ankles: Floats = moves[:, yardstick.limb(rig, "leg")[:, 2]]
            slides = np.linalg.norm(np.diff(ankles[..., :2], axis=0), axis=-1)[down[1:] & down[:-1]] * 30
            colliding = yardstick.self_collision(rig, skin, after)["colliding_frames_pct"]
            print(
                f"| {clip} | {'locked' if is_locked else 'free'} | {colliding:.1f}% | {hips:.1f} "
                f"| {slides.mean():.2f} | {np.abs(ankles[down, 2]).max():.1f} |",
                flush=True,
            )


def _before_and_after(rig: Object, shown: list[int]) -> list[list[Image]]:
    set_stage(world_points(character_meshes(rig), shown), (300, 240), (1.0, -0.5, 0.0))
    before = [render_frame(frame, str(frame)) for frame in shown]
    bpy.context.view_layer.objects.active = rig
    finish(fix_clip_job(rig, "cpu"))
    return [before, [render_frame(frame) for frame in shown]]


def strips() -> None:
    _FOLDER.mkdir(parents=True, exist_ok=True)
    rows = _before_and_after(_playing("barbarian.glb", "cmu/02_01"), list(range(20, 50, 5)))
    rows += _before_and_after(_playing("barbarian.glb", "1H_Melee_Attack_Chop"), list(range(0, 26, 5)))
    rows += _before_and_after(_playing("makehuman_heavy.blend", _BENDS[0]), list(range(115, 165, 9)))
    tile(rows).save(_FOLDER / "props.png")


if __name__ == "__main__":
    run_benchmarks({"props": props, "root": root, "strips": strips})
