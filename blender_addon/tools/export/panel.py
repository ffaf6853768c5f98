"""The Export panel."""

import bpy

from ...blender.layout import CharacterPanel, draw_message, draw_notes
from ...blender.runner import draw_job_button, latest_reports
from .operators import EXPORT

_MOST_NOTES = 4


class SUPPLE_PT_export(CharacterPanel):
    bl_label = "Export"
    bl_order = 3
    bl_options = {"DEFAULT_CLOSED"}

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        layout = self.layout
        for name in ("engine", "keep_clips", "skin_tolerance"):
            layout.prop(rig.supple_export, name)
        if bpy.ops.supple.restore_influences.poll():
            row = layout.row(align=True)
            row.operator("supple.restore_influences", icon="LOOP_BACK")
            row.operator("supple.restore_influences", text="Remove Anyway").force = True
        else:
            draw_job_button(layout, "supple.limit_influences", "MOD_VERTEX_WEIGHT", height=1.0)
        draw_job_button(layout, "supple.export", "EXPORT")
        if report := latest_reports.get((rig.session_uid, EXPORT)):
            lines = layout.column(align=True)
            draw_message(lines, context, report.summary, "CHECKMARK")
            draw_notes(lines, context, report.notes, _MOST_NOTES)


CLASSES = (SUPPLE_PT_export,)
