"""The command's entry point: arguments, the progress bar, the report and the exit status."""

import argparse
import os
import sys
from pathlib import Path

import bpy

import supple
from supple.core.errors import SuppleError
from supple.core.progress import Job

from .. import register
from ..blender.loading import computing
from ..blender.preferences import DEVICES
from ..blender.runner import Report
from . import catch, check, export, jiggle, polish, retarget, simulate, skin, sway, untangle, worker
from .flags import Parser
from .guards import check_paths
from .shipping import check_shipping

_COMMANDS = {
    "polish": polish,
    "retarget": retarget,
    "untangle": untangle,
    "sway": sway,
    "jiggle": jiggle,
    "export": export,
    "check": check,
    "skin": skin,
    "simulate": simulate,
    "catch": catch,
}
_BAD_INPUT, _INTERRUPTED = 2, 130


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="supple", description="Character animation tools that write plain keyframes and shape keys.")
    parser.add_argument("--version", action="version", version=supple.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument("--device", choices=DEVICES, default="auto", help="Where to compute")
        command.add_argument("--report", type=Path, metavar="FILE.json", help="Also write the figures to this file")
        command.set_defaults(run=module.run)
    return parser


def main(words: list[str]) -> int:
    """Run one command in this Blender, replacing its scene. Returns the exit status."""
    try:
        if words == ["worker"]:
            worker.serve()
            return 0
        arguments = make_parser().parse_args(words)
        check_paths(arguments)
        check_shipping(arguments)
        with computing():
            report = _with_progress_bar(arguments.run(arguments))
        if arguments.report:
            report.save(arguments.report)
    except SuppleError as error:
        print(f"supple: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except SystemExit as request:  # --help and --version
        return int(request.code or 0)
    print(report.summary)
    for note in report.notes:
        print(f"Note: {note}", file=sys.stderr)
    return 0


def run() -> None:
    """The console script."""
    sys.stdout.reconfigure(errors="backslashreplace")  # names may hold letters that the terminal lacks
    if not hasattr(bpy.types.Object, "supple_jiggle"):
        register()
    status = main(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # the bpy module can hang or print while it shuts down


def _with_progress_bar(job: Job[Report]) -> Report:
    is_terminal = sys.stderr.isatty()
    try:
        while True:
            step = next(job)
            if is_terminal:
                print(
                    f"\r[{'#' * round(30 * step.fraction):<30}] {step.stage:<32}", end="", file=sys.stderr, flush=True
                )
    except StopIteration as end:
        report: Report = end.value
        return report
    finally:
        job.close()  # after Ctrl+C, this stops the workers
        if is_terminal:
            print("\r" + " " * 66 + "\r", end="", file=sys.stderr)
