"""The process that `--jobs` and Dask start: it runs the tasks on its input until that closes."""

import json
import sys
from pathlib import Path

from supple.progress import finish

from ..polish.stages import read_subject
from ..polish.tasks import run_task
from ..scene import files


def serve() -> None:
    opened, subject = None, None
    for task in map(json.loads, sys.stdin):
        if (character := Path(task["character"])) != opened:
            files.open_file(opened := character)
            subject = finish(read_subject(files.main_rig(character), task["device"]))
        finish(run_task(subject, task))
