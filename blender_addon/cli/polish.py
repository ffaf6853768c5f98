"""Retarget, untangle, sway and jiggle one clip or a library of them."""

import argparse
import shutil
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import bpy
from bpy.types import Object

import supple
from supple.core.errors import SuppleError
from supple.core.progress import Job, span
from supple.core.workers import PYTHON_WORKER, Runner, cluster_workers, local_workers
from supple.tools.sway.settings import SwaySettings

from ..blender.copies import make_bakeable
from ..blender.objects import ObjectRef, character_meshes
from ..blender.preferences import check_online_access
from ..blender.properties import RANGE_SETTINGS
from ..blender.runner import Report
from ..files import scenes
from ..files.sources import file_origin
from ..results.clips import find_clip, play_clip
from ..results.naming import check_name
from ..results.ownership import stacks_of
from ..results.playing import stack_of
from ..results.staleness import stale_reasons
from ..tools.jiggle.settings import BakeSettings
from ..tools.polish import outputs
from ..tools.polish.jobs import make_report, polish_job
from ..tools.polish.library import digest, find_clips, polish_library, start_library_run
from ..tools.polish.runs import check_polishable
from ..tools.polish.settings import PolishSettings
from ..tools.polish.summary import write_csv
from ..tools.retarget.bone_list import read_preset
from ..tools.retarget.settings import store_links
from ..tools.retarget.takes import RETARGET
from ..tools.sway.choosing import take_over
from ..tools.untangle.jobs import learn_job
from ..tools.untangle.settings import FixSettings
from .casting import add_clip_settings, apply_clip_settings, borrowed_cast, start_take
from .flags import (
    ONE_NAME,
    add_character_arguments,
    add_copy_meshes,
    add_frames,
    add_settings,
    add_untangle_choices,
    apply_flags,
    apply_set,
    apply_untangle_choices,
    open_character,
    prefer_unit_keys,
    save_clip,
)
from .shipping import shipping_of, with_export
from .sway import add_chain_choices, apply_chain_choices

_SWAY = "sway_"  # before the flags of its settings, for Jiggle has the same
_NOT_OF_THE_RESULT = {"clips", "output", "report", "jobs", "scheduler", "per_clip", "name", "run"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clips", type=Path, nargs="*", metavar="CLIP", help="Files or folders. With none, CHARACTER's own clip is used"
    )
    add_character_arguments(parser)
    parser.add_argument("--per-clip", action="store_true", help="Write a file for each clip, in a folder named as OUT")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="Work in this many local processes")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address")
    add_copy_meshes(parser)
    add_settings(parser, PolishSettings)
    add_clip_settings(parser, *PolishSettings.declared())
    add_frames(parser, "untangle and jiggle")
    add_untangle_choices(parser)
    add_settings(parser, FixSettings, skipped={"result", "give", *RANGE_SETTINGS})
    add_chain_choices(parser)
    add_settings(parser, SwaySettings, skipped={"loop"}, prefix=_SWAY)
    add_settings(parser, BakeSettings, skipped={"give", *RANGE_SETTINGS})


def run(arguments: argparse.Namespace) -> Job[Report]:
    _check(arguments)
    output = arguments.output.absolute()
    rig = _open(arguments)
    yield from span(apply_chain_choices(arguments, rig), 0.0, 0.0)
    if arguments.learn:
        yield from span(learn_job(rig, arguments.device, is_swayed=rig.supple_polish.sway), 0.0, 0.0)
    if arguments.partner:
        report = yield from _polish_take(arguments, rig)
    elif arguments.clips:
        start_take(rig)
        outputs.check_outputs(output, arguments.clips, per_clip=arguments.per_clip)
        outputs.check_outputs(output, [arguments.character] * arguments.per_clip, per_clip=True)
        ours = [arguments.character, *(output.with_suffix(suffix) for suffix in scenes.WRITABLE)]
        ours += filter(None, (arguments.bones, arguments.report))
        clips = find_clips(arguments.clips, but=ours + [outputs.clip_folder(output)] * arguments.per_clip)
        with _workers(arguments, len(clips)) as runner:
            report = yield from _polish_clips(arguments, rig, clips, output, runner)
    else:
        if arguments.action:
            play_clip(rig, find_clip(rig, arguments.action))
        source, actions = _stale_source(rig)
        report = yield from polish_job(source, rig, arguments.device, actions)
        report = save_clip(arguments, rig, arguments.character, report)
    rows = report.figures["clips"]
    if len(rows) > 1 or arguments.report or any(path.is_dir() for path in arguments.clips):
        write_csv(output.with_name(f"{output.stem}.summary.csv"), rows)
        report.save(output.with_name(f"{output.stem}.summary.json"))
    return report


def _stale_source(rig: Object) -> tuple[Object | None, list[str]]:
    """Of the clip that plays, if Retarget is due again: the source that the file has kept, and its action."""
    result = stack_of(rig)
    rows = zip(result.supple_stack.stages, stale_reasons(rig, result), strict=True) if result else ()
    row = next((row for row, reason in rows if row.tool == RETARGET and reason), None)
    if row and not row.target and rig.supple_polish.retarget:
        raise SuppleError(
            f"{result.name!r} must be retargeted again, but its source is gone: give CLIP, or --no-retarget"
        )
    return (row.target, [row.action.name] if row.action else []) if row else (None, [])


def _check(arguments: argparse.Namespace) -> None:
    if arguments.scheduler:
        check_online_access("--scheduler")
    if not 1 <= arguments.jobs <= 256:
        raise SuppleError(f"--jobs cannot be {arguments.jobs}: use a value from 1 to 256")
    if arguments.clips and arguments.retarget is False:
        raise SuppleError("A CLIP can only be retargeted: leave out --no-retarget, or give only CHARACTER")
    is_library = len(arguments.clips) != 1 or arguments.clips[0].is_dir() or arguments.per_clip or arguments.all_actions
    if arguments.partner and is_library:
        raise SuppleError("--partner goes with one take: give one CLIP, without --per-clip or --all-actions")
    if not arguments.clips and (arguments.per_clip or arguments.all_actions):
        raise SuppleError("--per-clip and --all-actions need a CLIP: give the character's file as that too")


def _open(arguments: argparse.Namespace) -> Object:
    rig = open_character(arguments)
    _prepare(arguments, rig)
    if arguments.clips and (rig.supple_polish.untangle or rig.supple_polish.jiggle) and not character_meshes(rig):
        raise SuppleError(f"{arguments.character.name!r} has no skinned mesh: name the clips first, and CHARACTER last")
    apply_untangle_choices(arguments, rig)
    apply_set(arguments, rig)
    if arguments.bones:
        store_links(rig, read_preset(arguments.bones, None, rig))
    return rig


def _prepare(arguments: argparse.Namespace, rig: Object) -> None:
    """With the flags that go for a partner too."""
    prefer_unit_keys(rig, arguments.output)
    chosen = rig.supple_polish
    chosen.retarget = chosen.untangle = chosen.sway = chosen.jiggle = True  # whatever made this file
    # A script that does not ask for them gets the hands that it always got.
    chosen.relax_hands &= chosen.is_property_set("relax_hands") or _has_polished_hands(rig)
    apply_flags(arguments, PolishSettings, chosen)
    if arguments.give is not None:
        chosen.give = arguments.give  # which marks it as set, even at its default
    apply_clip_settings(arguments, rig, "untangle")
    apply_flags(arguments, FixSettings, rig.supple_untangle, "give")
    apply_flags(arguments, SwaySettings, rig.supple_sway, prefix=_SWAY)
    rig.supple_sway.loop = rig.supple_sway.loop if arguments.loop is None else arguments.loop
    apply_flags(arguments, BakeSettings, rig.supple_jiggle, "give")
    if arguments.copy_meshes:
        make_bakeable(character_meshes(rig))
    check_polishable(rig)


def _has_polished_hands(rig: Object) -> bool:
    return any(result.supple_retargeted.has_polished_hands for result in stacks_of(rig))


def _polish_take(arguments: argparse.Namespace, rig: Object) -> Job[Report]:
    """One clip, and those of its partners."""
    outputs.check_outputs(arguments.output, [*arguments.clips, *chain(*arguments.partner)], per_clip=False)
    with borrowed_cast(arguments, arguments.clips[0], rig, partial(_prepare, arguments)) as borrowed:
        actions = borrowed.choose(arguments.action, every=False)
        report = yield from polish_job(borrowed.rig, rig, arguments.device, actions)
    return save_clip(arguments, rig, arguments.character, report)


def _polish_clips(
    arguments: argparse.Namespace, rig: Object, clips: list[Path], output: Path, runner: Runner | None
) -> Job[Report]:
    started, choices = time.perf_counter(), {k: v for k, v in vars(arguments).items() if k not in _NOT_OF_THE_RESULT}
    if rig.supple_polish.sway and output.suffix.lower() != ".blend":  # its own clips help to find the chains
        yield from span(take_over(ObjectRef.to(rig)), 0.0, 0.0)
    shipping = shipping_of(arguments)
    notes = [] if output.suffix.lower() == ".blend" or shipping.all_clips else outputs.drop_other_animation(rig)
    if arguments.name is not None:
        if len(clips) > 1:
            raise SuppleError(ONE_NAME)
        earlier = (result for result in stacks_of(rig) if result.supple_stack.origin.startswith(file_origin(clips[0])))
        check_name(arguments.name, next(earlier, None))
    run = yield from span(start_library_run(ObjectRef.to(rig), clips, arguments.device), 0.0, 0.01)
    folder = output.with_name(f".{output.name[:60]}.parts")
    prepared = folder / f"{digest(supple.__version__, output.suffix, *choices, *choices.values())}.blend"
    scenes.save_file(prepared, rig)
    common = {"character": str(prepared), "device": arguments.device, "action": arguments.action}
    common["replaced"] = sorted(run.replaced)
    try:
        library = yield from span(polish_library(run, clips, folder, common, runner), 0.01, 1.0 if runner else 0.95)
    except SuppleError:
        if not any(folder.glob("*.npz")):  # nothing to resume from
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if arguments.name is not None and len(library.orders) > 1:
        raise SuppleError(ONE_NAME)
    if arguments.per_clip:
        writing = outputs.write_apart(prepared, run, library, output, shipping, arguments.name)
    else:
        writing = outputs.write_together(run, library, output, shipping, arguments.name)
    rows, key_count, export = yield from span(writing, 0.7 if runner else 0.95, 1.0)
    shutil.rmtree(folder, ignore_errors=True)
    report = make_report(rows + library.skipped, key_count, started)
    return with_export(replace(report, notes=notes + report.notes), export, arguments, scenes.main_rig(output))


def _workers(arguments: argparse.Namespace, count: int) -> AbstractContextManager[Runner | None]:
    if arguments.scheduler:
        return cluster_workers(arguments.scheduler)
    if min(arguments.jobs, count) == 1:
        return nullcontext()
    command = (bpy.app.binary_path, "-c", "supple", "worker") if bpy.app.binary_path else PYTHON_WORKER
    return local_workers(command, min(arguments.jobs, count))
