"""Everything that the add-on attaches to Blender, and detaches again."""

import sys

import bpy
from bpy.props import IntProperty, PointerProperty

from . import clip_list, preferences, runner
from .jiggle import operators as jiggle_operators
from .jiggle import panel as jiggle_panel
from .jiggle.settings import SuppleJiggleSettings
from .retarget import bone_list, contact_list
from .retarget import operators as retarget_operators
from .retarget import panel as retarget_panel
from .retarget.settings import SuppleBoneLink, SuppleRetargetSettings
from .scene.bake_records import SuppleAssignment, SuppleBake
from .scene.overrides import keep_overridden_settings
from .scene.retargets import SuppleContact, SuppleRetargeted

_CLASSES = (
    SuppleAssignment,
    SuppleBake,
    SuppleJiggleSettings,
    SuppleContact,
    SuppleRetargeted,
    SuppleBoneLink,
    SuppleRetargetSettings,
    *preferences.CLASSES,
    *retarget_operators.CLASSES,
    *retarget_panel.CLASSES,
    *bone_list.CLASSES,
    *contact_list.CLASSES,
    *jiggle_operators.CLASSES,
    *jiggle_panel.CLASSES,
    *clip_list.CLASSES,
)
_PROPERTIES = (
    (bpy.types.Action, "supple_retargeted", PointerProperty(type=SuppleRetargeted)),
    (
        bpy.types.Object,
        "supple_retarget",
        PointerProperty(type=SuppleRetargetSettings, override={"LIBRARY_OVERRIDABLE"}),
    ),
    (bpy.types.Action, "supple_bake", PointerProperty(type=SuppleBake)),
    (bpy.types.Object, "supple_jiggle", PointerProperty(type=SuppleJiggleSettings, override={"LIBRARY_OVERRIDABLE"})),
    (
        bpy.types.WindowManager,
        "supple_clip",
        IntProperty(
            name="Clip", description="Click a clip to play it", get=clip_list.playing_index, set=clip_list.play_index
        ),
    ),
)


@bpy.app.handlers.persistent
def _forget_file(*_: object) -> None:
    if bodies := sys.modules.get("supple.jiggle.body"):
        bodies.forget_body()


_HANDLERS = (
    (bpy.app.handlers.undo_pre, runner.interrupt),
    (bpy.app.handlers.redo_pre, runner.interrupt),
    (bpy.app.handlers.load_pre, runner.interrupt),
    (bpy.app.handlers.load_pre, _forget_file),
    (bpy.app.handlers.save_pre, keep_overridden_settings),
)


def register() -> None:
    for cls in _CLASSES:
        bpy.utils.register_class(cls)
    for owner, name, definition in _PROPERTIES:
        setattr(owner, name, definition)
    for handlers, handler in _HANDLERS:
        handlers.append(handler)


def unregister() -> None:
    runner.interrupt()
    _forget_file()
    for handlers, handler in _HANDLERS:
        handlers.remove(handler)
    for owner, name, _ in _PROPERTIES:
        delattr(owner, name)
    for cls in reversed(_CLASSES):
        bpy.utils.unregister_class(cls)
