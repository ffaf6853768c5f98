"""The panels of Catch and Forecast Motion."""

from typing import Any

import bpy

from supple.tools.catch.settings import DROPS

from ...blender.layout import CharacterPanel, SidebarPanel, draw_frame_range
from ...blender.runner import draw_job_button
from ...results.removing import can_remove
from ...results.staleness import draw_staleness
from .jobs import CATCH


def _draw_views(layout: bpy.types.UILayout, settings: Any) -> None:
    layout.prop(settings, "views")
    if settings.views == "FOLDER":
        layout.prop(settings, "folder")


class SUPPLE_PT_catch(CharacterPanel):
    bl_label = "Catch"
    bl_order = 35
    bl_options = {"DEFAULT_CLOSED"}

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        layout, settings = self.layout, rig.supple_catch
        layout.prop(settings, "folder" if settings.views == "FOLDER" else "target")
        layout.prop(settings, "move")
        if settings.move in DROPS:
            layout.prop(settings, "carried")
        layout.prop(settings, "mode")
        draw_job_button(layout, "supple.catch", "VIEW_PAN")
        draw_staleness(layout, context, rig, CATCH)
        if can_remove(rig, CATCH):
            layout.operator("supple.remove_catch", text="Remove", icon="X")


class SUPPLE_PT_catch_advanced(CharacterPanel):
    bl_label = "Advanced"
    bl_parent_id = "SUPPLE_PT_catch"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        layout, settings = self.layout, rig.supple_catch
        layout.prop_search(settings, "hand", rig.pose, "bones")
        layout.prop(settings, "speed")
        layout.prop(settings, "hold")
        if settings.mode == "KNOWN":
            layout.prop(settings, "use_frame")
            if settings.use_frame:
                layout.prop(settings, "frame")
        draw_frame_range(layout, settings)
        layout.separator()
        layout.prop(settings, "views")
        if settings.mode == "REACTIVE":
            layout.prop(settings, "reflex")
            layout.prop(settings, "gaussians")


class SUPPLE_PT_forecast(SidebarPanel):
    bl_label = "Forecast Motion"
    bl_order = 60
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.scene.supple_forecast
        layout.use_property_split, layout.use_property_decorate = True, False
        _draw_views(layout, settings)
        layout.prop(settings, "ahead")
        if settings.views != "FOLDER":
            layout.prop(settings, "since")
            layout.prop(settings, "key")
        layout.prop(settings, "gaussians")
        draw_job_button(layout, "supple.forecast_motion", "CURVE_PATH")
        if bpy.ops.supple.remove_forecast.poll():
            layout.operator("supple.remove_forecast", text="Remove", icon="X")


CLASSES = (SUPPLE_PT_catch, SUPPLE_PT_catch_advanced, SUPPLE_PT_forecast)
