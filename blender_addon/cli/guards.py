"""Refusing, before any work, to write over what a command reads."""

import argparse
import re
from pathlib import Path

from supple.core.errors import SuppleError

from ..files.scenes import check_writable


def check_paths(arguments: argparse.Namespace) -> None:
    output, report = getattr(arguments, "output", None), arguments.report
    for name, given in vars(arguments).items():
        for path in (each for each in (given if isinstance(given, list) else [given]) if isinstance(each, Path)):
            if report and name != "report" and (_are_same(report, path) or _is_clip_in(report, path)):
                raise SuppleError(f"--report would overwrite {report.name!r}: give it a file of its own")
            # A .blend is saved whole, so one may be brought up to date in place.
            is_update = name in {"input", "character"} and output and output.suffix.lower() == ".blend"
            if output and name not in {"output", "report"} and not is_update and _overwrites(output, path):
                raise SuppleError(
                    f"Writing to {output.name!r} could overwrite what it is made from: choose another OUT"
                )
    if report:
        check_writable(report, suffixes=())


def _are_same(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def _overwrites(output: Path, path: Path) -> bool:
    is_in_sequence = re.fullmatch(rf"{re.escape(output.stem)}(_.+)?_-?\d{{3,}}\.ply", path.name, re.IGNORECASE)
    if output.suffix.lower() == ".ply":
        return bool(is_in_sequence) and _are_same(output.parent, path.parent)
    is_earlier_output = output.with_name(f"{output.stem}.summary.json").exists()
    return _are_same(output, path) or (_lies_in(output, path) and not is_earlier_output)


def _is_clip_in(report: Path, folder: Path) -> bool:
    """A file in a folder of inputs, unless it is an earlier report."""
    return _lies_in(report, folder) and not re.search(rb'\n  "notes": \[', report.read_bytes())


def _lies_in(file: Path, folder: Path) -> bool:
    return file.is_file() and folder.is_dir() and file.resolve().is_relative_to(folder.resolve())
