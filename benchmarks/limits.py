"""Each stated limit, just under and far over: `python -m benchmarks.limits [NAME...]`. It needs no assets.

Every case has a process of its own, with its memory and time capped.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object

import supple_addon
from supple.core import limits
from supple_addon.blender.actions import Assignment
from supple_addon.blender.meshes import write_group
from tests import props, shapes
from tests.blender.dolls import Build
from tests.blender.scenes import add_grub, add_wriggle, body_of, link, select

from .common import peak_gigabytes

_GIGABYTES, _SECONDS = 12, 900


def _vertices(count: int) -> Object:
    """A worm of nearly so many, which wriggles for a second."""
    rig, sides = add_grub(), int(np.sqrt(count / 3))
    add_wriggle(rig)
    bpy.data.objects.remove(body_of(rig))
    radii = 0.1 + 0.1 * np.sin(np.linspace(0, np.pi, count // sides - 1)) ** 2
    points, triangles, along = shapes.tube((0, 0, 0), (0, 0, 1.8), radii, sides)
    body = link("Body", mesh := bpy.data.meshes.new("Body"))
    for items, name, values in (
        (mesh.vertices, "co", points),
        (mesh.loops, "vertex_index", triangles),
        (mesh.polygons, "loop_start", 3 * np.arange(len(triangles))),
    ):
        items.add(values.size if name != "co" else len(values))
        items.foreach_set(name, values.astype("f4" if name == "co" else "i4").ravel())
    mesh.update()
    body.modifiers.new("Armature", "ARMATURE").object = rig
    for bone, weights in zip(rig.data.bones, shapes.chain_weights(along, 5).T, strict=True):
        write_group(body, bone.name, weights)
    bpy.context.scene.frame_end = 25
    select(body)
    return rig


def _bones(count: int) -> Object:
    """A doll with so many, most of them strands of hair."""
    rig = Build().doll()[0]
    bpy.ops.object.mode_set(mode="EDIT")
    bones = rig.data.edit_bones
    head = parent = bones["head"]
    for number in range(count - len(bones)):
        bone = bones.new(f"Hair {number}")
        bone.head = np.array([0.05 * np.sin(number // 4), 0.05 * np.cos(number // 4), 1.8 + 0.01 * (number % 4)])
        bone.tail, bone.parent = np.add(bone.head, [0, 0, 0.01]), parent if number % 4 else head
        parent = bone
    bpy.ops.object.mode_set(mode="OBJECT")
    return rig


def _frames(count: int) -> Object:
    """A doll whose walk repeats for so many."""
    rig = Build().doll()[0]
    clip = Assignment.of(rig)
    for curve in clip.curves:
        curve.modifiers.new("CYCLES").mode_after = "REPEAT_OFFSET" if "location" in curve.data_path else "REPEAT"
    clip.action.use_frame_range, clip.action.frame_start, clip.action.frame_end = True, 1, count
    bpy.context.scene.frame_end = count
    return rig


def _gaussians(count: int, folder: Path) -> Callable[[], object]:
    (folder / "splats.ply").write_bytes(props.ply_bytes(vertex=props.splat_columns(count, 0)))
    bpy.context.scene.frame_end = 25
    return lambda: (bpy.ops.supple.import_splats(filepath=str(folder / "splats.ply")), bpy.ops.supple.make_soft())


def _on_character(build: Callable[[int], Object], operator: str, count: int, folder: Path) -> Callable[[], object]:
    Build().start()
    rig = build(count)
    if operator == "retarget":
        select(rig, Build().doll(walks=False, name="Target")[0])
    if operator == "make_soft":
        bpy.context.object.modifiers.clear()
    if operator == "catch":
        rig.supple_catch.target = Build().ball(25)
        select(rig)
    return getattr(bpy.ops.supple, operator)


# Each with its limit, and the multiple of it that is tried as far over.
_CASES: dict[str, tuple[Callable[[int, Path], Callable[[], object]], int, int]] = {
    f"{build.__name__[1:]}:{operator}": (partial(_on_character, build, operator), most, times)
    for build, most, times, operators in (
        (_vertices, limits.MOST_VERTICES, 3, ("bake_jiggle", "fix_clip", "compute_handles", "make_soft")),
        (_bones, limits.MOST_BONES, 5, ("retarget", "fix_clip", "bake_jiggle", "catch")),
        (_frames, limits.MOST_FRAMES, 10, ("retarget", "fix_clip", "bake_jiggle", "catch")),
    )
    for operator in operators
} | {"gaussians:make_soft": (_gaussians, limits.MOST_POINTS, 3)}


def _run_case(name: str, count: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_GIGABYTES << 30,) * 2)
    supple_addon.register()
    bpy.ops.wm.read_homefile(use_empty=True)
    with tempfile.TemporaryDirectory() as folder:
        work, outcome = _CASES[name][0](count, Path(folder)), "done"
        started = time.process_time()
        try:
            work()
        except RuntimeError as error:
            outcome = " ".join(str(error).split())[-300:]
    print(f"RESULT {time.process_time() - started:.0f} s of CPU, {peak_gigabytes():.1f} GB: {outcome}", flush=True)
    os._exit(0)  # the bpy module can hang while it shuts down


def main(words: list[str]) -> None:
    if words[:1] == ["--case"]:
        _run_case(words[1], int(words[2]))
    for name, (_, most, times) in _CASES.items():
        for count in (most - most // 1000, most * times) if not words or any(word in name for word in words) else ():
            command = [sys.executable, "-m", "benchmarks.limits", "--case", name, str(count)]
            try:
                run = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS)
                outcome = run.stdout.partition("RESULT ")[2].strip() or f"crashed: {run.stderr[-300:]}"
            except subprocess.TimeoutExpired:
                outcome = f"over {_SECONDS} s"
            print(f"{name}, {count:,}: {outcome}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
