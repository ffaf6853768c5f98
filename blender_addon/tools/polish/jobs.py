"""Polish within the scene: a source's clips, or the character's own."""

import time
from typing import Any

import numpy as np
from bpy.types import Object

from supple.core.errors import SuppleError
from supple.core.progress import Job, span

from ...blender.objects import ObjectRef
from ...blender.runner import Report
from ...read.clips import ClipFrames
from ...results.reading import read_stack, result_from
from ...results.stack import Stack
from ..jiggle.jobs import reusable_keys
from ..retarget.settings import store_links
from ..retarget.takes import check_links, clip_action, origin_of, read_performer, read_take, source_clips
from . import stages
from .drafts import Draft
from .stages import Options, Run
from .summary import improvements
from .writer import Writer


def polish_job(source: Object | None, rig: Object, device: str, actions: list[str] | None = None) -> Job[Report]:
    """Without a source, or with Retarget off, of the clip that the rig plays. `actions` chooses the source's clips."""
    stages.check_polishable(rig)
    options, ref = Options.of(rig), ObjectRef.to(rig)
    if source and options.stages.retarget:
        return _polish_source(
            ObjectRef.to(source), ref, source_clips(source, options.retarget, actions), options, device
        )
    if not (options.stages.untangle or options.stages.jiggle):
        raise SuppleError(f"There is nothing to do for {rig.name!r}: choose a source, or tick Untangle or Jiggle")
    return _polish_own(read_stack(rig), options, device)


def make_report(rows: list[dict[str, Any]], key_count: int, started: float) -> Report:
    """From a row for each clip, of which at least one was done."""
    done = [row for row in rows if row["status"] == "done"]
    lines = improvements(done, key_count)
    what = repr(done[0]["action"]) if len(rows) == 1 else f"{len(done)} of {len(rows)} clips"
    notes = [note if len(rows) == 1 else f"{row['clip']}: {note}" for row in rows for note in row["notes"]]
    figures = {"clips": rows, "shape_keys": key_count, "improvements": lines, "seconds": time.perf_counter() - started}
    return Report(". ".join([f"Polished {what}", *lines]), notes, figures | (done[0] if len(rows) == 1 else {}))


def _polish_source(
    source: ObjectRef, ref: ObjectRef, clips: list[ClipFrames], options: Options, device: str
) -> Job[Report]:
    started, drafts = time.perf_counter(), []
    earlier = (
        result_from(ref.get(), origin_of(source.get(), clip), source.get(), clip_action(source.get(), clip))
        for clip in clips
    )
    replaced = {result.supple_stack.identity for result in earlier if result}
    run = yield from span(stages.start_run(ref, options, device, reusable_keys(ref.get(), replaced)), 0.0, 0.02)
    performer, body = (yield from span(read_performer(source, clips[0]), 0.02, 0.02)), run.binding.standing
    for index, clip in enumerate(clips):
        start, read, copied, stop = 0.02 + 0.33 * (index + np.array([0.0, 0.05, 0.2, 1.0])) / len(clips)
        take = yield from span(read_take(source, performer, clip, ref, body, options.retarget), start, read)
        check_links(take, source.get(), ref.get(), body)
        draft = yield from span(stages.retarget(run, take), read, copied)
        drafts.append((yield from span(stages.jiggle(run, draft), copied, stop)))
    drafts, writer = yield from span(_finish(run, drafts), 0.35, 1.0)
    store_links(ref.get(), take.links)
    ref.get().supple_retarget.source = source.get()
    return make_report([writer.write(draft, draft.name) for draft in drafts], writer.key_count, started)


def _polish_own(stack: Stack, options: Options, device: str) -> Job[Report]:
    started = time.perf_counter()
    run = yield from span(
        stages.start_run(stack.obj, options, device, reusable_keys(stack.obj.get(), {stack.identity})), 0.0, 0.02
    )
    draft = yield from span(stages.jiggle(run, Draft(stack.name)), 0.02, 0.35)
    (draft,), writer = yield from span(_finish(run, [draft]), 0.35, 1.0)
    return make_report([writer.write(draft, draft.name)], writer.key_count, started)


def _finish(run: Run, drafts: list[Draft]) -> Job[tuple[list[Draft], Writer]]:
    shared, finished = (yield from span(stages.share(run, drafts.__getitem__, len(drafts)), 0.0, 0.02)), []
    for index, draft in enumerate(drafts):
        start, stop = 0.02 + 0.98 * np.array([index, index + 1]) / len(drafts)
        finished.append((yield from span(stages.untangle(run, draft, shared), start, stop)))
    return finished, Writer(run, shared)
