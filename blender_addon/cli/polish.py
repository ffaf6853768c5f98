"""Retarget, untangle and jiggle one clip or a library of them."""

import argparse
import shutil
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import bpy
from bpy.types import Object

import supple
from supple.errors import SuppleError
from supple.progress import Job, Progress, finish, span
from supple.workers import PYTHON_WORKER, Runner, cluster_workers, local_workers

from ..jiggle.settings import BakeSettings
from ..polish import stages
from ..polish.drafts import Draft
from ..polish.jobs import done_row, make_report, polish_job
from ..polish.library import Library, digest, find_clips, in_this_process, polish_library
from ..polish.settings import PolishSettings
from ..polish.summary import write_csv
from ..polish.writing import Writer
from ..retarget.bone_list import read_preset
from ..retarget.settings import ClipSettings, store_links
from ..runner import Report
from ..scene import files
from ..scene.bakes import stand_alone
from ..scene.clips import clips_of, find_clip, play_clip
from ..untangle.settings import FixSettings
from .flags import RANGE_SETTINGS, add_character_arguments, add_settings, apply_flags, open_character, prefer_unit_keys

_NOT_OF_THE_RESULT = {"clips", "output", "report", "jobs", "scheduler", "per_clip", "run"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clips", type=Path, nargs="*", metavar="CLIP", help="Files or folders. With none, CHARACTER's own clip is used"
    )
    add_character_arguments(parser)
    parser.add_argument("--per-clip", action="store_true", help="Write a file for each clip, in a folder named as OUT")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="Work in this many local processes")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address")
    add_settings(parser, PolishSettings)
    add_settings(parser, ClipSettings, skipped={"untangle", "keyframes", "tolerance"})
    add_settings(parser, FixSettings, skipped={"result", *RANGE_SETTINGS})
    add_settings(parser, BakeSettings, skipped={"pre_roll", "most_keys", *RANGE_SETTINGS})


def run(arguments: argparse.Namespace) -> Job[Report]:
    if not 1 <= arguments.jobs <= 256:
        raise SuppleError(f"--jobs cannot be {arguments.jobs}: use a value from 1 to 256")
    if arguments.clips and arguments.retarget is False:
        raise SuppleError("A CLIP can only be retargeted: leave out --no-retarget, or give only CHARACTER")
    output = arguments.output.absolute()
    own_files = [arguments.character, output, *[output.with_suffix("")] * arguments.per_clip]
    clips = find_clips(arguments.clips, but=own_files) if arguments.clips else []
    rig = _open(arguments, clips)
    if not clips:
        if arguments.action:
            play_clip(rig, find_clip(rig, arguments.action))
        report = yield from polish_job(None, rig, arguments.device)
        files.save_result(output, rig, arguments.character)
    else:
        report = yield from _polish_clips(arguments, rig, clips, output)
    is_library = len(clips) > 1 or any(path.is_dir() for path in arguments.clips)
    if summary := arguments.report or (is_library and output.with_name(f"{output.stem}.summary.json")):
        write_csv(summary.with_suffix(".csv"), report.figures["clips"])
        arguments.report = summary  # which every command writes in the same way
    return report


def _open(arguments: argparse.Namespace, clips: list[Path]) -> Object:
    rig = open_character(arguments)
    prefer_unit_keys(rig, arguments.output)
    apply_flags(arguments, PolishSettings, rig.supple_polish)
    apply_flags(argparse.Namespace(**vars(arguments) | {"untangle": None}), ClipSettings, rig.supple_retarget)
    apply_flags(arguments, FixSettings, rig.supple_untangle)
    apply_flags(arguments, BakeSettings, rig.supple_jiggle)
    stages.check_polishable(rig)
    if arguments.bones and clips:
        with files.borrowed_clip(clips[0]) as borrowed:
            store_links(rig, read_preset(arguments.bones, borrowed.rig, rig))
    return rig


def _polish_clips(arguments: argparse.Namespace, rig: Object, clips: list[Path], output: Path) -> Job[Report]:
    started, choices = time.perf_counter(), {k: v for k, v in vars(arguments).items() if k not in _NOT_OF_THE_RESULT}
    folder = output.with_name(f".{output.name[:60]}.parts")
    prepared = folder / f"{digest(supple.__version__, *choices, *choices.values())}.blend"
    files.save_file(prepared, rig)
    subject = yield from span(stages.read_subject(rig, arguments.device, lambda _: False), 0.0, 0.01)
    common = {"character": str(prepared), "device": arguments.device, "action": arguments.action}
    try:
        with _workers(arguments, subject, len(clips)) as runner:
            library = yield from span(polish_library(subject, clips, folder, runner, common), 0.01, 0.95)
    except SuppleError:
        if not any(folder.glob("*.npz")):  # nothing to resume from
            shutil.rmtree(folder, ignore_errors=True)
        raise
    writing = (
        _write_each(arguments, prepared, library, output)
        if arguments.per_clip
        else _write_all(arguments, subject, library, output)
    )
    rows, key_count = yield from span(writing, 0.95, 1.0)
    shutil.rmtree(folder, ignore_errors=True)
    return make_report(rows + library.skipped, key_count, started)


def _workers(arguments: argparse.Namespace, subject: stages.Subject, count: int) -> AbstractContextManager[Runner]:
    if arguments.scheduler:
        return cluster_workers(arguments.scheduler)
    if min(arguments.jobs, count) == 1:
        return nullcontext(in_this_process(subject))
    command = (bpy.app.binary_path, "-c", "supple", "worker") if bpy.app.binary_path else PYTHON_WORKER
    return local_workers(command, min(arguments.jobs, count))


def _write_all(
    arguments: argparse.Namespace, subject: stages.Subject, library: Library, output: Path
) -> Job[tuple[list[dict[str, Any]], int]]:
    """One action for each clip, under its name. An export holds no other."""
    rig, writer, rows = subject.rig.get(), Writer(subject, library.shared), list[dict[str, Any]]()
    if output.suffix.lower() != ".blend":
        bpy.data.batch_remove(clips_of(rig))
    for clip, draft in library.drafts():
        yield Progress(len(rows) / len(library.parts), "Writing the clips")
        action = stand_alone(rig, writer.write_retargeted(draft, draft.name), draft.name)
        rows.append(done_row(clip.name, action.name, draft))
    play_clip(rig, bpy.data.actions[rows[0]["action"]])
    bpy.context.view_layer.objects.active = rig
    files.save_result(output, rig, arguments.clips[0].with_suffix(".bvh"), all_clips=len(rows) > 1)
    return rows, writer.key_count


def _write_each(
    arguments: argparse.Namespace, prepared: Path, library: Library, output: Path
) -> Job[tuple[list[dict[str, Any]], int]]:
    rows, key_count = list[dict[str, Any]](), 0
    for clip, part in library.parts:
        yield Progress(len(rows) / len(library.parts), "Writing the clips")
        files.open_file(prepared)
        subject = finish(stages.read_subject(files.main_rig(prepared), arguments.device, lambda _: False))
        path = output.with_suffix("") / (files.safe_name(Draft.load(part).name) + output.suffix)
        (row,), count = finish(_write_all(arguments, subject, Library(library.shared, [(clip, part)]), path))
        rows, key_count = [*rows, row | {"file": str(path)}], max(key_count, count)
    return rows, key_count
