"""Writing a polished library to files, with one action for each clip."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import bpy
from bpy.types import Object

from supple.core.errors import SuppleError
from supple.core.progress import Job, Progress, span
from supple.io.games.engines import unused_name

from ...blender import disk
from ...blender.objects import ObjectRef
from ...blender.runner import Report
from ...files import scenes
from ...files.contents import Shipping, exported_clips
from ...results.clips import play_clip, row_name
from ...results.playing import leave
from ...results.writing import tidy
from ..retarget.takes import clip_action, source_clips
from .drafts import Draft
from .library import Library
from .runs import Run
from .summary import KeyCount
from .writer import Writer

Written: TypeAlias = tuple[list[dict[str, Any]], KeyCount, Report]  # the summary's rows, shape keys and export


def clip_folder(output: Path) -> Path:
    """Where a file for each clip goes."""
    return output.with_suffix("")


def check_outputs(output: Path, inputs: list[Path], *, per_clip: bool) -> None:
    target = (clip_folder(output) if per_clip else output).resolve()
    for path in inputs:
        if target in (path.resolve(), path.resolve().parent):
            raise SuppleError(f"Writing to {str(target)!r} could overwrite {path.name!r}: choose another OUT")


def drop_other_animation(rig: Object) -> list[str]:
    """Before an export of only the new clips, which may then take any name. Returns a note."""
    count = len(bpy.data.actions)
    leave(rig)
    bpy.data.batch_remove(list(bpy.data.actions))
    tidy(rig)
    return [f"The export leaves out the character's own {count} actions (--keep-clips keeps them)"] * bool(count)


def write_together(
    run: Run, library: Library, output: Path, shipping: Shipping, name: str | None = None
) -> Job[Written]:
    writer, rows, names = Writer(run, library.shared), list[dict[str, Any]](), set[str]()
    sources: dict[str, scenes.BorrowedClip] = {}
    while taken := (yield from _next(library, len(rows))):
        clip, draft = taken
        rows.append(_add(writer, clip, draft, name or unused_name(draft.name, names), output, sources))
    play_clip(run.rig, bpy.data.actions[rows[0]["action"]])
    shipping = replace(shipping, all_clips=shipping.all_clips or len(rows) > 1)
    return rows, writer.key_count, scenes.save_result(output, run.rig, shipping=shipping)


def write_apart(
    character: Path, run: Run, library: Library, output: Path, shipping: Shipping, name: str | None = None
) -> Job[Written]:
    """Each file starts from the character's, so nothing of one clip is left for the next."""
    rows, exports, names = list[dict[str, Any]](), list[Report](), set[str]()
    alone, folder = replace(shipping, all_clips=False, is_one_of_many=True), clip_folder(output)
    # The character's own clips get a file each too, and keep their names.
    kept = exported_clips(run.rig, shipping) if shipping.all_clips and output.suffix.lower() != ".blend" else []
    files = {clip.name: unused_name(disk.safe_name(row_name(clip)), names) + output.suffix for clip in kept}
    while taken := (yield from _next(library, len(rows))):
        clip, draft = taken
        scenes.open_file(character)
        own = unused_name(disk.safe_name(name or draft.name), names)
        writer = Writer(replace(run, binding=run.binding.found_again()), library.shared)
        rows.append(_add(writer, clip, draft, own, path := folder / (own + output.suffix), {}))
        exports.append(scenes.save_result(path, writer.run.rig, shipping=alone))
    for action, file in files.items():
        yield Progress(1.0, "Writing the character's own clips")
        exports.append(scenes.save_file(folder / file, writer.run.rig, shipping=replace(alone, clips=(action,))))
    figures = [export.figures for export in exports if export.figures]
    notes = [note for export in exports for note in export.notes]
    return rows, writer.key_count, Report("", notes, {"files": figures} if figures else {})


def _next(library: Library, written: int) -> Job[tuple[str, Draft] | None]:
    taken = yield from span(library.take(), share := written / len(library.orders), share)
    yield Progress(share, "Writing the clips")
    return taken


def _add(
    writer: Writer, clip: str, draft: Draft, name: str, path: Path, sources: dict[str, scenes.BorrowedClip]
) -> dict[str, Any]:
    """A .blend keeps the clip's source. `sources` has those that it holds already."""
    rig, (file, action) = writer.run.rig, draft.file
    if path.suffix.lower() == ".blend":
        if file not in sources:
            with scenes.borrowed_clip(Path(file), writer.run.options.retarget, keep=True) as sources[file]:
                rig.supple_retarget.source = rig.supple_retarget.source or sources[file].rig
        source, chosen = sources[file].rig, sources[file].choose(action, every=False)
        action = clip_action(source, source_clips(source, writer.run.options.retarget, chosen)[0])
        retargeted = replace(draft.stages[0], target=ObjectRef.to(source), action=action)
        draft = replace(draft, stages=(retargeted, *draft.stages[1:]))
    bpy.context.view_layer.objects.active = rig
    return writer.write(draft, clip, name) | {"file": str(path)}
