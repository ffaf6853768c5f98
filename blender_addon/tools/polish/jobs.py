"""Polish within the scene: a source's clips, or the character's own."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from bpy.types import Action, Object

from supple.baking.sharing import SharedKeys
from supple.core.errors import SuppleError
from supple.core.progress import Job, span

from ...blender.objects import ObjectRef, check_editable
from ...blender.properties import read_settings
from ...blender.runner import Report
from ...blender.sampling import scene_fps
from ...read.figures import ClipFrames
from ...results import bake_source
from ...results.bake_records import are_copies, earlier_assignment
from ...results.own_clips import OwnClip
from ...results.versions import unfixed
from ...write.posing import BoneKeys, Trial
from ..jiggle.jobs import bake_warnings
from ..retarget.settings import ClipSettings, store_links
from ..retarget.takes import check_links, origin_of, read_performer, read_take, source_clips
from . import stages
from .drafts import Draft
from .settings import PolishSettings
from .stages import Subject
from .summary import improvements, table_row
from .writing import Writer


def polish_job(source: Object | None, rig: Object, device: str) -> Job[Report]:
    """Without a source, or with Retarget off, of the clip that the rig plays."""
    stages.check_polishable(rig)
    settings = read_settings(PolishSettings, rig.supple_polish)
    if source and settings.retarget:
        clips = source_clips(source, read_settings(ClipSettings, rig.supple_retarget))
        return _polish_source(ObjectRef.to(source), ObjectRef.to(rig), clips, device)
    if not (settings.untangle or settings.jiggle):
        raise SuppleError(f"There is nothing to do for {rig.name!r}: choose a source, or tick Untangle or Jiggle")
    return _polish_own(OwnClip.of(rig, "choose a source"), device)


def bakes_from(rig: ObjectRef, origins: Callable[[str], bool]) -> Callable[[Action], bool]:
    """Picks out the bakes of earlier results that came from some sources."""

    def is_replaced(bake: Action) -> bool:
        clip = unfixed(earlier_assignment(bake, rig.get()).action)
        return bool(clip and clip.supple_retargeted.version and origins(clip.supple_retargeted.clip))

    return is_replaced


def make_report(rows: list[dict[str, Any]], key_count: int, started: float) -> Report:
    """From a row for each clip, of which at least one was done."""
    done = [row for row in rows if row["status"] == "done"]
    lines = improvements(done, key_count)
    what = repr(done[0]["action"]) if len(rows) == 1 else f"{len(done)} of {len(rows)} clips"
    notes = [note if len(rows) == 1 else f"{row['clip']}: {note}" for row in rows for note in row["notes"]]
    figures = {"clips": rows, "shape_keys": key_count, "improvements": lines, "seconds": time.perf_counter() - started}
    return Report(". ".join([f"Polished {what}", *lines]), notes, figures | (done[0] if len(rows) == 1 else {}))


def done_row(clip: str, action: str, draft: Draft) -> dict[str, Any]:
    notes = list(dict.fromkeys(draft.notes))
    return {"clip": clip, "action": action, "status": "done", "notes": notes} | table_row(draft.figures)


def _polish_source(source: ObjectRef, ref: ObjectRef, clips: list[ClipFrames], device: str) -> Job[Report]:
    started, origins = time.perf_counter(), [origin_of(source.name, clip) for clip in clips]
    subject = yield from span(stages.read_subject(ref.get(), device, bakes_from(ref, origins.__contains__)), 0.0, 0.02)
    performer, drafts = (yield from span(read_performer(source, clips[0]), 0.02, 0.02)), []
    for index, clip in enumerate(clips):
        start, read, copied, stop = 0.02 + 0.33 * (index + np.array([0.0, 0.05, 0.2, 1.0])) / len(clips)
        settings = read_settings(ClipSettings, ref.get().supple_retarget)
        take = yield from span(read_take(source, performer, clip, ref, subject.figure, settings), start, read)
        check_links(take, source.get(), ref.get(), subject.figure)
        draft = yield from span(stages.retarget(subject, take, keep_raw=True), read, copied)
        drafts.append((yield from span(stages.jiggle(subject, draft, subject.trial(draft)), copied, stop)))
    drafts, shared = yield from span(_finish(subject, drafts, subject.trial), 0.35, 1.0)

    rig, writer = ref.get(), Writer(subject, shared)
    check_editable(rig)
    rows = [done_row(each.name, writer.write_retargeted(each, f"{each.name}.{rig.name}").name, each) for each in drafts]
    store_links(rig, take.links)
    rig.supple_retarget.source = source.get()
    return make_report(rows, writer.key_count, started)


def _polish_own(clip: OwnClip, device: str) -> Job[Report]:
    started, ref = time.perf_counter(), clip.rig

    def is_replaced(bake: Action) -> bool:
        return are_copies(bake, bake_source.replaced_bake(ref.get()))

    subject = yield from span(stages.read_subject(ref.get(), device, is_replaced), 0.0, 0.02)
    clip = yield from span(clip.flatten(), 0.02, 0.04)
    draft, flattened = Draft(bake_source.clip_name(ref.get()), "", BoneKeys.none(clip.frames)), {}
    if subject.character:
        timing = bake_source.Timing(clip.frames, (clip.frames[0], clip.frames[-1]), scene_fps(), False)
        flattened = yield from span(bake_source.flatten_nla(subject.character, timing), 0.04, 0.05)
    draft = yield from span(stages.jiggle(subject, draft, clip.trial), 0.05, 0.35)
    (draft,), shared = yield from span(_finish(subject, [draft], lambda _: clip.trial), 0.35, 1.0)

    check_editable(ref.get())
    if clip.write(draft.keys, draft.notes, as_layer=False) or clip.replaced:
        flattened.pop(ref, None)  # the rig plays something else now
    writer = Writer(subject, shared)
    action = writer.write_jiggle(draft, clip.frames, flattened)
    draft = replace(draft, notes=draft.notes + (bake_warnings(ref.get()) if action else []))
    return make_report([done_row(draft.name, action.name if action else draft.name, draft)], writer.key_count, started)


def _finish(
    subject: Subject, drafts: list[Draft], trial: Callable[[Draft], Trial]
) -> Job[tuple[list[Draft], SharedKeys | None]]:
    shared, finished = (yield from span(stages.share(subject, drafts.__getitem__, len(drafts)), 0.0, 0.02)), []
    for index, draft in enumerate(drafts):
        start, stop = 0.02 + 0.98 * np.array([index, index + 1]) / len(drafts)
        finished.append((yield from span(stages.untangle(subject, draft, trial(draft), shared), start, stop)))
    return finished, shared
