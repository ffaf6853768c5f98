"""Touches, sets and partners, through the command, measured on what Blender plays. Each leaves a strip to look at."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object
from mathutils.bvhtree import BVHTree
from PIL.Image import Image

from supple.core.arrays import UP, Floats, unit
from supple.rig.clip import contact_mask
from supple_addon.blender.disk import quiet
from supple_addon.blender.objects import character_meshes
from supple_addon.blender.sampling import set_scene_fps
from supple_addon.cli.main import main
from supple_addon.files.scenes import open_file, save_file
from supple_addon.results.clips import clips_of, play_clip
from supple_addon.results.contacts import stored_contacts
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import ASSETS, load_yardstick, open_character, run_benchmarks
from .retarget import HUMANS, OTHERS, clip_file, retarget

_FOLDER = Path(__file__).parents[1] / "out" / "contacts"
_SCRATCH = tempfile.TemporaryDirectory()
_RESULT = Path(_SCRATCH.name) / "result.blend"
_HEAVY, _SLIM = (ASSETS / "characters" / name for name in HUMANS[:2])
_CHIN, _ON_THE_CHIN = "520:620", range(42, 64, 3)  # frames of cmu/14_30, and of that part of it


def _run(command: str, clip: Path, character: Path, *flags: str | Path) -> Object:
    """Opens the result, and returns its largest rig."""
    with quiet():
        status = main([command, *map(str, (clip, character, "-o", _RESULT, "--fps", 30, *flags))])
        if status:
            raise RuntimeError(f"supple {command} failed on {clip.name} and {character.name}")
        rig: Object = load_yardstick().load(_RESULT)
    return rig


def _strip(rigs: list[Object], frames: list[int], view: Floats, top: float = 1.0) -> list[Image]:
    """Of the `top` share of the bodies."""
    points = world_points([mesh for rig in rigs for mesh in character_meshes(rig)], frames).reshape(-1, 3)
    set_stage(points[points[:, 2] >= points[:, 2].max() - top * np.ptp(points[:, 2])], (260, 280), tuple(view))
    return [render_frame(frame, str(frame)) for frame in frames]


def _tree(points: Floats, triangles: Floats) -> BVHTree:
    return BVHTree.FromPolygons(points.tolist(), triangles.tolist(), all_triangles=True)


def _kick_with_touches(clip: Path, character: Path, *flags: str) -> float:
    """After Retarget, over that with the touches taken off the list of contacts."""
    yardstick, rig, kicks = load_yardstick(), _run("retarget", clip, character, *flags), []
    for _ in range(2):
        kicks.append(yardstick.smoothness(yardstick.record(rig, yardstick.joint_points), 1.0)["kick_p99_cm"])
        rows = rig.animation_data.action.supple_retargeted.contacts
        for index in reversed([index for index, row in enumerate(rows) if row.on != "ground"]):
            rows.remove(index)
        bpy.context.view_layer.objects.active = rig
        with quiet():
            bpy.ops.supple.run_stage(tool="retarget")
    return float(kicks[0] / kicks[1])


def clap() -> None:
    rig = open_character("man_clapping.fbx")
    play_clip(rig, next(clip for clip in clips_of(rig) if "Clapping" in clip.name))
    save_file(source := _RESULT.with_name("clap.blend"))
    rows = []
    print("| | touch_gap_cm (1.5) | crossing_pairs_mean (5) | kick with touches (1.3) |")
    for name in (*HUMANS, *OTHERS, "mannequiny.glb", "platformer.glb", "godette.vrm", "makehuman_dressed.blend"):
        kick = _kick_with_touches(source, character := ASSETS / "characters" / name)
        rows.append(
            _strip([_run("polish", source, character)], [9, 12, 18, 23, 34, 46], np.array([0.5, -1, 0.15]), 0.6)
        )
        with quiet():
            figures = load_yardstick().measure(_RESULT, source)
        print(f"| {name} | {figures.get('touch_gap_cm')} | {figures['crossing_pairs_mean']} | {kick:.2f} |", flush=True)
    tile(rows).save(_FOLDER / "clap.png")


def chin() -> None:
    yardstick, rows = load_yardstick(), []
    print("| | worst gap, cm (2) | highest place, as a share of the head (0.5) | kick with touches (1.3) |")
    for name in (*HUMANS[:3], "sintel.glb", "bunny.glb"):
        words = clip_file("cmu/14_30"), ASSETS / "characters" / name, "--trim", _CHIN
        kick, rig = _kick_with_touches(*words), _run("polish", *words)
        skin, owner = yardstick.record(rig, yardstick.skin_points), yardstick.owners(rig)
        triangles, heads = (
            yardstick.skin_triangles(rig),
            [bone.name.lower().endswith("head") for bone in rig.pose.bones],
        )
        hand = yardstick.below(rig, yardstick.limb(rig, "arm")[1, 2:], owner)
        head = yardstick.below(rig, np.flatnonzero(heads)[:1], owner)
        faces, gaps, heights = triangles[np.isin(triangles, head).all(1)], [], []
        for points in skin.points[_ON_THE_CHIN]:
            tree = _tree(points, faces)
            *_, face, gap = min(map(tree.find_nearest, points[hand].tolist()), key=lambda found: found[3])
            gaps.append(gap * 175 / skin.height)
            heights.append((skin.rest[faces[face], 2].mean() - skin.rest[head, 2].min()) / np.ptp(skin.rest[head, 2]))
        print(f"| {name} | {max(gaps):.1f} | {max(heights):.2f} | {kick:.2f} |", flush=True)
        rows.append(_strip([rig], [25, 35, 45, 55, 62, 72], np.array([1, -0.5, 0]), 0.55))
    tile(rows).save(_FOLDER / "chin.png")


def _blocks() -> Iterator[tuple[str, str, str, list[Floats], Floats]]:
    """Sets that fit the slim woman: a name, a clip, its frames, the (4, 4) of unit cubes, and the way ahead."""

    def performed(clip: str) -> tuple[Floats, Floats]:
        yardstick, rig = load_yardstick(), open_character(_SLIM.name)
        set_scene_fps(30)
        with quiet():
            retarget(rig, clip)
        legs = yardstick.record(rig, yardstick.joint_points).points[:, yardstick.limb(rig, "leg")]
        return legs[:, :, 0].mean(1), legs[:, :, 2]

    def block(corner: Floats, ahead: Floats, size: tuple[float, float, float]) -> Floats:
        """From the middle of its top's near edge."""
        side = unit(np.cross([0, 0, 1], ahead))
        axes, matrix = np.column_stack([ahead, side, np.cross(ahead, side)]) * size, np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = axes, corner + axes @ [0.5, 0, -0.5]
        return matrix

    level = np.array([1.0, 1.0, 0.0])
    hips, _ = performed("cmu/02_01")
    ahead = unit((hips[-1] - hips[0]) * level)
    uphill = unit(ahead + np.tan(np.radians(15)) * UP)
    yield "hill", "cmu/02_01", "1:86", [block(hips[0] * level - 3 * uphill, uphill, (12, 8, 1))], ahead
    hips, feet = performed("cmu/14_21")
    ahead, ankles = unit((hips[150] - hips[10]) * level), feet[[60, 85, 110], [0, 1, 0]] - [0, 0, feet[0, 0, 2]]
    steps = [block(each - 0.05 * ahead, ahead, ((ankles[-1] - each) @ ahead + 0.6, 1.2, each[2])) for each in ankles]
    yield "stairs", "cmu/14_21", "1:305", steps, ahead
    hips, feet = performed("cmu/14_30")
    ahead, seat = unit((feet[100].mean(0) - hips[100]) * level), hips[100] - [0, 0, 0.1]
    yield "sit", "cmu/14_30", "1:230", [block(seat - 0.25 * ahead, ahead, (0.39, 0.5, seat[2]))], ahead


def _heights(points: Floats, blocks: list[Floats], has_floor: bool) -> Floats:
    """(...) how far (..., 3) points are outside the floor and the blocks; negative inside."""
    heights = [points[..., 2]] * has_floor
    for matrix in blocks:
        sizes = np.linalg.norm(matrix[:3, :3], axis=0)
        beyond = np.abs((points - matrix[:3, 3]) @ (matrix[:3, :3] / sizes)) - sizes / 2
        heights.append(np.linalg.norm(beyond.clip(0), axis=-1) + beyond.max(-1).clip(max=0))
    lowest: Floats = np.min(heights, axis=0)
    return lowest


def _on_sets(command: str) -> None:
    yardstick = load_yardstick()
    print(f"| {command} | inside, cm (1) | soles above, cm (0.5) | seat above, cm (0.5) | slide, cm/s (0.5) |")
    for name, clip, frames, blocks, ahead in list(_blocks()):
        rows = []
        for body, size in ((_SLIM, 0.7), (_SLIM, 1.0), (_SLIM, 1.3), (_HEAVY, 0.7), (_HEAVY, 1.3)):
            open_character(body.name).scale *= size
            collection = bpy.data.collections.new("Set")
            bpy.context.scene.collection.children.link(collection)
            for matrix in blocks:
                bpy.ops.mesh.primitive_cube_add(size=1)
                bpy.context.object.matrix_world = matrix.T.tolist()
                collection.objects.link(bpy.context.object)
            save_file(scene := _RESULT.with_name("set.blend"))
            rig = _run(command, clip_file(clip), scene, "--set", "Set", "--trim", frames)
            skin, owner, legs = (
                yardstick.record(rig, yardstick.skin_points),
                yardstick.owners(rig),
                yardstick.limb(rig, "leg"),
            )
            cm, contacts = 175 / skin.height, stored_contacts(rig.animation_data.action)
            heights, gaps, slides = _heights(skin.points, blocks, name != "hill") * cm, [], []
            for side, leg in zip("LR", legs, strict=True):
                foot, down = (
                    yardstick.below(rig, leg[1:], owner),
                    contact_mask(contacts, len(heights), f"heel.{side}", f"toe.{side}"),
                )
                down, lowest = down[1:] & down[:-1], heights[1:, foot].min(1, keepdims=True)
                is_sole = heights[1:, foot] < lowest + 175 * yardstick.SOLE
                slides += (np.where(is_sole, skin.speed(foot), np.inf).min(1)[down] * cm).tolist()
                gaps += lowest[down, 0].clip(0).tolist()
            seat = np.setdiff1d(np.arange(len(owner)), yardstick.below(rig, legs[:, 1], owner))
            seated = heights[contact_mask(contacts, len(heights), "seat")][:, seat].min(1).clip(0)
            above = f"{np.mean(gaps):.2f} / {max(gaps):.2f} | " + (f"{seated.mean():.2f}" if len(seated) else "")
            print(
                f"| {name}, {body.stem} x {size} | {max(0, -heights.min()):.2f} | {above} | {np.mean(slides):.2f} |",
                flush=True,
            )
            shown = np.linspace(1, len(heights), 9).round().astype(int).tolist()[1:-1]
            rows.append(_strip([rig], shown, np.array([ahead[1], -ahead[0], 0.1])))
        tile(rows).save(_FOLDER / f"{name}_{command}.png")


def sets() -> None:
    _on_sets("retarget")


def polished_sets() -> None:
    _on_sets("polish")


def _wrists(rig: Object) -> tuple[Floats, float]:
    """(F, 2, 3), and the length of a leg."""
    yardstick = load_yardstick()
    joints = yardstick.record(rig, yardstick.joint_points)
    leg = np.linalg.norm(np.diff(joints.rest[yardstick.limb(rig, "leg")], axis=1), axis=-1).sum(1).mean()
    return joints.points[:, yardstick.limb(rig, "arm")[:, 2]], float(leg)


def _wrist_distances(pair: list[tuple[Floats, float]]) -> Floats:
    """(F, 2, 2) in legs."""
    (ours, our_leg), (theirs, their_leg) = pair
    count = min(len(ours), len(theirs))
    distances: Floats = (
        np.linalg.norm(ours[:count, :, None] - theirs[:count, None], axis=-1) * 2 / (our_leg + their_leg)
    )
    return distances


def salsa() -> None:
    yardstick, clips, sources, rows = load_yardstick(), [clip_file(f"pairs/{n}_05") for n in (60, 61)], [], []
    for clip in clips:
        open_file(clip)
        sources.append(_wrists(bpy.context.object))
    performed = _wrist_distances(sources)
    print("| | frames that cross (5%) | held wrists, over the source's distance: mean (1); share over 1; worst |")
    for command in ("retarget", "polish"):
        _run(command, clips[0], _HEAVY, "--partner", clips[1], _SLIM)
        rigs = [obj for obj in bpy.context.scene.objects if obj.type == "ARMATURE"]
        rigs.sort(key=lambda rig: -len(rig.data.bones))
        skins = [(yardstick.record(rig, yardstick.skin_points).points, yardstick.skin_triangles(rig)) for rig in rigs]
        theirs = performed[-len(skins[0][0]) :]  # a leading T-pose is dropped
        frames, is_held = range(0, len(theirs), 2), theirs < 0.3
        crossing = [bool(BVHTree.overlap(*(_tree(points[f], faces) for points, faces in skins))) for f in frames]
        ours = _wrist_distances(list(map(_wrists, rigs)))[is_held]
        ratios = f"{ours.mean() / theirs[is_held].mean():.2f}; {(ours > theirs[is_held]).mean():.0%}"
        print(
            f"| {command} | {np.mean(crossing):.1%} | {ratios}; {(ours - theirs[is_held]).max():.2f} legs more |",
            flush=True,
        )
        rows.append(_strip(rigs, [75, 100, 130, 155, 183, 210, 265, 318], np.array([1, -0.5, 0.2])))
    tile(rows).save(_FOLDER / "salsa.png")


if __name__ == "__main__":
    _FOLDER.mkdir(parents=True, exist_ok=True)
    run_benchmarks({run.__name__: run for run in (clap, chin, sets, polished_sets, salsa)})
