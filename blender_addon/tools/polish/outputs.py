"""Writing a polished library to files, with one action for each clip."""

from pathlib import Path
from typing import Any, TypeAlias

import bpy
from bpy.types import Object

from supple.core.errors import SuppleError
from supple.core.progress import Job, Progress, finish

from ...blender import disk
from ...blender.actions import Assignment, stash
from ...files import scenes
from ...results.bake_records import bakes_of, is_bake
from ...results.bakes import remove_bakes, stand_alone
from ...results.clips import play_clip
from .drafts import Draft
from .jobs import done_row
from .library import Library
from .stages import Subject, read_subject
from .writing import Writer

Written: TypeAlias = tuple[list[dict[str, Any]], int]  # the summary's rows, and the number of shape keys


def clip_folder(output: Path) -> Path:
    """Where a file for each clip goes."""
    return output.with_suffix("")


def check_outputs(output: Path, inputs: list[Path], *, per_clip: bool) -> None:
    target = (clip_folder(output) if per_clip else output).resolve()
    for path in inputs:
        if target in (path.resolve(), path.resolve().parent):
            raise SuppleError(f"Writing to {str(target)!r} could overwrite {path.name!r}: choose another OUT")


def drop_other_animation(rig: Object) -> list[str]:
    """Before an export, which would take any other action for a clip, or mix it into ours. Returns a note."""
    if bakes_of(rig):
        remove_bakes(rig, all_clips=True)
    count = len(bpy.data.actions)
    bpy.data.batch_remove(list(bpy.data.actions))
    return [f"The export leaves out the character's own {count} actions: write a .blend to keep them"] * bool(count)


def write_together(subject: Subject, library: Library, output: Path) -> Job[Written]:
    writer, rows, names = Writer(subject, library.shared), list[dict[str, Any]](), set[str]()
    for clip, draft in library.drafts():
        yield Progress(len(rows) / len(library.parts), "Writing the clips")
        rows.append(_add(subject.rig.get(), writer, clip, draft, _new_name(draft.name, names), output))
    play_clip(subject.rig.get(), bpy.data.actions[rows[0]["action"]])
    scenes.save_result(output, subject.rig.get(), all_clips=len(rows) > 1)
    return rows, writer.key_count


def write_apart(character: Path, library: Library, output: Path) -> Job[Written]:
    """Each file starts from the character's, so nothing of one clip is left for the next."""
    rows, names = list[dict[str, Any]](), set[str]()
    for clip, draft in library.drafts():
        yield Progress(len(rows) / len(library.parts), "Writing the clips")
        scenes.open_file(character)
        rig, name = scenes.main_rig(character), _new_name(disk.safe_name(draft.name), names)
        was_untangled, rig.supple_polish.untangle = rig.supple_polish.untangle, False  # nothing is solved here
        writer = Writer(finish(read_subject(rig, "cpu")), library.shared)
        rig.supple_polish.untangle = was_untangled
        path = clip_folder(output) / (name + output.suffix)
        rows.append(_add(rig, writer, clip, draft, name, path))
        scenes.save_result(path, rig)
    return rows, writer.key_count


def _add(rig: Object, writer: Writer, clip: str, draft: Draft, name: str, path: Path) -> dict[str, Any]:
    action = writer.write_retargeted(draft, name)
    if is_bake(action):
        stand_alone(rig, action, name)
    elif path.suffix.lower() != ".blend":  # beside a second armature, glTF takes only what is stashed
        stash(rig, action, Assignment.of(rig).slot)
    bpy.context.view_layer.objects.active = rig
    return done_row(clip, action.name, draft) | {"file": str(path)}


def _new_name(name: str, taken: set[str]) -> str:
    """Numbered if it is taken, as a file system would judge that."""
    numbered = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    name = next(each for each in numbered if each.lower() not in taken)
    taken.add(name.lower())
    return name
