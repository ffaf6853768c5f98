"""Jiggle's buttons."""

from typing import Any

import bpy
from bpy.props import BoolProperty

from supple.core.errors import SuppleError
from supple.core.progress import Job

from ...blender.copies import make_bakeable
from ...blender.objects import character_meshes, selected_rig
from ...blender.preferences import preferred_device
from ...blender.runner import JobOperator, Report, SuppleOperator
from ...results.bake_records import bakes_of, check_readable
from ...results.bakes import remove_bakes
from ...results.key_pool import has_keys
from ..retarget.preview import stop_preview
from .jobs import bake_job, fill_softness_job


class SUPPLE_OT_bake_jiggle(JobOperator):
    """Simulate the flesh of the selected character through the clip that it plays, and bake it into shape keys"""

    bl_idname = "supple.bake_jiggle"
    bl_label = "Bake Jiggle"

    def start(self, context: bpy.types.Context) -> Job[Report]:
        stop_preview(rig := selected_rig(context))
        return bake_job(rig, preferred_device(context))


class SUPPLE_OT_remove_jiggle(SuppleOperator):
    """Remove the jiggle of the clip that is playing, and give back the actions that played before"""

    bl_idname = "supple.remove_jiggle"
    bl_label = "Remove Jiggle"

    all_clips: BoolProperty(name="All Clips", description="Remove the jiggle of every clip", options={"SKIP_SAVE"})

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        return "Remove the jiggle of every clip" if properties.all_clips else ""

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        if not (bakes_of(rig := selected_rig(context)) or has_keys(rig)):
            raise SuppleError(f"{rig.name!r} has no jiggle to remove: bake some first")

    def run(self, context: bpy.types.Context) -> Report:
        rig = selected_rig(context)
        check_readable(rig)
        removed, kept = remove_bakes(rig, all_clips=self.all_clips)
        names = ", ".join(map(repr, removed)) or "the shape keys of a deleted bake"
        return Report(
            f"Removed {names}", [f"Your edits to the baked clip are kept as {action.name!r}" for action in kept]
        )


class SUPPLE_OT_fill_softness(JobOperator):
    """Fill a new vertex group with the automatic softness, so that you can paint on it"""

    bl_idname = "supple.fill_softness"
    bl_label = "Fill with Automatic Softness"

    def start(self, context: bpy.types.Context) -> Job[Report]:
        return fill_softness_job(selected_rig(context))


class SUPPLE_OT_make_bakeable(SuppleOperator):
    """Replace linked, shared and mirrored meshes with copies that can take shape keys, and hide the originals"""

    bl_idname = "supple.make_bakeable"
    bl_label = "Make Bakeable Copy"

    def run(self, context: bpy.types.Context) -> Report:
        rig = selected_rig(context)
        copies = make_bakeable(character_meshes(rig))
        if copies and not context.view_layer.objects.selected:  # hiding the original has deselected it
            copies[0].select_set(True)
            context.view_layer.objects.active = copies[0]
        return Report(
            f"Made {', '.join(repr(copy.name) for copy in copies)}" if copies else "Every mesh can be baked as it is"
        )


CLASSES = (SUPPLE_OT_bake_jiggle, SUPPLE_OT_remove_jiggle, SUPPLE_OT_fill_softness, SUPPLE_OT_make_bakeable)
