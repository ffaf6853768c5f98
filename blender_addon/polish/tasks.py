"""The two tasks of a library's clip, whichever process runs them. Each leaves a JSON file that says how it went."""

import json
from pathlib import Path

import numpy as np
from bpy.types import Object

from supple.baking.sharing import SharedKeys
from supple.errors import SuppleError
from supple.progress import Job, Progress, finish, span
from supple.retarget.mapping import updated_links
from supple.workers import Task

from ..properties import read_settings
from ..retarget.jobs import source_fps
from ..retarget.settings import ClipSettings, stored_links
from ..scene import files
from ..scene.figures import clip_frames, read_clip, read_figure
from ..scene.objects import ObjectRef
from . import stages
from .drafts import Draft
from .stages import Subject, Take

FILE_ORIGIN = "file|"


def run_task(subject: Subject, task: Task) -> Job[None]:
    """A "draft" task retargets a file's clips and simulates their flesh; a "finish" task frees one clip's limbs."""
    result = Path(task["result"])
    try:
        outcome = {"parts": (yield from (_draft if task["kind"] == "draft" else _finish)(subject, task, result))}
    except SuppleError as error:
        outcome = {"error": [str(error)]}
    except Exception as error:  # one odd file must not cost a night's run
        outcome = {"error": [f"Supple failed on it ({type(error).__name__}: {error})"]}
    with files.whole_file(result) as partial:
        partial.write_text(json.dumps(outcome))


def _draft(subject: Subject, task: Task, result: Path) -> Job[list[str]]:
    yield Progress(0.0, "Reading a clip")
    takes, parts = _read_takes(subject, Path(task["clip"]), task["name"], task["action"]), []
    for index, take in enumerate(takes):
        start, copied, stop = (index + np.array([0.0, 0.3, 1.0])) / len(takes)
        draft = yield from span(stages.retarget(subject, take), start, copied)
        draft = yield from span(stages.jiggle(subject, draft, subject.trial(draft)), copied, stop)
        draft.save(path := result.with_suffix(f".{index}.npz"))
        parts.append(path.name)
    return parts


def _finish(subject: Subject, task: Task, result: Path) -> Job[list[str]]:
    draft, shared = Draft.load(Path(task["draft"])), SharedKeys(np.load(task["keys"])) if task["keys"] else None
    finished = yield from stages.untangle(subject, draft, subject.trial(draft), shared)
    finished.save(path := result.with_suffix(".npz"))
    return [path.name]


def _read_takes(subject: Subject, path: Path, name: str, action: str | None) -> list[Take]:
    """In one step, for the file's objects are in the scene meanwhile."""
    rig: Object = subject.rig.get()
    settings, takes = read_settings(ClipSettings, rig.supple_retarget), []
    with files.borrowed_clip(path) as borrowed:
        source = borrowed.rig
        actions = borrowed.choose(action, every=settings.all_actions)
        clips = [clip_frames(source, each) for each in actions] or [clip_frames(source)]
        performer = finish(read_figure(source, clips[0]))
        for clip in clips:
            motion = finish(read_clip(ObjectRef.to(source), performer, clip, source_fps(source, clip, settings)))
            links = updated_links(stored_links(rig), performer, subject.figure, motion)
            title = f"{name}.{borrowed.own_names.get(clip.name, clip.name)}" if len(clips) > 1 else name
            takes.append(Take(title, FILE_ORIGIN + title, performer, motion, links))
    return takes
