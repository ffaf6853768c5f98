"""Writing a game file. Blender's exporters write the meshes and materials, and Supple all that moves them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.progress import Job, Progress, span
from supple.io.fbx import Fbx
from supple.io.games.budget import Budget
from supple.io.games.engines import PLAYED_INFLUENCES, check_suffix, clip_names
from supple.io.games.fbx import complete_fbx, embed_images, image_names
from supple.io.games.gltf import complete_gltf
from supple.io.games.influences import with_fewer_influences
from supple.io.games.model import Keys, Model, Take
from supple.io.games.targets import needs_unclamped_values, thin_targets
from supple.io.games.thinning import played, thin_keys
from supple.io.glb import Glb
from supple.rig.influences import most_influences

from ..blender.disk import whole_file
from ..blender.objects import ObjectRef
from ..blender.runner import Report
from .contents import Shipping, exported_objects, listing, showings
from .layout import Layout, read_layout
from .losses import dropped_modifiers, loss_notes
from .stand_ins import write_meshes
from .takes import Player
from .textures import image_files, used_images
from .vrm_export import check_vrm, vrm_losses, write_vrm

_CHECKED_TAKES, _CHECKED_FRAMES = 3, 8  # against Blender's own skin, which is slow to play
_NOTICED = 0.5  # millimetres beyond the tolerance
_POSED = 1e-5  # a pose that differs from the rest pose by less is none


@dataclass(frozen=True)
class _Played:
    player: Player
    frames: Floats
    take: Take


def export_job(path: Path, rig: Object | None, shipping: Shipping) -> Job[Report]:
    """Nothing in the scene changes."""
    suffix = path.suffix.lower()
    shipping = replace(shipping, engine_name=shipping.engine_name or "VRM" * (suffix == ".vrm"))
    check_suffix(shipping.engine, path.name, suffix)
    objects, notes = exported_objects(rig, shipping)
    for obj in objects:
        if obj.mode == "EDIT":
            raise SuppleError(f"{obj.name!r} is in Edit Mode: switch to Object Mode or Pose Mode")
    if suffix == ".vrm":
        if not rig:
            raise SuppleError(f"{path.name!r} needs a rigged character: write a .glb or an .fbx")
        check_vrm(rig)
    else:
        notes += [note for obj in objects if obj.type == "ARMATURE" for note in vrm_losses(obj)]
    notes += loss_notes(objects)
    return _export(path, ObjectRef.to(rig) if rig else None, list(map(ObjectRef.to, objects)), shipping, notes)


def _export(
    path: Path, rig: ObjectRef | None, objects: list[ObjectRef], shipping: Shipping, notes: list[str]
) -> Job[Report]:
    suffix, engine = path.suffix.lower(), shipping.engine
    layout = yield from span(read_layout(objects, engine, suffix), 0.0, 0.1)
    clips = yield from span(_play_clips(layout, rig, shipping), 0.1, 0.7)
    names = clip_names(engine, [each.take.name for each in clips], [each.take.is_loop for each in clips])
    takes = [replace(each.take, name=name) for each, name in zip(clips, names, strict=True)]

    yield Progress(0.7, "Thinning the keys")
    millimetres = 1000 * layout.unit
    model, moved = with_fewer_influences(layout.model, takes, engine.influences, is_shared=shipping.is_one_of_many)
    budget = Budget(shipping.skin_tolerance / millimetres, model.size)
    model, takes = yield from span(
        thin_targets(model, takes, budget, keeps_targets=shipping.is_one_of_many or suffix == ".vrm"), 0.7, 0.75
    )
    keys = thin_keys(model, takes, budget, in_angles=suffix == ".fbx")
    error = yield from span(_skin_error(model, clips, keys), 0.75, 0.85)

    yield Progress(0.85, "Writing the file")
    notes += _write(path, replace(layout, model=model), keys, rig.get() if rig else None, shipping)
    figures: dict[str, Any] = {
        "file": str(path),
        "engine": shipping.engine_name.lower(),
        "bytes": path.stat().st_size,
        "clips": [{"name": t.name, "seconds": float(np.ptp(t.times)), "loop": t.is_loop} for t in takes],
        "bones": sum(node.is_bone for node in model.nodes),
        "influences": max((most_influences(part.weights) for part in model.parts if part.joints), default=0),
        "morph_targets": sum(len(part.targets) for part in model.parts),
        "influence_error_mm": moved * millimetres,
        "skin_error_mm": max(error, moved * bool(engine.influences)) * millimetres,
    }
    notes += _figure_notes(figures, shipping)
    if shipping.engine_name and needs_unclamped_values(model, takes):
        notes.append("Many engines cut off morph values outside 0 to 1, which this file has: bake with Values 0 to 1")
    count = f"{len(takes)} clip{'s' * (len(takes) != 1)}"
    return Report(f"Wrote {path.name!r}: {count}, {figures['bytes'] / 1e6:.1f} MB", notes, figures)


def _play_clips(layout: Layout, rig: ObjectRef | None, shipping: Shipping) -> Job[list[_Played]]:
    clips, shown = list[_Played](), showings(rig.get() if rig else None, shipping)
    for index, showing in enumerate(shown if layout.rows else ()):
        player = Player(layout, rig, showing)
        if is_still := (frames := player.frames()) is None:
            if not rig:
                continue
            frames = np.array([bpy.context.scene.frame_current_final])
        frames = frames if len(frames) > 1 else frames[0] + np.arange(2.0)  # players cannot loop what has no length
        # Players would hold the first pose from 0 until a later first key. A simulation keeps the scene's time.
        start = frames[0] if rig or shipping.engine_name else min(frames[0], 0.0)
        take = yield from span(player.read(frames, start), index / len(shown), (index + 1) / len(shown))
        is_posed = not np.allclose(take.poses, layout.model.rest_pose, atol=_POSED * max(1.0, layout.model.size))
        if not is_still or is_posed:
            clips.append(
                _Played(player, frames, replace(take, name="Pose") if is_still and not showing.action else take)
            )
    return clips


def _skin_error(model: Model, clips: list[_Played], keys: list[Keys]) -> Job[float]:
    """How far the skin that a player makes of the keys is from Blender's, on frames spread over some of the takes."""
    error = 0.0
    owners = [clips[0].player.layout.owner(part).get() for part in model.parts] if clips else []
    numbers = [index for index, obj in enumerate(owners) if not dropped_modifiers(obj)]
    numbers = [index for index in numbers if model.parts[index].joints or model.parts[index].targets]
    for index in _spread(len(clips), _CHECKED_TAKES) if numbers else ():
        clip, frames = clips[index], _spread(len(clips[index].frames), _CHECKED_FRAMES)
        skins = yield from clip.player.skins([clip.player.layout.model.parts[n] for n in numbers], clip.frames[frames])
        poses, values = played(keys[index], frames)
        for frame, worlds in enumerate(model.to_worlds(poses)):
            for number, skin in zip(numbers, skins, strict=True):
                if skin[frame].shape == (part := model.parts[number]).vertices.shape:
                    misses = model.skin(part, worlds, values[number][frame]) - skin[frame]
                    error = max(error, float(np.linalg.norm(misses, axis=1).max()))
    return error


def _spread(count: int, most: int) -> list[int]:
    return list(map(round, np.linspace(0, count - 1, min(count, most))))


def _write(path: Path, layout: Layout, keys: list[Keys], rig: Object | None, shipping: Shipping) -> list[str]:
    suffix = path.suffix.lower()
    images = used_images([row.obj.get() for row in layout.rows if not row.is_bone])
    contents, model = write_meshes(layout, suffix == ".fbx", with_points=not rig)
    if suffix == ".fbx":
        fbx = Fbx.parse(contents)
        embed_images(fbx, files := image_files([images[name] for name in image_names(fbx) if name in images]))
        complete_fbx(fbx, model, keys, is_z_up=shipping.engine.is_unreal_space, centimetres=100 * layout.unit)
        contents, lost = fbx.to_bytes(), sorted(set(images) - set(files))
    else:
        glb = Glb.parse(contents)
        glb.document["scenes"][0]["name"] = bpy.context.scene.name
        complete_gltf(glb, model, keys, is_packed=suffix == ".glb" and shipping.skin_tolerance > 0)
        if suffix == ".vrm":
            return write_vrm(glb, rig, path)
        contents, lost = glb.to_bytes(), sorted(name for name, image in images.items() if not image.size[0])
    with whole_file(path) as partial:
        partial.write_bytes(contents)
    remedy = "see that they can be found, and plug them straight into a Principled BSDF"
    return [f"The file lacks the images {listing(lost)}: {remedy}"] * bool(lost)


def _figure_notes(figures: dict[str, Any], shipping: Shipping) -> list[str]:
    engine, notes = shipping.engine, list[str]()
    moved, error = figures["influence_error_mm"], figures["skin_error_mm"]
    allowed = shipping.skin_tolerance + _NOTICED
    if moved > _NOTICED and engine.influences:
        notes.append(
            f"Cutting the weights to {engine.influences} bones a vertex moves the skin by up to {moved:.1f} mm: "
            "press Limit Influences before the other tools (or give --engine to the command that makes the clip)"
        )
    elif moved > _NOTICED:
        notes.append(
            f"The file keeps up to {figures['influences']} bones a vertex. A player that reads only "
            f"{PLAYED_INFLUENCES} draws the skin up to {moved:.1f} mm off: export for an engine"
        )
    if error > allowed + moved * bool(engine.influences):
        notes.append(
            f"The skin plays up to {error:.1f} mm from where Blender has it. A file cannot carry shear, as from a bone "
            "beneath an unevenly scaled one, nor any deformation but plain weights and shape keys"
        )
    loops = [clip["name"] for clip in figures["clips"] if clip["loop"]]
    if loops and engine.loop_switch:
        notes.append(
            f"{engine.label} takes no loop mark from a file: turn on {engine.loop_switch} for {listing(loops)}"
        )
    return notes
