"""Polishing a library of clip files, through a folder of parts from which a killed run resumes.

First every file is drafted. The drafts then agree on their shape keys, and each is finished with those.
"""

import hashlib
import json
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy
from bpy.types import Object

from supple.core.errors import SuppleError
from supple.core.progress import Job, Progress, span
from supple.core.workers import Runner, Task
from supple.io.tracks.settings import SUFFIXES

from ...blender.objects import ObjectRef
from ...blender.runner import Report
from ...files.sources import file_origin
from ...read.surroundings import partners_of
from ...results.ownership import stacks_of
from .drafts import Draft
from .jobs import make_report
from .runs import Options, Run, check_polishable, start_run
from .sharing import Shared, share
from .tasks import run_task
from .writer import Writer

_CLIP_SUFFIXES = (".bvh", ".fbx", ".glb", ".gltf", ".vrm", ".blend", *SUFFIXES)


@dataclass(frozen=True)
class Library:
    shared: Shared
    parts: list[tuple[str, Path]]  # each finished clip's source file, and where its draft lies
    skipped: list[dict[str, Any]] = field(default_factory=list)  # rows of the summary

    def drafts(self) -> Iterator[tuple[str, Draft]]:
        return ((clip, Draft.load(part)) for clip, part in self.parts)


def find_clips(paths: Sequence[Path], but: Collection[Path] = ()) -> list[Path]:
    """The files that are named, and the clips in the folders that are named or below them."""
    clips, unwanted = [], {path.absolute() for path in but}
    for path in (path.absolute() for path in paths):
        if not path.is_dir():
            clips.append(path)
            continue
        inside = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in _CLIP_SUFFIXES and each.is_file())
        visible = (each for each in inside if not any(part.startswith(".") for part in each.relative_to(path).parts))
        visible = (each for each in visible if not each.stem.endswith(".summary"))  # Polish writes those
        clips += [each for each in visible if unwanted.isdisjoint([each, *each.parents])]
    if not clips:
        raise SuppleError(f"There is no clip in {str(paths[0])!r}: give a folder of {', '.join(_CLIP_SUFFIXES)} files")
    return list(dict.fromkeys(clips))


def digest(*things: object) -> str:
    """Of values, and of what files hold."""
    total = hashlib.sha256()
    for thing in things:
        total.update(ascii(thing).encode())
        if isinstance(thing, Path) and thing.is_file():
            try:
                with thing.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
            except OSError:  # whoever reads it will say why
                pass
    return total.hexdigest()[:20]


def in_this_process(run: Run) -> Runner:
    def runner(tasks: Sequence[Task], stage: str) -> Job[dict[str, str]]:
        for index, task in enumerate(tasks):
            yield Progress(index / len(tasks), stage)
            for step in run_task(run, task):
                yield Progress((index + step.fraction) / len(tasks), stage)
        return {}

    return runner


def polish_library(run: Run, clips: list[Path], folder: Path, runner: Runner, common: Task) -> Job[Library]:
    """`common` goes into every task. Parts in `folder` that are still up to date are not made again."""
    skipped, names = list[dict[str, Any]](), Counter(clip.name for clip in clips)

    def complete(tasks: list[tuple[Path, Task]], stage: str) -> Job[list[tuple[Path, Path]]]:
        results = [folder / f"{digest(clip, common, task)}.json" for clip, task in tasks]
        missing = [index for index, result in enumerate(results) if not _parts(result)]
        for index in missing:
            results[index].unlink(missing_ok=True)
        # The largest first, so that no worker is left alone with one at the end.
        missing.sort(key=lambda index: -_size(tasks[index]))
        lost = yield from runner(
            [common | tasks[index][1] | {"result": str(results[index])} for index in missing], stage
        )
        made = []
        for (clip, _), result in zip(tasks, results, strict=True):
            errors = [lost[str(result)]] if str(result) in lost else json.loads(result.read_text())["errors"]
            skipped.extend({"clip": label(clip), "status": "skipped", "notes": [error]} for error in errors)
            made += [(clip, part) for part in _parts(result)]
        return made

    def label(clip: Path) -> str:
        """Its name, or its whole path if another has that name."""
        return clip.name if names[clip.name] == 1 else str(clip)

    drafting = [(clip, {"kind": "draft", "clip": str(clip)}) for clip in clips]
    drafted, agreed = (0.6, 0.7) if run.options.stages.give else (0.3, 0.33)  # shares of the time
    drafts = yield from span(complete(drafting, "Retargeting and simulating"), 0.0, drafted)
    keys = folder / f"{digest([part.name for _, part in drafts])}.keys.npz"
    if drafts and not keys.exists():
        sharing = share(run, lambda index: Draft.load(drafts[index][1]), len(drafts))
        (yield from span(sharing, drafted, agreed)).save(keys)
    finishing = [(clip, {"kind": "finish", "draft": str(part), "keys": str(keys)}) for clip, part in drafts]
    if not (parts := (yield from span(complete(finishing, "Freeing the limbs"), agreed, 1.0))):
        more = f". The other {len(skipped) - 1} clips failed too" * (len(skipped) > 1)
        raise SuppleError(skipped[0]["notes"][0] + more)
    return Library(Shared.load(keys), [(label(clip), part) for clip, part in parts], skipped)


def _parts(result: Path) -> list[Path]:
    """What a task has made, if it is all there."""
    try:
        parts = [result.with_name(name) for name in json.loads(result.read_text())["parts"]]
    except (OSError, ValueError, KeyError):
        return []
    return parts if all(map(zipfile.is_zipfile, parts)) else []


def _size(entry: tuple[Path, Task]) -> int:
    return entry[0].stat().st_size if entry[0].is_file() else 0


def folder_job(rig: Object, path: Path, device: str) -> Job[Report]:
    """Every clip in a folder, into the scene."""
    check_polishable(rig)
    if not path.is_dir() or path == Path():
        raise SuppleError(f"There is no folder {str(path)!r}: check its path")
    return _polish_folder(ObjectRef.to(rig), find_clips([path], but=[Path(bpy.data.filepath or "-")]), device)


def _polish_folder(ref: ObjectRef, clips: list[Path], device: str) -> Job[Report]:
    started = time.perf_counter()
    run = yield from span(start_library_run(ref, clips, device), 0.0, 0.01)
    with tempfile.TemporaryDirectory() as folder:
        polishing = polish_library(run, clips, Path(folder), in_this_process(run), {"action": None})
        library = yield from span(polishing, 0.01, 1.0)
        writer = Writer(run, library.shared)
        rows = [writer.write(draft, clip) for clip, draft in library.drafts()]
    return make_report(rows + library.skipped, writer.key_count, started)


def start_library_run(ref: ObjectRef, clips: Sequence[Path], device: str) -> Job[Run]:
    if partners := partners_of(ref.get()):
        raise SuppleError(
            f"{ref.name!r} has the partner {partners[0].name!r}, which needs a clip of its own for each take: "
            "remove it from the list, or polish one take at a time"
        )
    origins, records = tuple(map(file_origin, clips)), [result.supple_stack for result in stacks_of(ref.get())]
    replaced = {record.identity for record in records if record.origin.startswith(origins)}
    return start_run(ref, Options.of(ref.get()), device, replaced)
