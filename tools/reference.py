"""Write docs/reference.md from the declared settings, the operators and the command's parser."""

import argparse
import os
from pathlib import Path

import bpy

import supple_addon
from supple.core.settings import Settings
from supple.io.games.engines import ExportSettings
from supple.tools.sway.settings import SwaySettings
from supple_addon.cli.main import make_parser
from supple_addon.tools.catch.settings import ArmSettings, ForecastSettings
from supple_addon.tools.handles.settings import ViewedHandleSettings
from supple_addon.tools.jiggle.settings import BakeSettings
from supple_addon.tools.polish.settings import PolishSettings
from supple_addon.tools.retarget.settings import ClipSettings
from supple_addon.tools.softbody.settings import BodySettings, WorldSettings
from supple_addon.tools.untangle.settings import FixSettings

_GROUPS = {
    "Object.supple_polish": PolishSettings,
    "Object.supple_retarget": ClipSettings,
    "Object.supple_untangle": FixSettings,
    "Object.supple_sway": SwaySettings,
    "Object.supple_jiggle": BakeSettings,
    "Object.supple_export": ExportSettings,
    "Object.supple_handles": ViewedHandleSettings,
    "Object.supple_soft": BodySettings,
    "Scene.supple_soft": WorldSettings,
    "Object.supple_catch": ArmSettings,
    "Scene.supple_forecast": ForecastSettings,
}
PAGE = Path(__file__).parents[1] / "docs" / "reference.md"


def _table(*rows: tuple[str, ...]) -> list[str]:
    return ["", *(f"| {' | '.join(row)} |" for row in (rows[0], ("---",) * len(rows[0]), *rows[1:])), ""]


def _settings(title: str, settings: type[Settings]) -> list[str]:
    rows = [("Property", "Label", "Default", "Values", "Meaning")]
    for name, declared in settings.declared().items():
        values = ", ".join(declared.choices or ()) or " to ".join(f"{end:.10g}" for end in declared.bounds or ())
        rows.append((f"`{name}`", declared.label, f"`{declared.default!r}`", values, declared.description))
    return [f"## {title}", *_table(*rows)]


def _operators() -> list[str]:
    rows = [("`bpy.ops.supple.`", "Does")]
    for name in sorted(dir(bpy.ops.supple)):
        operator = getattr(bpy.ops.supple, name).get_rna_type()
        arguments = [
            entry.identifier for entry in operator.properties if not entry.is_hidden and entry.identifier != "rna_type"
        ]
        rows.append((f"`{name}({', '.join(arguments)})`", operator.description))
    return ["## Operators", *_table(*rows)]


def command_parsers() -> dict[str, argparse.ArgumentParser]:
    (commands,) = (action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction))
    return commands.choices


def _spelling(action: argparse.Action) -> str:
    """A switch has both its forms, and its help describes the first."""
    values = action.metavar if isinstance(action.metavar, tuple) else (action.metavar or "",)
    flags = [flag for flag in action.option_strings if flag.startswith("--")] or [""]
    return ", ".join(f"`{' '.join([flag, *values]).strip()}`" for flag in flags)


def _commands(settings: set[str]) -> list[str]:
    lines = []
    for name, parser in command_parsers().items():
        own = (action for action in parser._actions if action.dest not in {"help", *settings})
        rows = [(_spelling(action), action.help) for action in own]
        lines += [f"## `supple {name}`", *_table(("Argument", "Meaning"), *rows)]
    return lines


def reference() -> str:
    introduction = (
        "Written by `python -m tools.reference`. A character's settings are stored on its armature object. "
        "`Object.supple_soft` also has `is_soft`, `pin_target`, `velocity` and `spin`; "
        "`Object.supple_catch` has `target`, `carried` and `folder`, and `Scene.supple_forecast` has `folder`. "
        "Most settings are also flags of their tool's command, as its `--help` shows: "
        "`pre_roll` is `--pre-roll`, and `PER_FRAME` is "
        "`per-frame`; the frame range is `--frames`. Every command that writes a game file takes those of "
        "`Object.supple_export`. Commands exit with 2 and one line on bad input."
    )
    lines = ["# Reference", "", introduction, ""]
    lines += [line for name, settings in _GROUPS.items() for line in _settings(f"`{name}`", settings)]
    return "\n".join(lines + _operators() + _commands({name for each in _GROUPS.values() for name in each.declared()}))


if __name__ == "__main__":
    supple_addon.register()
    PAGE.write_text(reference(), encoding="utf-8")
    os._exit(0)  # the bpy module can hang while it shuts down
