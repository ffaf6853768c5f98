"""The buttons of Catch and Forecast Motion."""

import bpy

from supple.core.errors import SuppleError
from supple.core.progress import Job

from ...blender.objects import ObjectRef, selected_rig
from ...blender.preferences import preferred_device
from ...blender.runner import JobOperator, Report, StageOperator, SuppleOperator
from ...results.objects import remove_from_object
from ...results.ownership import stacks_of
from ...results.playing import has_lost_result, stack_of
from ...results.removing import can_remove, remove_stages, remove_tool
from ...results.stack import Stage
from ...write.forecast_paths import path_of, remove_paths
from .forecasting import FORECAST, forecast_job, forecast_subject
from .jobs import CATCH, catch_job, met_object


def has_forecast(subject: bpy.types.Object | str) -> bool:
    return bool(path_of(subject) or (not isinstance(subject, str) and can_remove(subject, FORECAST)))


class SUPPLE_OT_catch(StageOperator):
    """Make an arm meet the moving object, as a new action over the clip that is playing"""

    bl_idname = "supple.catch"
    bl_label = "Catch"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        met_object(context, selected_rig(context))

    def start_on(self, context: bpy.types.Context, rig: bpy.types.Object, device: str) -> Job[Report]:
        return catch_job(rig, met_object(context, rig), device)


class SUPPLE_OT_remove_catch(SuppleOperator):
    """Remove the catch that is playing, and give the arm and the object their own motion back"""

    bl_idname = "supple.remove_catch"
    bl_label = "Remove Catch"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        if not can_remove(rig := selected_rig(context), CATCH):
            raise SuppleError(f"{rig.name!r} is not playing a catch: choose one in the Clips list")

    def run(self, context: bpy.types.Context) -> Report:
        rig = selected_rig(context)
        is_lost, report = has_lost_result(rig), remove_tool(rig, CATCH, only_last=True)
        for obj in bpy.data.objects if is_lost else ():  # what the deleted result held
            rows = (row for result in stacks_of(obj) for row in result.supple_stack.stages)
            if any(row.actor == rig for row in rows):
                report.notes.extend(remove_stages(obj, stack_of(obj), lambda stage: stage.actor == ObjectRef.to(rig)))
        return report


class SUPPLE_OT_forecast_motion(JobOperator):
    """Watch the active object through cameras, and draw the path that it is likely to take next"""

    bl_idname = "supple.forecast_motion"
    bl_label = "Forecast Motion"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        forecast_subject(context)

    def start(self, context: bpy.types.Context) -> Job[Report]:
        return forecast_job(forecast_subject(context), preferred_device(context))


class SUPPLE_OT_remove_forecast(SuppleOperator):
    """Remove the forecast's path and keys"""

    bl_idname = "supple.remove_forecast"
    bl_label = "Remove Forecast"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        if not has_forecast(forecast_subject(context)):
            raise SuppleError("There is no forecast to remove: select the object that it was made for")

    def run(self, context: bpy.types.Context) -> Report:
        remove_paths(subject := forecast_subject(context))
        return Report(
            "Removed the forecast", [] if isinstance(subject, str) else remove_from_object(subject, Stage(FORECAST))
        )


CLASSES = (SUPPLE_OT_catch, SUPPLE_OT_remove_catch, SUPPLE_OT_forecast_motion, SUPPLE_OT_remove_forecast)
