"""Polish's buttons."""

from pathlib import Path

import bpy
from bpy.props import BoolProperty, StringProperty

from supple.core.errors import SuppleError
from supple.core.progress import Job

from ...blender.objects import selected_rig
from ...blender.preferences import preferred_device
from ...blender.runner import FileJobOperator, JobOperator, Report, SuppleOperator, remembered
from ...results.versions import Versions, remove_versions, show_version
from ...sample.scene import add_sample
from ..retarget.operators import offered_source
from ..retarget.preview import stop_preview
from ..untangle import findings
from .jobs import polish_job
from .library import folder_job

latest_reports: dict[int, Report] = {}  # by the rig's session id


class SUPPLE_OT_polish(JobOperator):
    """Retarget the source's motion, take the limbs out of the body and bake the flesh, all in one step"""

    bl_idname = "supple.polish"
    bl_label = "Polish"

    def start(self, context: bpy.types.Context) -> Job[Report]:
        rig = selected_rig(context)
        findings.forget()
        stop_preview(rig)
        return remembered(polish_job(offered_source(context), rig, preferred_device(context)), rig, latest_reports)


class SUPPLE_OT_polish_folder(FileJobOperator):
    """Polish every clip in a folder onto the character, each as its own action, with shared shape keys"""

    bl_idname = "supple.polish_folder"
    bl_label = "Polish Folder"
    path_property = "directory"

    directory: StringProperty(
        name="Folder",
        description="Holds clips of any kind that Import Clip reads",
        subtype="DIR_PATH",
        options={"SKIP_SAVE"},
    )

    def start(self, context: bpy.types.Context) -> Job[Report]:
        rig, folder = selected_rig(context), Path(bpy.path.abspath(self.directory))
        findings.forget()
        stop_preview(rig)
        return remembered(folder_job(rig, folder, preferred_device(context)), rig, latest_reports)


class _VersionsOperator(SuppleOperator):
    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        super().require(context)
        versions = Versions.of(rig := selected_rig(context))
        if versions.before == versions.after:
            raise SuppleError(f"The clip that {rig.name!r} plays has not been polished: press Polish first")


class SUPPLE_OT_compare(_VersionsOperator):
    """Play the clip as it was before it was polished, or as it is after"""

    bl_idname = "supple.compare"
    bl_label = "Before / After"
    bl_options = {"UNDO"}

    after: BoolProperty(name="After", description="Play the polished clip, or else the raw one", default=True)

    def run(self, context: bpy.types.Context) -> Report:
        versions = Versions.of(rig := selected_rig(context))
        show_version(rig, versions.after if self.after else versions.before)
        return Report("After" if self.after else "Before")


class SUPPLE_OT_remove_polish(_VersionsOperator):
    """Remove what Polish made of the clip that is playing, and give back what played before"""

    bl_idname = "supple.remove_polish"
    bl_label = "Remove Polish"

    def run(self, context: bpy.types.Context) -> Report:
        rig = selected_rig(context)
        latest_reports.pop(rig.session_uid, None)
        return Report(
            "Removed the polish", [f"{name!r} is edited or in use, so it stays" for name in remove_versions(rig)]
        )


class SUPPLE_OT_add_sample(SuppleOperator):
    """Add a heavy man, and beside him a thin skeleton whose clip is his source, to try the tools on"""

    bl_idname = "supple.add_sample"
    bl_label = "Add Sample Character"

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        if context.mode != "OBJECT":
            raise SuppleError("Objects can only be added in Object Mode: switch to that")

    def run(self, context: bpy.types.Context) -> Report:
        return Report(f"Added {add_sample().name!r}: press Polish")


CLASSES = (SUPPLE_OT_polish, SUPPLE_OT_polish_folder, SUPPLE_OT_compare, SUPPLE_OT_remove_polish, SUPPLE_OT_add_sample)
