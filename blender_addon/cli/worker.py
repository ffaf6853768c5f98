"""The process that `--jobs` and Dask start: it runs the tasks on its input until that closes."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from supple.core.errors import SuppleError
from supple.core.progress import finish

from ..blender.loading import computing, import_torch
from ..blender.objects import ObjectRef
from ..files import scenes
from ..tools.polish.runs import Options, start_run
from ..tools.polish.tasks import run_task


def serve() -> None:
    with suppress(SuppleError):  # its first task will say so
        import_torch()
    opened, run = None, None
    for task in map(json.loads, sys.stdin):
        if (character := Path(task["character"])) != opened:
            scenes.open_file(opened := character)
            rig = scenes.main_rig(character)
            run = finish(start_run(ObjectRef.to(rig), Options.of(rig), task["device"], task["replaced"]))
        with computing():
            finish(run_task(run, task))
