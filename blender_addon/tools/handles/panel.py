"""The Handles panel."""

import bpy

from ...blender.layout import ShapePanel
from ...blender.runner import draw_job_button
from ...write.handles import VIEW, handle_names


class SUPPLE_PT_handles(ShapePanel):
    bl_label = "Handles"
    bl_order = 50
    bl_options = {"DEFAULT_CLOSED"}

    def draw_shape(self, context: bpy.types.Context, obj: bpy.types.Object) -> None:
        layout, settings = self.layout, obj.supple_handles
        layout.prop(settings, "basis")
        layout.prop(settings, "handles")
        draw_job_button(layout, "supple.compute_handles", "MOD_VERTEX_WEIGHT")
        if handle_names(obj):
            is_shown = VIEW in obj.data.attributes
            layout.operator("supple.view_handle", icon="HIDE_OFF", depress=is_shown)
            if is_shown:
                layout.prop(settings, "shown")
            layout.operator("supple.remove_handles", icon="X")


CLASSES = (SUPPLE_PT_handles,)
