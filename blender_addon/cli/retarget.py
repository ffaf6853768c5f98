"""Put a clip onto a character, with planted feet."""

import argparse
from pathlib import Path

import bpy

from supple.core.progress import Job

from ..blender.properties import read_settings
from ..blender.runner import Report
from ..files import scenes
from ..tools.retarget.bone_list import read_preset
from ..tools.retarget.jobs import retarget_job
from ..tools.retarget.settings import ClipSettings, store_links
from .flags import add_character_arguments, add_set, add_settings, apply_flags, apply_set, open_character, save_clip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clip", type=Path, metavar="CLIP", help="A file with an animated skeleton, joint positions or SMPL parameters"
    )
    add_character_arguments(parser)
    add_set(parser)
    add_settings(parser, ClipSettings)


def run(arguments: argparse.Namespace) -> Job[Report]:
    rig = open_character(arguments)
    apply_flags(arguments, ClipSettings, rig.supple_retarget)
    apply_set(arguments, rig)
    every = rig.supple_retarget.all_actions
    settings, is_blend = read_settings(ClipSettings, rig.supple_retarget), arguments.output.suffix.lower() == ".blend"
    with scenes.borrowed_clip(arguments.clip, settings, keep=is_blend) as borrowed:
        if arguments.bones:
            store_links(rig, read_preset(arguments.bones, borrowed.rig, rig))
        actions = borrowed.choose(arguments.action, every=every)
        report = yield from retarget_job(borrowed.rig, rig, arguments.device, actions)
    bpy.context.view_layer.objects.active = rig
    return save_clip(arguments, rig, arguments.character, report, all_clips=every)
