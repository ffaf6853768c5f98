"""Render the pictures of Soft Body and Handles in docs/images, from Blender's own primitives."""

import os
from pathlib import Path

import bpy
from PIL.Image import Image

import supple_addon
from supple_addon.scene.handles import VIEW

from .rendering import render_frame, set_stage, tile, world_points

_FOLDER = Path(__file__).parents[1] / "docs" / "images"


def _finish(colour: tuple[float, float, float] | None) -> bpy.types.Object:
    """Smooth the object that was just added, and give it a colour, or else that of the viewed handle."""
    obj, material = bpy.context.object, bpy.data.materials.new("Picture")
    bpy.ops.object.shade_smooth()
    material.use_nodes = True
    nodes = material.node_tree.nodes
    base, shown = nodes["Principled BSDF"].inputs[0], nodes.new("ShaderNodeAttribute")
    if colour:
        base.default_value = (*colour, 1.0)
    else:
        shown.attribute_name = VIEW
        material.node_tree.links.new(shown.outputs[0], base)
    obj.data.materials.append(material)
    return obj


def _add_monkey(height: float, colour: tuple[float, float, float] | None) -> bpy.types.Object:
    bpy.ops.mesh.primitive_monkey_add(size=1.0, location=(0, 0, height))
    bpy.context.object.modifiers.new("Smooth", "SUBSURF").levels = 2
    bpy.ops.object.modifier_apply(modifier="Smooth")
    return _finish(colour)


def soft_body() -> Image:
    bpy.context.scene.frame_end = 40
    bpy.ops.mesh.primitive_torus_add(
        major_radius=0.5, minor_radius=0.2, location=(0.05, 0, 0.6), rotation=(0.2, 0.5, 0)
    )
    bodies = [_finish((0.9, 0.3, 0.05)), _add_monkey(1.9, (0.1, 0.45, 0.7))]
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.supple.make_soft()
    frames = (6, 10, 14, 16, 19, 40)
    set_stage(world_points(bodies, frames), (200, 260), (0.35, -1.0, 0.25))
    bpy.context.scene.cycles.samples = 48
    return tile([[render_frame(frame, f"Frame {frame}") for frame in frames]])


def handles() -> Image:
    obj, rows = _add_monkey(0.0, None), list[list[Image]]()
    set_stage(world_points([obj], [1]), (220, 190), (0.2, -1.0, 0.2))
    bpy.context.scene.cycles.samples = 48
    for basis in ("NEURAL", "EXACT"):
        obj.supple_handles.basis = basis
        bpy.ops.supple.compute_handles()
        if not rows:
            bpy.ops.supple.view_handle()
        rows.append([])
        for handle in (1, 2, 5, 9, 14):
            obj.supple_handles.shown = handle
            rows[-1].append(render_frame(1, f"{basis.title()} {handle}"))
    return tile(rows)


if __name__ == "__main__":
    supple_addon.register()
    for name, draw in {"softbody": soft_body, "skinning": handles}.items():
        bpy.ops.wm.read_homefile(use_empty=True)
        draw().save(_FOLDER / f"{name}.png", optimize=True)
    os._exit(0)  # the bpy module can hang while it shuts down
