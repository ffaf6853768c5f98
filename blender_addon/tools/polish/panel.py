"""The Polish panel."""

import bpy

from ...blender.actions import Assignment
from ...blender.layout import CharacterPanel, draw_message, draw_notes
from ...blender.runner import draw_job_button, latest_reports
from ...results.playing import stack_of
from ...results.previews import draw_live
from ..retarget.panel import draw_source
from .operators import POLISH
from .settings import wanted_give


class SUPPLE_PT_polish(CharacterPanel):
    bl_label = "Polish"
    bl_order = 0

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return True

    def draw_without_character(self, context: bpy.types.Context) -> None:
        draw_message(self.layout, context, "Select a rigged character")
        self.layout.operator("supple.add_sample", icon="OUTLINER_OB_ARMATURE")
        self.layout.operator("supple.add_sample", text="With Ponytail and Skirt", icon="MOD_CLOTH").dressed = True

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        layout, settings = self.layout, rig.supple_polish
        stages = layout.row(align=True)
        stages.use_property_split = False
        for name in ("retarget", "untangle", "sway", "jiggle"):
            stages.prop(settings, name, toggle=True)
        if settings.retarget:
            draw_source(layout, rig)
            layout.prop(settings, "relax_hands")
        give = layout.row()
        give.active = bool(wanted_give(settings) or not settings.give)
        give.prop(settings, "give", slider=True)
        if settings.jiggle or wanted_give(settings):
            layout.row().prop(rig.supple_jiggle, "flesh", expand=True)
        draw_job_button(layout, "supple.polish", "SHADERFX", height=1.6)
        if bpy.ops.supple.remove_polish.poll():
            row, result = layout.row(align=True), stack_of(rig)
            is_after = Assignment.of(rig).action == result
            row.operator("supple.compare", text="Before", depress=bool(result) and not is_after).after = False
            row.operator("supple.compare", text="After", depress=bool(result) and is_after).after = True
            row.operator("supple.remove_polish", text="", icon="X")
            if report := latest_reports.get((rig.session_uid, POLISH)):
                lines = layout.column(align=True)
                for line in report.figures["improvements"]:
                    draw_message(lines, context, line, "CHECKMARK")
                draw_notes(lines, context, report.notes, most=3)
        draw_live(layout, context, rig)


class SUPPLE_PT_polish_library(CharacterPanel):
    bl_label = "Library"
    bl_parent_id = "SUPPLE_PT_polish"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        if rig.supple_jiggle.flesh == "KEYS":
            self.layout.prop(rig.supple_polish, "shared_keys")
        draw_job_button(self.layout, "supple.polish_folder", "FILE_FOLDER", height=1.0)


CLASSES = (SUPPLE_PT_polish, SUPPLE_PT_polish_library)
