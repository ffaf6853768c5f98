"""What a game needs of a clip: a root that travels and turns, cycles, walks in place, and hands that look alive."""

import json
import struct
import tempfile
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object
from PIL.Image import Image

from supple.core.arrays import Bools, Floats
from supple.core.progress import finish
from supple.humanoid.body_parts import find_parts
from supple.humanoid.parts import SIDES, pair
from supple.rig.clip import contact_mask
from supple.rig.rotations import fit_rigid, transform_points
from supple.tools.retarget.settings import RetargetSettings
from supple.tools.retarget.solve import retarget_motion
from supple_addon.blender.actions import animated_range
from supple_addon.blender.objects import ObjectRef, character_meshes
from supple_addon.blender.sampling import set_scene_fps
from supple_addon.files.scenes import main_rig, open_file, save_result
from supple_addon.read.clips import clip_frames, read_clip
from supple_addon.results.clips import clips_of, play_clip
from supple_addon.results.contacts import stored_contacts
from supple_addon.tools.retarget.jobs import retarget_job
from supple_addon.tools.retarget.root_bone import add_root_bone
from tools.rendering import render_frame, set_stage, tile, world_points

from .common import ASSETS, load_yardstick, open_character, run_benchmarks, standing
from .retarget import HUMANS, OTHERS, clip_file

_FOLDER = Path(__file__).parents[1] / "out" / "strips"
_TURNS = ("cmu/16_17", "cmu/16_43", "cmu/09_12", "cmu/05_02", "cmu/135_04", "originals/102_01_max", "pairs/60_05")
_WALKS = ("cmu/02_01", "cmu/05_01", "cmu/16_15", "cmu/16_11", "cmu_daz/07_01", "cmu_daz/08_04")
_RUNS = ("cmu/02_03", "cmu/09_01", "cmu/16_35", "cmu/127_03")
_HEAVY = "makehuman_heavy.blend"


def _retargeted(character: str, clip: str, **settings: object) -> Object:
    """`clip` is one of the motions, or a character's file and the name of an action, with a colon between."""
    rig, (file, _, action) = open_character(character), clip.partition(":")
    set_scene_fps(30)
    add_root_bone(rig)
    bpy.ops.supple.import_clip(filepath=str(ASSETS / "characters" / file if action else clip_file(clip)))
    source = rig.supple_retarget.source
    if action:
        play_clip(source, next(each for each in clips_of(source)[::-1] if each.name.split(".")[0] == action))
    for name, value in settings.items():
        setattr(rig.supple_retarget, name, value)
    finish(retarget_job(source, rig, "cpu"))
    return rig


def _frames(rig: Object) -> range:
    first, last = animated_range(rig)
    return range(round(first), round(last) + 1)


def _skin(rig: Object) -> Floats:
    """(F, V, 3) in centimetres, on the character scaled to 175."""
    return world_points(character_meshes(rig), _frames(rig)) * 175 / np.ptp(standing(rig).vertices[:, 2])


def _root(rig: Object) -> tuple[Floats, Floats]:
    """(F, 4, 4) motion of the root from its rest, and (F,) degrees between its heading and the hips'."""
    figure, motions, lines = standing(rig), [], []
    thighs = pair(find_parts(figure).parts, "thigh")
    top = figure.skeleton.ancestors(thighs[0])[-1]
    for frame in _frames(rig):
        bpy.context.scene.frame_set(frame)
        poses = [
            np.array(rig.matrix_world @ rig.pose.bones[figure.skeleton.names[bone]].matrix) for bone in (top, *thighs)
        ]
        motions.append(poses[0] @ np.linalg.inv(figure.skeleton.rest[top]))
        lines.append([motions[-1][:3, :3] @ np.subtract(*figure.skeleton.heads[thighs]), (poses[1] - poses[2])[:3, 3]])
    planar = np.array(lines) @ [1, 1j, 0]
    return np.array(motions), np.abs(np.angle(planar[:, 0] / planar[:, 1], deg=True))


def _is_body(rig: Object) -> Bools:
    """(V,): not the vertices that have stray weight on the root bone, and so must go where that goes."""
    roots = {bone.name for bone in rig.data.bones if not bone.parent}
    return np.array(
        [
            not any(each.weight and mesh.vertex_groups[each.group].name in roots for each in vertex.groups)
            for mesh in character_meshes(rig)
            for vertex in mesh.data.vertices
        ]
    )


def root() -> None:
    columns = "mean stray, degrees (12)", "first key off the identity", "cm from Path = From the Character (0.01)"
    print("| Root Turn |", " | ".join(columns), "| cm from the default, moved rigidly | stray through .glb, .fbx |")
    cases = [(_HEAVY, clip) for clip in _TURNS] + [(name, _TURNS[0]) for name in (*HUMANS[1:], *OTHERS)]
    for character, clip in [*cases, ("fox.glb", "horse.glb:Turn_Left")]:
        plain, placed = (_skin(_retargeted(character, clip, placement=each)) for each in ("CLIP", "CHARACTER"))
        rig = _retargeted(character, clip, root_motion="ROOT", root_turn=True)
        skin, (motions, strays) = _skin(rig), _root(rig)
        is_body = _is_body(rig)
        moved = transform_points(fit_rigid(plain[0, is_body], skin[0, is_body]), plain)
        changes = (np.linalg.norm(skin - other, axis=-1)[:, is_body].max() for other in (placed, moved))
        cells = [f"{strays.mean():.1f}", f"{np.abs(motions[0] - np.eye(4)).max():.0e}", *map("{:.4f}".format, changes)]
        with tempfile.TemporaryDirectory() as folder:
            paths, exported = [Path(folder, name) for name in ("out.glb", "out.fbx")], []
            for path in paths:
                save_result(path, rig)
            for path in paths:
                open_file(path, 30)
                exported.append(f"{_root(main_rig(path))[1].mean():.1f}")
        print(f"| {character}, {clip} |", " | ".join(cells), "|", ", ".join(exported), "|", flush=True)


def _slide(rig: Object, skin: Floats, *, on_a_belt: bool = False) -> float:
    """As the yardstick has it, while a foot's contacts last. A walk in place is given its steady speed."""
    yardstick, contacts, velocities = load_yardstick(), stored_contacts(rig.animation_data.action), []
    figure, owners = standing(rig), yardstick.owners(rig)
    for side in SIDES:
        shin = rig.pose.bones.find(figure.skeleton.names[find_parts(figure).parts[f"shin.{side}"]])
        foot = skin[:, yardstick.below(rig, np.array([shin]), owners)]
        down = contact_mask(contacts, len(skin), f"heel.{side}", f"toe.{side}")
        is_sole = foot[1:, :, 2] < foot[1:, :, 2].min(1, keepdims=True) + yardstick.SOLE * 175
        steps = np.where(is_sole[..., None], np.diff(foot[..., :2], axis=0) * 30, np.nan)
        velocities.append(steps[down[1:] & down[:-1]])

    def slowest(belt: Floats) -> Floats:
        return np.concatenate([np.nanmin(np.linalg.norm(each - belt, axis=-1), 1) for each in velocities])

    belt = np.zeros(2)
    if on_a_belt:
        tried = np.concatenate([each[np.isfinite(each[..., 0])] for each in velocities])
        belt = min(tried[:: -(-len(tried) // 3000)], key=lambda each: slowest(each).mean())
    return float(slowest(belt).mean())


def _slide_by_the_yardstick(rig: Object) -> float:
    """Of a cycle, while the yardstick finds the source's foot planted at the moments that it was cut from."""
    yardstick, source = load_yardstick(), rig.supple_retarget.source
    figure, legs, own_legs = standing(source), yardstick.limb(source, "leg"), yardstick.limb(rig, "leg")
    motion = finish(read_clip(ObjectRef.to(source), figure, clip_frames(source), 30))
    cut = finish(retarget_motion(figure, motion, standing(rig), RetargetSettings(make_loop=True, contacts=False)))
    clip, skin = (
        yardstick.record(source, yardstick.bone_ends, cut.source_frames / 30),
        yardstick.record(rig, yardstick.skin_points),
    )
    bones = np.arange(len(clip.rest)) % len(source.pose.bones)
    feet = [yardstick.below(source, leg[2:], bones) for leg in legs]
    soles = [yardstick.below(rig, leg[1:], yardstick.owners(rig)) for leg in own_legs]
    return float(yardstick.footing(clip, legs, feet, skin, soles).get("foot_slide_cm_s", np.nan))


def _seam(rig: Object) -> str:
    """The skin's jump, its fastest point's kick at the seam and elsewhere, and the slide."""
    skin = _skin(rig)
    travel = np.median(skin[-1] - skin[0], axis=0)
    kicks = np.linalg.norm(np.diff(np.concatenate([skin[-2:-1] - travel, skin]), 2, axis=0), axis=-1).max(1)
    jump = np.linalg.norm(skin[-1] - skin[0] - travel, axis=-1).max()
    slides = f"{_slide(rig, skin):.2f}, {_slide_by_the_yardstick(rig):.2f}"
    elsewhere = f"{np.median(kicks[1:]):.1f}, {kicks[1:].max():.1f}"
    return f"{len(skin)} | {jump:.3f} | {kicks[0]:.1f} | {elsewhere} | {slides}"


_SEAM = "frames | jump, cm | kick at the seam | elsewhere: median, most | slide, cm/s (0.5): in contacts, yardstick |"


def cycles() -> None:
    print("| Make Loop |", _SEAM)
    for clip in _WALKS + _RUNS:
        rig = _retargeted(_HEAVY, clip, make_loop=True, root_motion="ROOT", root_turn=True)
        print(f"| {clip} | {_seam(rig)} |", flush=True)


def polished_cycles() -> None:
    print("| Make Loop, after Polish |", _SEAM, "first key of the .glb, s |")
    for clip in _WALKS + _RUNS:
        rig = _retargeted(_HEAVY, clip, make_loop=True, root_motion="ROOT", root_turn=True)
        bpy.ops.supple.polish()
        print(f"| {clip} | {_seam(rig)} | {_first_key(rig):.3f} |", flush=True)


def _first_key(rig: Object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        save_result(path := Path(folder, "loop.glb"), rig)
        data = path.read_bytes()
    document = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
    samplers = (sampler for animation in document["animations"] for sampler in animation["samplers"])
    return float(max(document["accessors"][sampler["input"]]["min"][0] for sampler in samplers))


def in_place() -> None:
    print("| A source that walks in place | frames planted | slide on a steady belt, cm/s | without Hold Contacts |")
    clips = [f"mannequin_rigify.glb:{name}" for name in ("Walk_Loop", "Jog_Fwd_Loop", "Sprint_Loop", "Crouch_Fwd_Loop")]
    for clip in (*clips, "barbarian.glb:Walking_Backwards", "mannequiny.glb:run"):
        slides = []
        for contacts in (True, False):
            rig = _retargeted(_HEAVY, clip, contacts=contacts)
            slides.append(_slide(rig, _skin(rig), on_a_belt=True))
        planted = contact_mask(stored_contacts(rig.animation_data.action), len(_frames(rig)), "heel.L", "toe.L")
        print(f"| {clip} | {planted.mean():.0%} | {slides[0]:.2f} | {slides[1]:.2f} |", flush=True)


def strips() -> None:
    """Cycles, with the seam in the middle of each strip; and a turn, with its heading taken out."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    rows = []
    for character, clip in (
        (_HEAVY, _WALKS[0]),
        ("sintel.glb", _RUNS[1]),
        ("bunny.glb", _WALKS[3]),
        (HUMANS[2], _TURNS[0]),
    ):
        rig = _retargeted(
            character, clip, make_loop=clip not in _TURNS, root_motion="IN_PLACE", root_turn=True, relax_hands=True
        )
        frames = np.array(_frames(rig)[:-1])
        shown = frames[np.arange(-4, 5) * (len(frames) // 9 if clip in _TURNS else 2)].tolist()
        set_stage(world_points(character_meshes(rig), shown), (200, 260), (1.0, -0.5, 0.05))
        rows.append([render_frame(frame, f"{clip} {frame}") for frame in shown])
    tile(rows).save(_FOLDER / "cycles.png")


def hands() -> None:
    """Each left hand: at rest, relaxed from three sides, and open on the floor in a cartwheel."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    rows = []
    for character in (*HUMANS, "bunny.glb", "cool_loops.vrm", "mannequiny.glb", "godette.vrm", "man_clapping.fbx"):
        rows.append([_hand(_retargeted(character, _WALKS[0], arm_spacing=30), 10, (0.3, -1.0, 0.0))])
        rig = _retargeted(character, _WALKS[0], arm_spacing=30, relax_hands=True)
        rows[-1] += [_hand(rig, 10, view) for view in ((0.3, -1.0, 0.0), (1.0, -0.1, 0.5), (-1.0, -0.8, -0.5))]
        rig = _retargeted(character, "cmu/49_06", relax_hands=True)
        planted = next(each for each in stored_contacts(rig.animation_data.action) if each.part == "hand.L")
        rows[-1].append(_hand(rig, 1 + (planted.first + planted.last) // 2, (0.5, -1.0, 0.5)))
    tile([[*left, *right] for left, right in zip(rows[::2], rows[1::2], strict=True)]).save(_FOLDER / "hands.png")


def _hand(rig: Object, frame: int, view: tuple[float, float, float]) -> Image:
    figure = standing(rig)
    wrist = rig.pose.bones.find(figure.skeleton.names[find_parts(figure).parts["hand.L"]])
    yardstick = load_yardstick()
    bpy.context.scene.frame_set(frame)
    skin = yardstick.skin_points(rig)[yardstick.below(rig, np.array([wrist]), yardstick.owners(rig))]
    middle, reach = (skin.min(0) + skin.max(0)) / 2, 0.55 * np.linalg.norm(np.ptp(skin, axis=0))
    for sun in [obj for obj in bpy.data.objects if obj.type == "LIGHT"]:
        bpy.data.objects.remove(sun)
    set_stage(middle + reach * np.vstack([np.eye(3), -np.eye(3)]), (190, 200), view)
    bpy.context.view_layer.material_override = bpy.data.materials.new("Clay")
    camera = bpy.context.scene.camera
    camera.data.clip_start = float(np.linalg.norm(np.array(camera.location) - middle) - reach)  # past the body
    return render_frame(frame)


if __name__ == "__main__":
    run_benchmarks({each.__name__: each for each in (root, cycles, polished_cycles, in_place, strips, hands)})
