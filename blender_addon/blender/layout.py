"""What all of Supple's panels share."""

import textwrap
from typing import Any

import bpy

from supple.core.errors import SuppleError, without_flags

from .copies import obstacle
from .objects import character_meshes, selected_rig
from .properties import RANGE_SETTINGS
from .shapes import active_shape


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Supple"


class ShapePanel(SidebarPanel):
    """A sidebar panel about the active mesh or point cloud."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(active_shape(context))

    def draw_shape(self, context: bpy.types.Context, obj: bpy.types.Object) -> None:
        raise NotImplementedError

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        self.draw_shape(context, active_shape(context))


class CharacterPanel(SidebarPanel):
    """A sidebar panel about the selected character."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        try:
            return bool(selected_rig(context))
        except SuppleError:
            return False

    def draw_without_character(self, context: bpy.types.Context) -> None:
        """For a panel that shows even then."""

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        raise NotImplementedError

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        try:
            rig = selected_rig(context)
        except SuppleError:
            self.draw_without_character(context)
        else:
            self.draw_character(context, rig)


def draw_message(layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: str = "INFO") -> None:
    """A label that wraps to the width of the region."""
    letters = max(16, int((context.region.width / context.preferences.system.ui_scale - 80) / 6.2))
    column = layout.column(align=True)
    for index, line in enumerate(textwrap.wrap(without_flags(text), letters)):
        column.label(text=line, icon=icon if index == 0 else "BLANK1")  # type: ignore[arg-type]


def draw_notes(layout: bpy.types.UILayout, context: bpy.types.Context, notes: list[str], most: int) -> None:
    for note in notes[:most]:
        draw_message(layout, context, note, "ERROR")
    if len(notes) > most:
        draw_message(layout, context, f"{len(notes) - most} more in the Info editor")


def draw_frame_range(layout: bpy.types.UILayout, settings: Any, names: tuple[str, ...] = RANGE_SETTINGS) -> None:
    """`names` are those of its switch and its two ends."""
    layout.prop(settings, names[0])
    if getattr(settings, names[0]):
        frames = layout.column(align=True)
        for name in names[1:]:
            frames.prop(settings, name)


def draw_group_choice(
    layout: bpy.types.UILayout, context: bpy.types.Context, rig: bpy.types.Object, settings: Any, name: str
) -> None:
    """Offers the vertex groups of the active mesh, or else of the largest."""
    if meshes := character_meshes(rig):
        body = context.object if context.object in meshes else max(meshes, key=lambda obj: len(obj.data.vertices))
        layout.prop_search(settings, name, body, "vertex_groups")


def draw_copy_offer(layout: bpy.types.UILayout, context: bpy.types.Context, rig: bpy.types.Object) -> None:
    """Where a mesh cannot take shape keys."""
    if reason := next(filter(None, map(obstacle, character_meshes(rig))), None):
        draw_message(layout, context, reason, "ERROR")
        layout.operator("supple.make_bakeable", icon="DUPLICATE")
