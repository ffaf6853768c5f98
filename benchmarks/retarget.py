"""Retarget's targets, by the yardstick, on level-ground clips and every humanoid that the yardstick suits."""

import gzip
import re
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from supple.core.arrays import Floats, unit
from supple.core.progress import finish
from supple.humanoid.body_parts import find_parts
from supple.humanoid.parts import ARM, LEG, SIDES
from supple.rig.character import Character
from supple.rig.clip import contact_mask
from supple.tools.retarget.solve import retarget_motion
from supple_addon.blender.actions import animated_range
from supple_addon.blender.disk import quiet
from supple_addon.blender.objects import ObjectRef
from supple_addon.blender.sampling import scene_fps, set_scene_fps
from supple_addon.files.scenes import add_clip, main_rig, open_file
from supple_addon.read.clips import ClipFrames, clip_frames, read_clip
from supple_addon.results.clips import clips_of, play_clip
from supple_addon.results.contacts import stored_contacts
from supple_addon.tools.retarget.jobs import retarget_job

from .common import (
    ASSETS,
    load_yardstick,
    open_character,
    peak_gigabytes,
    run_benchmarks,
    seconds,
    standing,
)

CLIPS = (
    *(
        f"cmu/{name}"
        for name in [
            "02_01",
            "02_03",
            "05_01",
            "05_02",
            "09_01",
            "16_01",
            "16_05",
            "16_17",
            "127_04",
            "135_04",
            "49_06",
            "49_07",
        ]
    ),
    *(f"cmu_daz/{name}" for name in ["07_01", "08_04", "10_03", "13_11"]),
    *(f"cmu_max/{name}" for name in ["131_01", "131_03"]),
    *(f"originals/{name}" for name in ["09_03_daz", "102_01_max", "fair_dab"]),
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


def cut_clip(name: str, frames: int, first: int = 0) -> Path:
    """A file of only some of the clip's frames."""
    head, found, rows = clip_file(name).read_text().partition("Frame Time:")
    step, *rows_kept = rows.strip().splitlines()
    rows_kept = rows_kept[first : first + frames]
    path = Path(_SCRATCH.name) / f"{Path(name).name}_{frames}.bvh"
    path.write_text(
        "\n".join([re.sub(r"Frames:\s*\d+", f"Frames: {len(rows_kept)}", head) + f"{found} {step}", *rows_kept])
    )
    return path


def clip_file(name: str | Path) -> Path:
    """Blender reads no .bvh.gz, so those are unpacked."""
    path = name if isinstance(name, Path) else ASSETS / "motions" / f"{name}.bvh"
    if not path.exists():
        packed, path = path.with_suffix(".bvh.gz"), Path(_SCRATCH.name) / path.name
        path.write_bytes(gzip.decompress(packed.read_bytes()))
    return path


def retarget(rig: bpy.types.Object, clip: str | Path, **settings: object) -> None:
    bpy.ops.supple.import_clip(filepath=str(clip_file(clip)))
    for name, value in settings.items():
        setattr(rig.supple_retarget, name, value)
    bpy.ops.supple.retarget()


def scrambled(figure: Character) -> Character:
    names = tuple(f"Bone.{number:03}" for number in np.random.default_rng(0).permutation(len(figure.skeleton.names)))
    return replace(figure, skeleton=replace(figure.skeleton, names=names), hints={})


def core_bones(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Part to bone, as found with the names and without them."""
    open_file(path)
    rig = main_rig(path)
    figure = standing(rig)
    motion = finish(read_clip(ObjectRef.to(rig), figure, clip_frames(rig), 30)) if path.suffix == ".bvh" else None
    named, blind = (find_parts(each, motion).parts for each in (figure, scrambled(figure)))
    names = figure.skeleton.names
    return {part: names[named[part]] for part in CORE if part in named}, {
        part: names[blind[part]] for part in CORE if part in blind
    }


def measure(character: str, clip: str, contacts: bool) -> dict[str, float]:
    """The yardstick's figures, without its slow count of collisions."""
    yardstick, rig = load_yardstick(), open_character(character)
    set_scene_fps(30)
    retarget(rig, clip, contacts=contacts)
    skin, joints = yardstick.record(rig, yardstick.skin_points), yardstick.record(rig, yardstick.joint_points)
    centimetres = yardstick.HEIGHT_CM / max(skin.height, joints.height)
    figures = {"below_floor_cm": max(0.0, -skin.points[..., 2].min()) * centimetres} | yardstick.smoothness(
        joints, centimetres
    )
    with quiet():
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


def _facings(rig: bpy.types.Object, frames: np.ndarray) -> dict[str, Floats]:
    """(F, 3) gaze and normals of the left palm and sole, from the posed joints and the upright rest pose alone."""
    figure = standing(rig)
    parts, motion = (
        find_parts(figure).parts,
        finish(read_clip(ObjectRef.to(rig), figure, ClipFrames("", None, frames, frames), 30)),
    )
    turns, joints = motion.transforms[..., :3, :3], figure.joints(motion)
    forward = np.cross(figure.skeleton.heads[parts["thigh.L"]] - figure.skeleton.heads[parts["thigh.R"]], [0, 0, 1])
    facings = {"head": turns[:, parts["head"]] @ forward, "sole": turns[:, parts["foot.L"], :, 2]}
    if "little1.L" in parts:
        wrist, index, little = (joints[:, parts[part]] for part in ("hand.L", "index1.L", "little1.L"))
        facings["palm"] = np.cross(index - wrist, little - wrist)
    return {name: unit(vectors) for name, vectors in facings.items()}


def directions() -> None:
    """What the yardstick cannot see: against animated clips, whose truth is known; and capture's soles on the floor."""
    errors = defaultdict(list)
    for character in HUMANS + OTHERS:
        rig = open_character(character)
        set_scene_fps(30)
        bpy.ops.supple.import_clip(filepath=str(ASSETS / "characters" / "mannequin_rigify.glb"))
        source = rig.supple_retarget.source
        for name in ("Walk_Loop", "Dance_Loop", "Punch_Cross", "Roll"):
            play_clip(source, next(clip for clip in clips_of(source)[::-1] if clip.name.split(".")[0] == name))
            figures = finish(retarget_job(source, rig, "cpu")).figures
            (first, last), steps = animated_range(source), np.arange(figures["frames"])
            played = np.linspace(first, last, len(steps)) if figures["loop"] else first + steps
            theirs, ours = _facings(source, played), _facings(rig, 1.0 + steps)
            for part in ours:
                errors[part].append(np.degrees(np.arccos((theirs[part] * ours[part]).sum(1).clip(-1, 1))).mean())
    for clip in CLIPS:
        rig = open_character("makehuman_heavy.blend")
        retarget(rig, clip)
        frames, contacts = clip_frames(rig).frames, stored_contacts(rig.animation_data.action)
        flat = contact_mask(contacts, len(frames), "heel.L") & contact_mask(contacts, len(frames), "toe.L")
        if flat.any():
            errors["captured sole, heel and toe down"].append(
                np.median(np.degrees(np.arccos(_facings(rig, frames)["sole"][flat, 2].clip(-1, 1))))
            )
    for part, values in errors.items():
        print(f"{part}: median {np.median(values):.1f}, worst {max(values):.1f} degrees (target 10)")


def everything() -> None:
    """Every clip on every humanoid, through the backend, with the worst figures by our own measure."""
    names = (*HUMANS, *OTHERS, "mannequiny.glb", "platformer.glb")
    targets, rows = [standing(open_character(name)) for name in names], []
    for path in sorted((ASSETS / "motions").glob("*/*.bvh*")):
        clip = f"{path.parent.name}/{path.name.split('.')[0]}"
        open_file(clip_file(clip))
        rig = main_rig(path)
        source = standing(rig)
        motion = finish(read_clip(ObjectRef.to(rig), source, clip_frames(rig), scene_fps()))
        for name, target in zip(names, targets, strict=True):
            result = finish(retarget_motion(source, motion, target, fps=30))
            if not np.isfinite(result.transforms).all():
                raise RuntimeError(f"{clip} on {name} is not finite")
            centimetres = 175 / np.ptp(target.vertices, axis=0).max()
            rows.append((result.footing.slide * centimetres, result.footing.below_floor * centimetres, clip, name))
            print(*rows[-1], file=sys.stderr)
    print(f"{len(rows)} runs; most slide: {max(rows)}; deepest: {max(rows, key=lambda row: row[1])}")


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
        took, peak = seconds(bpy.ops.supple.retarget), peak_gigabytes()
        print(f"{frame_count} frames: {took:.2f} s, {peak:.2f} GB (target for 1000: 2 s, 1 GB; linear)")


if __name__ == "__main__":
    run_benchmarks(
        {"speed": speed, "mapping": mapping, "directions": directions, "footing": footing, "everything": everything}
    )
