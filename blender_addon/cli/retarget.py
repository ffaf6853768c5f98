"""Put a clip onto a character, with planted feet."""

import argparse
from pathlib import Path

import bpy

from supple.errors import SuppleError
from supple.progress import Job

from ..properties import read_settings, write_settings
from ..retarget.bone_list import read_preset
from ..retarget.jobs import retarget_job
from ..retarget.settings import ClipSettings, store_links
from ..runner import Report
from ..scene import files
from ..scene.clips import clips_of, find_clip
from .flags import add_settings, override

_DEFAULT_FPS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clip", type=Path, metavar="CLIP", help="A file with an animated skeleton")
    parser.add_argument("character", type=Path, metavar="CHARACTER", help="A file with a rigged character")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", required=True, help="A .blend, .glb or .fbx file")
    parser.add_argument("--action", metavar="NAME", help="Which of CLIP's actions to take")
    parser.add_argument("--fps", type=float, metavar="N", help="Frame rate of the result; otherwise CHARACTER's, or 30")
    parser.add_argument("--bones", type=Path, metavar="FILE.json", help="A bone list that was saved from the panel")
    add_settings(parser, ClipSettings)


def run(arguments: argparse.Namespace) -> Job[Report]:
    if arguments.fps is not None and not 1 <= arguments.fps <= 1000:
        raise SuppleError(f"--fps cannot be {arguments.fps:g}: use a value from 1 to 1000")
    files.check_writable(arguments.output)
    files.open_file(arguments.character, round(arguments.fps or _DEFAULT_FPS))
    rig, render = files.main_rig(arguments.character), bpy.context.scene.render
    if arguments.fps:
        render.fps, render.fps_base = round(arguments.fps), round(arguments.fps) / arguments.fps
    settings = override(read_settings(ClipSettings, rig.supple_retarget), arguments)
    write_settings(settings, rig.supple_retarget)

    with files.borrowed_clip(arguments.clip) as (source, own_names):
        if arguments.bones:
            store_links(rig, read_preset(arguments.bones, source, rig))
        actions = [clip.name for clip in clips_of(source) if clip.name in own_names] if settings.all_actions else None
        if arguments.action:
            actions = [
                next((name for name, own in own_names.items() if own == arguments.action), None)
                or find_clip(source, arguments.action).name
            ]
        report = yield from retarget_job(source, rig, arguments.device, actions)
    bpy.context.view_layer.objects.active = rig
    files.save_result(arguments.output, rig, arguments.character, all_clips=settings.all_actions)
    return report
