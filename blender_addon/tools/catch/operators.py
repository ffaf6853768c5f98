"""The buttons of Catch and Forecast Motion."""

import bpy

from supple.core.errors import SuppleError
from supple.core.progress import Job

from ...blender.objects import selected_rig
from ...blender.preferences import preferred_device
from ...blender.runner import JobOperator, Report, SuppleOperator
from ...results.catches import playing_catch, remove_catch
from ...results.takeovers import Maker, give_back, taken_over
from ...write.forecast_paths import path_of, remove_paths
from ..retarget.preview import stop_preview
from .forecasting import forecast_job, forecast_subject
from .jobs import catch_job, met_object


def has_forecast(subject: bpy.types.Object | str) -> bool:
    return bool(path_of(subject) or (not isinstance(subject, str) and taken_over(subject, Maker())))


class SUPPLE_OT_catch(JobOperator):
    """Make an arm meet the moving object, as a new action over the clip that is playing"""

    bl_idname = "supple.catch"
    bl_label = "Catch"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        met_object(context, selected_rig(context))

    def start(self, context: bpy.types.Context) -> Job[Report]:
        stop_preview(rig := selected_rig(context))
        return catch_job(rig, met_object(context, rig), preferred_device(context))


class SUPPLE_OT_remove_catch(SuppleOperator):
    """Remove the catch that is playing, and give the arm and the object their own motion back"""

    bl_idname = "supple.remove_catch"
    bl_label = "Remove Catch"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        if not playing_catch(rig := selected_rig(context)):
            raise SuppleError(f"{rig.name!r} is not playing a catch: choose one in the Clips list")

    def run(self, context: bpy.types.Context) -> Report:
        action = playing_catch(rig := selected_rig(context))
        return Report.of_removal(action.name, remove_catch(rig, action))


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
        return Report("Removed the forecast", [] if isinstance(subject, str) else give_back(subject, Maker()))


CLASSES = (SUPPLE_OT_catch, SUPPLE_OT_remove_catch, SUPPLE_OT_forecast_motion, SUPPLE_OT_remove_forecast)
