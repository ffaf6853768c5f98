"""The arguments that commands share: flags for the backend's settings, and a character's clip."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import bpy
from bpy.types import Object, PropertyGroup

from supple.core.errors import SuppleError
from supple.core.settings import Settings

from ..blender.objects import check_editable
from ..blender.properties import read_settings, write_settings
from ..blender.sampling import set_scene_fps
from ..blender.shapes import SHAPE_TYPES, rest_points
from ..files import scenes
from ..results.clips import find_clip, play_clip

_DEFAULT_FPS = 30
_OUTPUTS = "A .blend, .glb or .fbx file"
RANGE_SETTINGS = ("use_range", "frame_start", "frame_end")  # which --frames stands for


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SuppleError(f"{message}: see `{self.prog} --help`")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-').lower()}"


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings], skipped: Collection[str] = ()) -> None:
    for name, declared in settings.declared().items():
        if name in skipped:
            continue
        options: dict[str, Any] = {"type": type(declared.default)}
        if declared.choices:
            choices = ",".join(flag(choice)[2:] for choice in declared.choices)
            options = {"type": lambda word: word.upper().replace("-", "_"), "metavar": f"{{{choices}}}"}
        elif isinstance(declared.default, bool):
            options = {"action": argparse.BooleanOptionalAction}
        parser.add_argument(flag(name), help=declared.description.replace("%", "%%"), **options)


def apply_flags(arguments: argparse.Namespace, kind: type[Settings], group: PropertyGroup) -> None:
    """Store the settings that were given as flags."""
    settings = read_settings(kind, group)
    given = {name: getattr(arguments, name, None) for name in settings.declared()}
    if (frames := getattr(arguments, "frames", None)) and "use_range" in given:
        given |= zip(RANGE_SETTINGS, (True, *frames), strict=True)
    write_settings(replace(settings, **{name: value for name, value in given.items() if value is not None}), group)


def add_clip_arguments(parser: argparse.ArgumentParser, verb: str, *, is_optional: bool = False) -> None:
    """For a command that works on a character's own clip."""
    count: Any = "?" if is_optional else None
    parser.add_argument("input", type=Path, nargs=count, metavar="IN", help="A file with an animated character")
    _add_output(parser, is_optional=is_optional)
    parser.add_argument("--action", metavar="NAME", help=f"The clip to {verb}, instead of the one that is playing")
    parser.add_argument("--frames", type=frame_range, metavar="FIRST:LAST", help=f"Only {verb} these frames")


def open_clip(arguments: argparse.Namespace) -> Object:
    """The rig that those arguments name, playing its clip."""
    scenes.check_writable(arguments.output)
    scenes.open_file(arguments.input)
    rig = scenes.main_rig(arguments.input)
    check_editable(rig)
    if arguments.action:
        play_clip(rig, find_clip(rig, arguments.action))
    return rig


def add_character_arguments(parser: argparse.ArgumentParser) -> None:
    """For a command that puts clips onto a character; they follow the clips."""
    parser.add_argument("character", type=Path, metavar="CHARACTER", help="A file with a rigged character")
    _add_output(parser)
    parser.add_argument("--action", metavar="NAME", help="Which of CLIP's actions to take")
    parser.add_argument("--fps", type=float, metavar="N", help="Frame rate of the result; otherwise CHARACTER's, or 30")
    parser.add_argument("--bones", type=Path, metavar="FILE.json", help="A bone list that was saved from the panel")


def open_character(arguments: argparse.Namespace) -> Object:
    """The rig that those arguments name, at their frame rate."""
    if arguments.fps is not None and not 1 <= arguments.fps <= 1000:
        raise SuppleError(f"--fps cannot be {arguments.fps:g}: use a value from 1 to 1000")
    scenes.check_writable(arguments.output)
    scenes.open_file(arguments.character, round(arguments.fps or _DEFAULT_FPS))
    if arguments.fps:
        set_scene_fps(arguments.fps)
    return scenes.main_rig(arguments.character)


def add_shape_arguments(parser: argparse.ArgumentParser, outputs: str = _OUTPUTS) -> None:
    """For a command that works on meshes, point clouds and splats."""
    parser.add_argument("input", type=Path, metavar="IN", help="A file with meshes, point clouds or Gaussian splats")
    _add_output(parser, outputs)
    parser.add_argument("--object", action="append", metavar="NAME", help="Only this object; may be repeated")


def open_shapes(arguments: argparse.Namespace, outputs: tuple[str, ...] = scenes.WRITABLE) -> list[Object]:
    """The objects that those arguments name."""
    scenes.check_writable(arguments.output, outputs)
    scenes.open_file(arguments.input)
    shapes = {obj.name: obj for obj in bpy.context.scene.objects if obj.type in SHAPE_TYPES}
    if missing := [name for name in arguments.object or () if name not in shapes]:
        raise SuppleError(
            f"{arguments.input.name!r} has no mesh {missing[0]!r}: choose from {', '.join(map(repr, shapes))}"
        )
    shown = [obj for obj in shapes.values() if not obj.hide_render and len(rest_points(obj))]
    if not (arguments.object or shown):
        raise SuppleError(f"{arguments.input.name!r} has no points: give a file with a mesh, a point cloud or splats")
    return [shapes[name] for name in dict.fromkeys(arguments.object)] if arguments.object else shown


def add_copy_meshes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--copy-meshes", action="store_true", help="Bake onto copies of mirrored, shared or linked meshes"
    )


def prefer_unit_keys(rig: Object, output: Path) -> None:
    """Most importers clamp the negative values of shape keys."""
    if output.suffix.lower() != ".blend" and rig.supple_jiggle.keys == "SHARED":
        rig.supple_jiggle.keys = "UNIT"


def _add_output(parser: argparse.ArgumentParser, kinds: str = _OUTPUTS, *, is_optional: bool = False) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", required=not is_optional, help=kinds)


def frame_range(text: str) -> tuple[int, int]:
    try:
        first, last = text.split(":")
        return int(first), int(last)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIRST:LAST") from None
