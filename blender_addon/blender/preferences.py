"""The add-on's preferences: which device does the work, and where the SMPL model is."""

import sys
from pathlib import Path

import bpy
from bpy.props import EnumProperty, StringProperty

from supple.core.errors import SuppleError

from . import loading
from .layout import draw_message

ADDON = __package__.rpartition(".")[0]  # the name that Blender knows the add-on by
DEVICES = {
    "auto": ("Automatic", "Whichever is quickest in a short trial"),
    "cpu": ("CPU", "Results repeat exactly"),
    "cuda": ("NVIDIA GPU", "Needs Supple's CUDA build"),
    "mps": ("Apple GPU", "Needs Apple silicon"),
}


class SupplePreferences(bpy.types.AddonPreferences):
    bl_idname = ADDON

    device: EnumProperty(
        name="Device", description="Where Supple computes", items=[(name, *text) for name, text in DEVICES.items()]
    )
    smpl_model: StringProperty(
        name="SMPL Model", description="Your own .npz or .pkl model file, for Import SMPL Body", subtype="FILE_PATH"
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "smpl_model")
        self.layout.prop(self, "device")
        if loading.failure:
            draw_message(self.layout, context, loading.failure, "ERROR")
        if loading.failure or "torch" not in sys.modules:
            self.layout.operator(SUPPLE_OT_find_devices.bl_idname, icon="VIEWZOOM")
            return
        from supple.devices import choose_device, unusable_gpu, usable_devices

        usable = usable_devices()
        chosen = choose_device("auto").type if self.device == "auto" else self.device
        if chosen in usable:
            self.layout.label(text=f"In use: {usable[chosen]}", icon="CHECKMARK")
        else:
            draw_message(self.layout, context, f"Not available here. Found: {'; '.join(usable.values())}", "ERROR")
        if reason := unusable_gpu():
            draw_message(self.layout, context, reason, "ERROR")


class SUPPLE_OT_find_devices(bpy.types.Operator):
    """Load torch, which takes a few seconds, and show the devices that it can use"""

    bl_idname = "supple.find_devices"
    bl_label = "Find Devices"

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            loading.import_torch()
        except SuppleError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        from supple.devices import usable_devices

        self.report({"INFO"}, f"Found: {'; '.join(usable_devices().values())}")
        return {"FINISHED"}


def preferred_device(context: bpy.types.Context) -> str:
    addons = context.preferences.addons
    return addons[ADDON].preferences.device if ADDON in addons else "auto"


def smpl_model(context: bpy.types.Context) -> str:
    addons = context.preferences.addons
    return addons[ADDON].preferences.smpl_model if ADDON in addons else ""


def user_folder(name: str) -> Path:
    """For what is kept between sessions. It may not exist yet."""
    if ADDON.startswith("bl_ext."):
        return Path(bpy.utils.extension_path_user(ADDON, path=name))
    return Path(bpy.utils.user_resource("DATAFILES", path=f"supple/{name}"))


def check_online_access(what: str) -> None:
    """An extension must heed Blender's switch. pip's `supple` has no preferences in which to turn that on."""
    if ADDON.startswith("bl_ext.") and not bpy.app.online_access:
        raise SuppleError(
            f"{what} uses the network, which Blender forbids: "
            "turn on Allow Online Access in Preferences > System (or start Blender with --online-mode)"
        )


CLASSES = (SupplePreferences, SUPPLE_OT_find_devices)
