"""The handles' settings, as an object stores them."""

from dataclasses import dataclass
from typing import Any

import bpy

from supple.core.settings import setting
from supple.learned.skinning.settings import MOST_HANDLES, HandleSettings

from ...blender.properties import declare
from ...write.handles import VIEW, handle_names, show_handle


@dataclass(frozen=True, kw_only=True)
class ViewedHandleSettings(HandleSettings):
    shown: int = setting(1, "Shown", "The handle that colours the mesh", bounds=(0, MOST_HANDLES - 1))


def refresh_view(settings: Any, context: bpy.types.Context | None = None) -> None:
    obj = settings.id_data
    if obj.type == "MESH" and obj.mode != "EDIT" and VIEW in obj.data.attributes and handle_names(obj):
        show_handle(obj, settings.shown)


class SuppleHandleSettings(bpy.types.PropertyGroup):
    __annotations__ = declare(ViewedHandleSettings, shown=refresh_view)
