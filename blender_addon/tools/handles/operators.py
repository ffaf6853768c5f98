"""The handles' buttons."""

import bpy

from supple.core.errors import SuppleError
from supple.core.progress import Job

from ...blender.preferences import preferred_device
from ...blender.runner import JobOperator, Report, ShapeOperator
from ...blender.shapes import selected_shapes
from ...write.handles import VIEW, handle_names, hide_handle, remove_handles, show_handle
from .jobs import handles_job


class SUPPLE_OT_compute_handles(ShapeOperator, JobOperator):
    """Find the ways in which each selected shape bends most easily, and store their weights as point attributes"""

    bl_idname = "supple.compute_handles"
    bl_label = "Compute Handles"

    def start(self, context: bpy.types.Context) -> Job[Report]:
        return handles_job(selected_shapes(context), preferred_device(context))


class _OnHandles(ShapeOperator):
    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        if not any(map(handle_names, selected_shapes(context))):
            raise SuppleError("No selected object has handles: press Compute Handles first")


class SUPPLE_OT_view_handle(_OnHandles):
    """Colour the selected meshes by one handle's weight, red for positive and blue for negative; or stop doing so"""

    bl_idname = "supple.view_handle"
    bl_label = "View Handle"

    def run(self, context: bpy.types.Context) -> Report:
        meshes = [obj for obj in selected_shapes(context) if obj.type == "MESH" and handle_names(obj)]
        if not meshes:
            raise SuppleError("Only meshes can be coloured: read a point cloud's weights in the spreadsheet")
        is_shown = any(VIEW in obj.data.attributes for obj in meshes)
        for obj in meshes:
            if is_shown:
                hide_handle(obj)
            else:
                show_handle(obj, obj.supple_handles.shown)
        _colour_view(context, by_attribute=not is_shown)
        return Report(
            "Stopped showing the handle" if is_shown else "Showing one handle: change Shown to see the others"
        )


class SUPPLE_OT_remove_handles(_OnHandles):
    """Remove the handles' attributes from the selected objects"""

    bl_idname = "supple.remove_handles"
    bl_label = "Remove Handles"

    def run(self, context: bpy.types.Context) -> Report:
        for obj in selected_shapes(context):
            remove_handles(obj)
        _colour_view(context, by_attribute=False)
        return Report("Removed the handles")


_earlier_shading: dict[int, tuple[str, str]] = {}


def _colour_view(context: bpy.types.Context, *, by_attribute: bool) -> None:
    if not (shading := getattr(context.space_data, "shading", None)):
        return
    if by_attribute:
        _earlier_shading.setdefault(shading.as_pointer(), (shading.type, shading.color_type))
        shading.type = "SOLID"
        shading.color_type = "VERTEX"
    elif earlier := _earlier_shading.pop(shading.as_pointer(), None):
        shading.color_type, shading.type = earlier[1], earlier[0]


CLASSES = (SUPPLE_OT_compute_handles, SUPPLE_OT_view_handle, SUPPLE_OT_remove_handles)
