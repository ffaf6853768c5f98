"""Bake the motion of flesh onto a rigged character."""

import argparse

from supple.core.progress import Job

from ..blender.copies import make_bakeable
from ..blender.objects import character_meshes
from ..blender.properties import RANGE_SETTINGS
from ..blender.runner import Report
from ..tools.jiggle.jobs import bake_job
from ..tools.jiggle.settings import BakeSettings
from .flags import (
    add_clip_arguments,
    add_copy_meshes,
    add_settings,
    apply_flags,
    open_clip,
    prefer_unit_keys,
    save_clip,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_clip_arguments(parser, "bake")
    add_copy_meshes(parser)
    add_settings(parser, BakeSettings, skipped=RANGE_SETTINGS)


def run(arguments: argparse.Namespace) -> Job[Report]:
    rig = open_clip(arguments)
    prefer_unit_keys(rig, arguments.output)
    apply_flags(arguments, BakeSettings, rig.supple_jiggle)
    if arguments.copy_meshes:
        make_bakeable(character_meshes(rig))
    report = yield from bake_job(rig, arguments.device, give=arguments.give)
    return save_clip(arguments, rig, arguments.input, report)
