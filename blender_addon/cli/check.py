"""Measure how much a character's feet slide, float and sink, and where it passes through itself."""

import argparse
from pathlib import Path

from supple.core.errors import SuppleError
from supple.core.progress import Job, span

from ..blender.runner import Report
from ..files import scenes
from ..results.clips import find_clip, play_clip
from ..tools.retarget.jobs import check_job
from ..tools.untangle.jobs import find_job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="A file with an animated character")
    parser.add_argument("--action", metavar="NAME", help="The clip to measure, instead of the one that is playing")


def run(arguments: argparse.Namespace) -> Job[Report]:
    """A bare skeleton has only its footing, and a snake or a single pose only its collisions."""
    scenes.open_file(arguments.input)
    rig = scenes.main_rig(arguments.input)
    if arguments.action:
        play_clip(rig, find_clip(rig, arguments.action))
    reports, refusals = [], []
    for start, begin in ((0.0, lambda: check_job(rig)), (0.5, lambda: find_job(rig, arguments.device, mark=False))):
        try:
            reports.append((yield from span(begin(), start, start + 0.5)))
        except SuppleError as error:
            refusals.append(str(error))
    if not reports:
        raise SuppleError(refusals[0])
    figures = {name: value for report in reports[::-1] for name, value in report.figures.items()}
    return Report(". ".join(report.summary for report in reports), refusals, figures)
