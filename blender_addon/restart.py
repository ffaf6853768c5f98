"""All that is registered after an upgrade, until Blender has restarted. It must not rely on the backend."""

import bpy


class SUPPLE_PT_restart(bpy.types.Panel):
    bl_label = "Supple"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Supple"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.label(text="Restart Blender to finish the upgrade", icon="ERROR")


def register() -> None:
    bpy.utils.register_class(SUPPLE_PT_restart)


def unregister() -> None:
    bpy.utils.unregister_class(SUPPLE_PT_restart)
