"""Keeping Supple's settings on library overrides."""

import bpy


@bpy.app.handlers.persistent
def keep_overridden_settings(*_: object) -> None:
    """Before saving. Blender 5 overrides a group that the library never had as a whole, and then cannot load it."""
    ours = (entry for entry in bpy.types.Object.bl_rna.properties if entry.identifier.startswith("supple"))
    groups = [entry.identifier for entry in ours if entry.type == "POINTER" and entry.is_overridable]
    for obj in bpy.data.objects:
        override = obj.override_library
        if override and override.reference and not obj.library:
            for name in groups:
                getattr(override.reference, name)  # reading a group makes it, so that its settings are compared singly
                getattr(obj, name)
            for each in (override.reference, obj):
                each.supple_own.earlier  # noqa: B018
            for entry in [entry for entry in override.properties if entry.rna_path in groups]:
                override.properties.remove(entry)
            override.operations_update()
