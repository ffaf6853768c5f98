"""Keeping Supple's settings on library overrides."""

import bpy

_GROUPS = tuple(f"supple_{tool}" for tool in ("jiggle", "polish", "retarget", "untangle", "catch", "soft", "handles"))


@bpy.app.handlers.persistent
def keep_overridden_settings(*_: object) -> None:
    """Before saving. Blender 5 overrides a group that the library never had as a whole, and then cannot load it."""
    for obj in bpy.data.objects:
        override = obj.override_library
        if override and override.reference and not obj.library:
            for name in _GROUPS:
                getattr(override.reference, name)  # reading a group makes it, so that its settings are compared singly
                getattr(obj, name)
            for entry in [entry for entry in override.properties if entry.rna_path in _GROUPS]:
                override.properties.remove(entry)
            override.operations_update()
