"""Measure how much a character's feet slide, float and sink."""

import argparse
from pathlib import Path

from supple.progress import Job

from ..retarget.jobs import check_job
from ..runner import Report
from ..scene import files
from ..scene.clips import find_clip, play_clip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="A file with an animated character")
    parser.add_argument("--action", metavar="NAME", help="The clip to measure, instead of the one that is playing")


def run(arguments: argparse.Namespace) -> Job[Report]:
    files.open_file(arguments.input)
    rig = files.main_rig(arguments.input)
    if arguments.action:
        play_clip(rig, find_clip(rig, arguments.action))
    return check_job(rig)
