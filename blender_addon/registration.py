"""Everything that the add-on attaches to Blender, and detaches again."""

import sys
from typing import Any

import bpy
from bpy.props import BoolProperty, IntProperty, PointerProperty

from . import clip_list
from .blender import preferences, runner
from .blender.overrides import keep_overridden_settings
from .results.bake_records import SuppleAssignment, SuppleBake
from .results.catches import SuppleCaught
from .results.retargets import SuppleContact, SuppleRetargeted
from .results.soft_bakes import SuppleSoftAction, SuppleSoftBake
from .results.takeovers import SuppleTakeover
from .results.untangled import SuppleUntangled
from .tools.catch import operators as catch_operators
from .tools.catch import panel as catch_panel
from .tools.catch.settings import SuppleCatchSettings, SuppleForecastSettings
from .tools.handles import operators as handle_operators
from .tools.handles import panel as handle_panel
from .tools.handles.settings import SuppleHandleSettings
from .tools.jiggle import operators as jiggle_operators
from .tools.jiggle import panel as jiggle_panel
from .tools.jiggle.settings import SuppleJiggleSettings
from .tools.polish import operators as polish_operators
from .tools.polish import panel as polish_panel
from .tools.polish.settings import SupplePolishSettings
from .tools.retarget import bone_list, contact_list, preview, smpl
from .tools.retarget import operators as retarget_operators
from .tools.retarget import panel as retarget_panel
from .tools.retarget.settings import SuppleBoneLink, SuppleRetargetSettings
from .tools.softbody import operators as soft_operators
from .tools.softbody import panel as soft_panel
from .tools.softbody.settings import SuppleSoftSettings, SuppleSoftWorld
from .tools.untangle import findings
from .tools.untangle import operators as untangle_operators
from .tools.untangle import panel as untangle_panel
from .tools.untangle.settings import SuppleUntangleSettings

_CLASSES = (
    SuppleAssignment,
    SuppleBake,
    SuppleJiggleSettings,
    SuppleContact,
    SuppleRetargeted,
    SuppleBoneLink,
    SuppleRetargetSettings,
    SuppleUntangled,
    SuppleUntangleSettings,
    SupplePolishSettings,
    SuppleHandleSettings,
    SuppleSoftSettings,
    SuppleSoftWorld,
    SuppleSoftAction,
    SuppleSoftBake,
    SuppleCaught,
    SuppleTakeover,
    SuppleCatchSettings,
    SuppleForecastSettings,
    *preferences.CLASSES,
    *polish_operators.CLASSES,
    *polish_panel.CLASSES,
    *retarget_operators.CLASSES,
    *retarget_panel.CLASSES,
    *bone_list.CLASSES,
    *contact_list.CLASSES,
    *smpl.CLASSES,
    *untangle_operators.CLASSES,
    *untangle_panel.CLASSES,
    *jiggle_operators.CLASSES,
    *jiggle_panel.CLASSES,
    *soft_operators.CLASSES,
    *soft_panel.CLASSES,
    *handle_operators.CLASSES,
    *handle_panel.CLASSES,
    *catch_operators.CLASSES,
    *catch_panel.CLASSES,
    *clip_list.CLASSES,
)
_STORED: dict[str, Any] = {"override": {"LIBRARY_OVERRIDABLE"}, "options": set()}
_PROPERTIES = (
    (bpy.types.Action, "supple_retargeted", PointerProperty(type=SuppleRetargeted)),
    (bpy.types.Action, "supple_untangled", PointerProperty(type=SuppleUntangled)),
    (bpy.types.Action, "supple_bake", PointerProperty(type=SuppleBake)),
    (bpy.types.Object, "supple_polish", PointerProperty(type=SupplePolishSettings, **_STORED)),
    (bpy.types.Object, "supple_retarget", PointerProperty(type=SuppleRetargetSettings, **_STORED)),
    (bpy.types.Object, "supple_untangle", PointerProperty(type=SuppleUntangleSettings, **_STORED)),
    (bpy.types.Object, "supple_jiggle", PointerProperty(type=SuppleJiggleSettings, **_STORED)),
    (bpy.types.Object, "supple_handles", PointerProperty(type=SuppleHandleSettings, **_STORED)),
    (bpy.types.Object, "supple_soft", PointerProperty(type=SuppleSoftSettings, **_STORED)),
    (bpy.types.Object, "supple_soft_bake", PointerProperty(type=SuppleSoftBake)),
    (bpy.types.Action, "supple_soft", PointerProperty(type=SuppleSoftAction)),
    (bpy.types.Scene, "supple_soft", PointerProperty(type=SuppleSoftWorld)),
    (bpy.types.Action, "supple_caught", PointerProperty(type=SuppleCaught)),
    (bpy.types.Action, "supple_takeover", PointerProperty(type=SuppleTakeover)),
    (bpy.types.Object, "supple_catch", PointerProperty(type=SuppleCatchSettings, **_STORED)),
    (bpy.types.Scene, "supple_forecast", PointerProperty(type=SuppleForecastSettings)),
    (
        bpy.types.Object,
        "supple_no_collisions",
        BoolProperty(name="Ignore", description="Untangle lets this mesh pass through anything", **_STORED),
    ),
    (
        bpy.types.PoseBone,
        "supple_locked",
        BoolProperty(name="Locked", description="Untangle does not turn this bone", **_STORED),
    ),
    (
        bpy.types.WindowManager,
        "supple_clip",
        IntProperty(
            name="Clip", description="Click a clip to play it", get=clip_list.playing_index, set=clip_list.play_index
        ),
    ),
)


@bpy.app.handlers.persistent
def _forget_reports(*_: object) -> None:
    findings.forget()
    retarget_operators.latest_reports.clear()
    polish_operators.latest_reports.clear()


@bpy.app.handlers.persistent
def _forget_file(*_: object) -> None:
    _forget_reports()
    for name in ("supple.tools.jiggle.body", "supple.tools.untangle.body"):
        if bodies := sys.modules.get(name):
            bodies.forget_body()


_HANDLERS = (
    (bpy.app.handlers.undo_pre, runner.interrupt),
    (bpy.app.handlers.redo_pre, runner.interrupt),
    (bpy.app.handlers.undo_pre, _forget_reports),
    (bpy.app.handlers.redo_pre, _forget_reports),
    (bpy.app.handlers.load_pre, runner.interrupt),
    (bpy.app.handlers.load_pre, _forget_file),
    (bpy.app.handlers.save_pre, keep_overridden_settings),
    (bpy.app.handlers.depsgraph_update_post, preview.follow_sources),
    (bpy.app.handlers.frame_change_post, preview.follow_sources),
    (bpy.app.handlers.save_pre, preview.stop_previews),
    (bpy.app.handlers.load_pre, preview.stop_previews),
)
_MENU_ENTRIES = (
    (bpy.types.TOPBAR_MT_file_import, soft_operators.draw_import_entry),
    (bpy.types.TOPBAR_MT_file_import, smpl.draw_import_entry),
    (bpy.types.TOPBAR_MT_file_export, smpl.draw_export_entry),
)


_commands: list[Any] = []


def _run_command(words: list[str]) -> int:
    """`blender -c supple ...`"""
    from .cli.main import main

    return main(words)


def register() -> None:
    _commands.append(bpy.utils.register_cli_command("supple", _run_command))
    for cls in _CLASSES:
        bpy.utils.register_class(cls)
    for owner, name, definition in _PROPERTIES:
        setattr(owner, name, definition)
    for handlers, handler in _HANDLERS:
        handlers.append(handler)
    for menu, entry in _MENU_ENTRIES:
        menu.append(entry)


def unregister() -> None:
    bpy.utils.unregister_cli_command(_commands.pop())
    for menu, entry in _MENU_ENTRIES:
        menu.remove(entry)
    preview.stop_previews()
    runner.interrupt()
    _forget_file()
    for handlers, handler in _HANDLERS:
        handlers.remove(handler)
    for owner, name, _ in _PROPERTIES:
        delattr(owner, name)
    for cls in reversed(_CLASSES):
        bpy.utils.unregister_class(cls)
