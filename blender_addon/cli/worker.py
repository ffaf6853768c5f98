"""The process that `--jobs` and Dask start: it runs the tasks on its input until that closes."""

import json
import sys
from pathlib import Path

from supple.core.progress import finish

from ..files import scenes
from ..tools.polish.stages import read_subject
from ..tools.polish.tasks import run_task


def serve() -> None:
    opened, subject = None, None
    for task in map(json.loads, sys.stdin):
        if (character := Path(task["character"])) != opened:
            scenes.open_file(opened := character)
            subject = finish(read_subject(scenes.main_rig(character), task["device"]))
        finish(run_task(subject, task))
