"""Take the limbs out of the body, in a character's clip or pose."""

import argparse

from supple.errors import SuppleError
from supple.progress import Job, span

from ..runner import Report
from ..scene import files
from ..scene.objects import character_meshes
from ..scene.own_clips import played_frames
from ..untangle.jobs import fix_clip_job, fix_pose_job, learn_job
from ..untangle.settings import FixSettings
from .flags import RANGE_SETTINGS, add_clip_arguments, add_settings, apply_flags, open_clip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_clip_arguments(parser, "fix")
    parser.add_argument("--lock", action="append", default=[], metavar="BONE", help="Never turn this bone; repeatable")
    parser.add_argument("--ignore", action="append", default=[], metavar="MESH", help="Leave this mesh out; repeatable")
    parser.add_argument("--learn", action="store_true", help="First learn the character's collision field")
    add_settings(parser, FixSettings, skipped=RANGE_SETTINGS)


def run(arguments: argparse.Namespace) -> Job[Report]:
    rig = open_clip(arguments)
    apply_flags(arguments, FixSettings, rig.supple_untangle)
    meshes = {obj.name: obj for obj in character_meshes(rig)}
    for names, known, kind, switch in (
        (arguments.lock, rig.pose.bones, "bone", "supple_locked"),
        (arguments.ignore, meshes, "mesh", "supple_no_collisions"),
    ):
        for name in names:
            if name not in known:
                raise SuppleError(f"{rig.name!r} has no {kind} {name!r}: check its name")
            setattr(known[name], switch, True)
    start, figures = 0.9 * arguments.learn, {}
    if arguments.learn:
        figures["field"] = (yield from span(learn_job(rig, arguments.device), 0.0, start)).figures
    report = yield from span(
        (fix_pose_job if played_frames(rig) is None else fix_clip_job)(rig, arguments.device), start, 1.0
    )
    files.save_result(arguments.output, rig, arguments.input)
    return Report(report.summary, report.notes, report.figures | figures)
