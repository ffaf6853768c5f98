"""The Clips panel: a list that switches the rig and its meshes together, and an export that keeps them so."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty
from bpy.types import Action, Object

from supple.core.errors import SuppleError

from .blender.actions import Assignment
from .blender.layout import CharacterPanel, draw_message
from .blender.objects import check_editable, selected_rig
from .blender.runner import Report, SuppleOperator
from .files.scenes import save_file
from .results.bake_records import is_bake
from .results.clips import clips_of, find_clip, follow_rig, is_in_step, play_clip
from .staleness import looks_stale


def switch_to(rig: Object, clip: Action) -> None:
    check_editable(rig)
    play_clip(rig, clip)
    if is_bake(clip):
        rig.supple_jiggle.amount = clip.supple_bake.amount


def playing_index(_: bpy.types.WindowManager) -> int:
    try:
        action = Assignment.of(selected_rig(bpy.context)).action
    except SuppleError:
        return -1
    return list(bpy.data.actions).index(action) if action else -1


def play_index(_: bpy.types.WindowManager, index: int) -> None:
    if bpy.ops.supple.play_clip.poll():
        bpy.ops.supple.play_clip("EXEC_DEFAULT", True, clip=bpy.data.actions[index].name)


class SUPPLE_OT_play_clip(SuppleOperator):
    """Play a clip on the rig and on all of its meshes"""

    bl_idname = "supple.play_clip"
    bl_label = "Play Clip"
    bl_options = {"UNDO"}

    clip: StringProperty(
        name="Clip", description="An action's name. If empty, the meshes follow the rig's own", options={"SKIP_SAVE"}
    )

    def run(self, context: bpy.types.Context) -> Report:
        rig = selected_rig(context)
        if not self.clip:
            follow_rig(rig)
            return Report("The meshes play the rig's clip")
        switch_to(rig, find_clip(rig, self.clip))
        return Report(f"Playing {self.clip!r}")


class SUPPLE_OT_export_clips(SuppleOperator):
    """Export the scene with the character's clips, each as one animation that includes its jiggle"""

    bl_idname = "supple.export_clips"
    bl_label = "Export Clips"
    bl_options = {"REGISTER"}

    filepath: StringProperty(name="File", description="A .glb or .fbx file", subtype="FILE_PATH")
    filter_glob: StringProperty(default="*.glb;*.fbx", options={"HIDDEN"})
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    format: EnumProperty(
        name="Format",
        description="The file's format. In a script, a name that ends in .glb or .fbx decides",
        items=[(".glb", "glTF", "Binary glTF"), (".fbx", "FBX", "Binary FBX")],
    )
    all_clips: BoolProperty(
        name="All Clips", description="Export every clip, not only the one that is playing", default=True
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.filepath = self.filepath or bpy.path.clean_name(selected_rig(context).name) + self.format
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def check(self, context: bpy.types.Context) -> bool:
        """The browser warns of an overwrite only if the name has its suffix."""
        before, path = self.filepath, Path(self.filepath)
        if path.name and not path.is_dir():
            is_ours = path.suffix.lower() in {".glb", ".fbx"}
            self.filepath = (before[:-4] if is_ours else before) + self.format
        return bool(self.filepath != before)

    def run(self, context: bpy.types.Context) -> Report:
        path = Path(bpy.path.abspath(self.filepath))
        if path.suffix.lower() not in {".glb", ".fbx"}:
            path = Path(f"{path}{self.format}")
        save_file(path, selected_rig(context), all_clips=self.all_clips)
        return Report(f"Wrote {path.name!r}")


class SUPPLE_UL_clips(bpy.types.UIList):
    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        data: Any,
        item: Action,
        icon: int,
        active_data: Any,
        active_property: str,
    ) -> None:
        if not is_bake(item):
            layout.label(text=item.name, icon="ACTION", translate=False)
        elif looks_stale(item, selected_rig(context)):
            layout.label(text=f"{item.name} (stale)", icon="ERROR", translate=False)
        else:
            layout.label(text=item.name, icon="PHYSICS", translate=False)

    def filter_items(self, context: bpy.types.Context, data: Any, property: str) -> tuple[list[int], list[int]]:
        clips = {clip for clip in clips_of(selected_rig(context)) if self.filter_name.lower() in clip.name.lower()}
        return [self.bitflag_filter_item * (action in clips) for action in bpy.data.actions], []


class SUPPLE_PT_clips(CharacterPanel):
    bl_label = "Clips"
    bl_order = 90

    def draw_character(self, context: bpy.types.Context, rig: Object) -> None:
        self.layout.template_list(
            "SUPPLE_UL_clips", "", bpy.data, "actions", context.window_manager, "supple_clip", rows=3
        )
        if not is_in_step(rig):
            draw_message(self.layout, context, "The meshes play another clip than the rig", "ERROR")
            self.layout.operator("supple.play_clip", text="Bring into Step")
        self.layout.operator("supple.export_clips", icon="EXPORT")


CLASSES = (SUPPLE_OT_play_clip, SUPPLE_OT_export_clips, SUPPLE_UL_clips, SUPPLE_PT_clips)
