"""Bake the motion of flesh onto a rigged character."""

import argparse
from dataclasses import replace
from pathlib import Path

from supple.progress import Job

from ..jiggle.jobs import bake_job
from ..jiggle.settings import BakeSettings
from ..properties import read_settings, write_settings
from ..runner import Report
from ..scene import files
from ..scene.clips import find_clip, play_clip
from ..scene.copies import obstacle, replace_with_copies
from ..scene.objects import character_meshes, check_editable
from .flags import add_settings, frame_range, override


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="A file with an animated character")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", required=True, help="A .blend, .glb or .fbx file")
    parser.add_argument("--action", metavar="NAME", help="The clip to bake, instead of the one that is playing")
    parser.add_argument("--frames", type=frame_range, metavar="FIRST:LAST", help="Bake only these frames")
    parser.add_argument(
        "--copy-meshes", action="store_true", help="Bake onto copies of mirrored, shared or linked meshes"
    )
    add_settings(parser, BakeSettings, skipped={"use_range", "frame_start", "frame_end"})


def run(arguments: argparse.Namespace) -> Job[Report]:
    files.check_writable(arguments.output)
    files.open_file(arguments.input)
    rig = files.main_rig(arguments.input)
    check_editable(rig)
    settings = read_settings(BakeSettings, rig.supple_jiggle)
    if arguments.output.suffix.lower() != ".blend" and settings.keys == "SHARED":
        settings = replace(settings, keys="UNIT")  # most importers clamp negative values
    if arguments.frames:
        settings = replace(settings, use_range=True, frame_start=arguments.frames[0], frame_end=arguments.frames[1])
    if arguments.action:
        play_clip(rig, find_clip(rig, arguments.action))
    write_settings(override(settings, arguments), rig.supple_jiggle)
    if arguments.copy_meshes:
        replace_with_copies([obj for obj in character_meshes(rig) if obstacle(obj)])
    report = yield from bake_job(rig, arguments.device)
    files.save_result(arguments.output, rig, arguments.input)
    return report
