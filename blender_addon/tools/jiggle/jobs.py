"""Jiggle's jobs, which the operators and the command share: read the scene, call the backend, write the result."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from bpy.types import Object

from supple.core.progress import Job, span

from ...blender.copies import check_takes_keys
from ...blender.meshes import write_group
from ...blender.objects import character_meshes, check_editable
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...read.characters import SceneCharacter, read_character
from ...read.obstacles import jiggle_obstacles
from ...results import bake_source, key_pool
from ...results.bake_records import are_copies, bakes_of, check_readable
from ...results.bakes import BakedKeys, set_amount, write_bake
from .settings import BakeSettings

_SOFTNESS_GROUP = "Jiggle Softness"


def bake_job(rig: Object, device: str) -> Job[Report]:
    """Bake the clip that the rig plays, with the settings that it stores. Bad input is refused at once."""
    check_editable(rig)
    check_readable(rig)
    settings = read_settings(BakeSettings, rig.supple_jiggle)
    reading = read_character(rig, settings.softness_group)
    for obj in character_meshes(rig):
        check_takes_keys(obj)
    chosen = (settings.frame_start, settings.frame_end) if settings.use_range else None
    timing = bake_source.read_timing(rig, chosen, settings.loop)
    loop = settings.loop or timing.repeats
    return _bake(reading, timing, replace(settings, loop=loop, pre_roll=0 if loop else settings.pre_roll), device)


def _bake(reading: Job[SceneCharacter], timing: bake_source.Timing, settings: BakeSettings, device: str) -> Job[Report]:
    started, notes = time.perf_counter(), list[str]()
    character = yield from span(reading, 0.0, 0.03)
    frames = np.concatenate([timing.frames[0] + np.arange(-settings.pre_roll, 0), timing.frames])
    motion = yield from span(bake_source.read_motion(character, frames, timing.fps), 0.03, 0.1)
    measured = yield from span(bake_source.measure_skinning(character, frames, notes), 0.1, 0.18)
    flattened = yield from span(bake_source.flatten_nla(character, timing), 0.18, 0.19)
    obstacles = yield from span(jiggle_obstacles(character.rig.get(), frames), 0.19, 0.2)
    reused = [] if settings.keys == "PER_FRAME" else _keys_of_other_clips(character.rig.get())
    reusable_keys = key_pool.read_keys(character, reused)

    yield from span(load_torch(), 0.2, 0.2)
    from supple.tools.jiggle.bake import bake_jiggle

    solving = bake_jiggle(
        character.arrays,
        motion,
        replace(settings, amount=1.0),  # applied to the curves, where it can be changed later
        softness=character.painted,
        reusable_keys=reusable_keys,
        measured=measured,
        obstacles=obstacles,
        device=device,
    )
    result = yield from span(solving, 0.2, 0.98)

    rig = character.rig.get()
    check_editable(rig)
    bake, _ = write_bake(
        character, timing, flattened, BakedKeys(reused, result.keys, result.values, settings.keys, result.error)
    )
    set_amount(rig, bake, settings.amount)
    if not result.values.any():
        notes.append(f"Nothing in {motion.name!r} speeds up or slows down, so nothing jiggles")
    notes += bake_warnings(rig)
    figures: dict[str, Any] = {
        "action": bake.name,
        "frames": len(timing.frames),
        "shape_keys": len({entry.key.name for entry in key_pool.key_curves(rig, [bake]) if entry.peak}),
        "key_error": result.error,
        "peak_offset": result.peak * settings.amount,
        "seconds": time.perf_counter() - started,
    }
    summary = "Baked {action!r}: {frames} frames into {shape_keys} shape keys, in {seconds:.1f} s".format(**figures)
    return Report(summary, notes + result.notes, figures)


def _keys_of_other_clips(rig: Object) -> list[str]:
    replaced = bake_source.replaced_bake(rig)
    return key_pool.shared_key_names(rig, [bake for bake in bakes_of(rig) if not are_copies(bake, replaced)])


def fill_softness_job(rig: Object) -> Job[Report]:
    """Put the automatic softness into a new vertex group, and choose that group."""
    check_editable(rig)
    for obj in character_meshes(rig):
        check_takes_keys(obj)
    return _fill_softness(read_character(rig))


def _fill_softness(reading: Job[SceneCharacter]) -> Job[Report]:
    character = yield from span(reading, 0.0, 0.2)
    from supple.tools.jiggle.softness import find_softness

    softness = yield from span(find_softness(character.arrays), 0.2, 1.0)
    rig, meshes = character.rig.get(), [part.get() for part in character.parts]
    # An earlier group may have been painted on, so it is never overwritten.
    taken = {group.name for obj in meshes for group in obj.vertex_groups} | set(rig.data.bones.keys())
    names = (f"{_SOFTNESS_GROUP}.{number:03}" if number else _SOFTNESS_GROUP for number in range(len(taken) + 1))
    name = next(name for name in names if name not in taken)
    for obj, part in zip(meshes, character.parts, strict=True):
        write_group(obj, name, softness[part.vertices])
    rig.supple_jiggle.softness_group = name
    return Report(f"Filled the vertex group {name!r}: change it in Weight Paint mode, then bake")


def bake_warnings(rig: Object) -> list[str]:
    """What keeps a bake from playing as it was made."""
    notes = [
        f"Shape Key Lock hides the jiggle of {obj.name!r}: unpin it"
        for obj in character_meshes(rig)
        if obj.show_only_shape_key
    ]
    if doubled := key_pool.foreign_jiggle(rig):
        notes.append(
            f"{doubled[0]!r} plays an imported jiggle, which this one adds to: delete its old Jiggle shape keys"
        )
    return notes
