"""Retarget's targets, by the yardstick, on level-ground clips and every humanoid that the yardstick suits."""

import gzip
import importlib.util
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import bpy
import numpy as np

from supple.progress import finish
from supple.rig.body_parts import find_parts
from supple.rig.figure import ARM, LEG, SIDES, Figure
from supple_addon.scene.figures import clip_frames, read_clip, read_figure
from supple_addon.scene.files import add_clip, main_rig, open_file
from supple_addon.scene.objects import ObjectRef

from .common import ASSETS, open_character, run_benchmarks, seconds

CLIPS = (
    *(f"cmu/{name}" for name in "02_01 02_03 05_01 05_02 09_01 16_01 16_05 16_17 127_04 135_04 49_06 49_07".split()),
    *(f"cmu_daz/{name}" for name in "07_01 08_04 10_03 13_11".split()),
    *(f"cmu_max/{name}" for name in "131_01 131_03".split()),
    *(f"originals/{name}" for name in "09_03_daz 102_01_max fair_dab".split()),
)
HUMANS = (
    "makehuman_heavy.blend",
    "makehuman_mixamo_names.fbx",
    "mannequin_unreal.glb",
    "mannequin_rigify.glb",
    "sintel.glb",
)
OTHERS = ("bunny.glb", "barbarian.glb", "cool_loops.vrm")
CORE = ("hips", "chest", "neck", "head", *(f"{part}.{side}" for part in ("clavicle", *ARM, *LEG) for side in SIDES))
_SCRATCH = tempfile.TemporaryDirectory()


def clip_file(name: str) -> Path:
    """Blender reads no .bvh.gz, so those are unpacked."""
    path = ASSETS / "motions" / f"{name}.bvh"
    if not path.exists():
        packed, path = path.with_suffix(".bvh.gz"), Path(_SCRATCH.name) / path.name
        path.write_bytes(gzip.decompress(packed.read_bytes()))
    return path


def retarget(rig: bpy.types.Object, clip: str, **settings: object) -> None:
    bpy.ops.supple.import_clip(filepath=str(clip_file(clip)))
    for name, value in settings.items():
        setattr(rig.supple_retarget, name, value)
    bpy.ops.supple.retarget()


def scrambled(figure: Figure) -> Figure:
    names = tuple(f"Bone.{number:03}" for number in np.random.default_rng(0).permutation(len(figure.skeleton.names)))
    return replace(figure, skeleton=replace(figure.skeleton, names=names), hints={})


def core_bones(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Part to bone, as found with the names and without them."""
    open_file(path)
    rig = main_rig(path)
    figure = finish(read_figure(rig))
    motion = finish(read_clip(ObjectRef.to(rig), figure, clip_frames(rig), 30)) if path.suffix == ".bvh" else None
    named, blind = (find_parts(each, motion).parts for each in (figure, scrambled(figure)))
    names = figure.skeleton.names
    return {part: names[named[part]] for part in CORE if part in named}, {
        part: names[blind[part]] for part in CORE if part in blind
    }


def _yardstick() -> ModuleType:
    spec = importlib.util.spec_from_file_location("yardstick", ASSETS.parent / "tools" / "yardstick.py")
    module = sys.modules["yardstick"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def measure(character: str, clip: str, contacts: bool) -> dict[str, float]:
    """The yardstick's figures, without its slow count of collisions."""
    yardstick, rig = sys.modules.get("yardstick") or _yardstick(), open_character(character)
    bpy.context.scene.render.fps, bpy.context.scene.render.fps_base = 30, 1.0
    retarget(rig, clip, contacts=contacts)
    skin, joints = yardstick.record(rig, yardstick.skin_points), yardstick.record(rig, yardstick.joint_points)
    centimetres = yardstick.HEIGHT_CM / max(skin.height, joints.height)
    figures = {"below_floor_cm": max(0.0, -skin.points[..., 2].min()) * centimetres} | yardstick.smoothness(
        joints, centimetres
    )
    return figures | yardstick.likeness(rig, skin, joints, clip_file(clip))


def footing(characters: tuple[str, ...] = HUMANS + OTHERS, clips: tuple[str, ...] = CLIPS) -> None:
    names = ("foot_slide_cm_s", "foot_gap_cm", "below_floor_cm", "pose_error_deg", "pose, contacts off", "kick ratio")
    print("| Median / worst |", " | ".join(names), "|")
    for character in characters:
        rows = []
        for clip in clips:
            held, free = measure(character, clip, True), measure(character, clip, False)
            rows.append(
                [
                    *(held.get(name, np.nan) for name in names[:4]),
                    free["pose_error_deg"],
                    held["kick_p99_cm"] / free["kick_p99_cm"],
                ]
            )
            print(character, clip, np.round(rows[-1], 2), file=sys.stderr)
        cells = (f"{np.nanmedian(column):.2f} / {np.nanmax(column):.2f}" for column in np.transpose(rows))
        print(f"| {character} |", " | ".join(cells), "|", flush=True)


def mapping() -> None:
    motions = [
        "cmu/05_01",
        "cmu_daz/07_01",
        "cmu_max/131_01",
        *(f"originals/{path.stem}" for path in sorted((ASSETS / "motions/originals").iterdir())),
    ]
    for path in [*sorted((ASSETS / "characters").iterdir()), *map(clip_file, motions)]:
        named, blind = core_bones(path)
        print(f"{path.name}: {' '.join(name for part, name in named.items() if not part.endswith('.R'))}")
        print(
            "    without names:",
            {part: blind.get(part) for part in CORE if blind.get(part) != named.get(part)} or "the same",
        )


def speed() -> None:
    for frame_count in (100, 1000, 10_000):  # the first warms up
        rig = open_character("makehuman_heavy.blend")
        bpy.context.scene.render.fps = 30
        rig.supple_retarget.source = source = add_clip(clip_file("cmu/14_02"))
        action = source.animation_data.action
        for curve in action.layers[0].strips[0].channelbags[0].fcurves:
            curve.modifiers.new("CYCLES").mode_after = "MIRROR"
        action.use_frame_range, action.frame_start, action.frame_end = True, 1, frame_count
        bpy.context.view_layer.objects.active = rig
        took, peak = seconds(bpy.ops.supple.retarget), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{frame_count} frames: {took:.2f} s, {peak:.2f} GB (target for 1000: 2 s, 1 GB; linear)")


if __name__ == "__main__":
    run_benchmarks({"speed": speed, "mapping": mapping, "footing": footing})
