"""Drives a job: from a timer in the window, with a progress bar and Esc; in a plain loop in scripts.

A job holds no reference to Blender data across a yield, and changes the scene only after its last one. So dropping it
is all that cancelling takes. Live mode alone shows something earlier, and takes that away as it is dropped.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import bpy

from supple.core.errors import SuppleError, without_flags
from supple.core.progress import Job, Progress, finish

from .disk import whole_file
from .loading import computing, import_torch
from .objects import check_editable, selected_rig
from .preferences import preferred_device
from .shapes import check_changeable, selected_shapes

# After these, what was measured is of other motion.
OTHER_MOTION = (bpy.app.handlers.undo_pre, bpy.app.handlers.redo_pre, bpy.app.handlers.load_pre)
_SLICE_SECONDS = 0.1
_NAVIGATION = {
    "MIDDLEMOUSE",
    "WHEELUPMOUSE",
    "WHEELDOWNMOUSE",
    "TRACKPADPAN",
    "TRACKPADZOOM",
    "NDOF_MOTION",
    "TIMER_REPORT",
}


@dataclass(frozen=True)
class Report:
    """What a finished job tells its user."""

    summary: str
    notes: list[str] = field(default_factory=list)  # where it fell short
    figures: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        contents = json.dumps(self.figures | {"notes": self.notes}, indent=2, ensure_ascii=False)
        with whole_file(path) as partial:
            partial.write_text(contents + "\n", encoding="utf-8", errors="backslashreplace")


@dataclass
class _Run:
    operator: str
    job: Job[Report]
    progress: Progress = field(default_factory=lambda: Progress(0.0, "Starting"))


_current: _Run | None = None
latest_reports: dict[tuple[int, str], Report] = {}  # by the rig's session id, and a topic
before_stages: list[Callable[[], None]] = []  # each stops something that poses a rig for show


@bpy.app.handlers.persistent
def interrupt(*_: object) -> None:
    """Drop the running job, if there is one."""
    global _current
    if _current:
        _current.job.close()
    _current = None


def is_busy() -> bool:
    """Whether a job is running in the window."""
    return _current is not None


def remembered(job: Job[Report], rig: bpy.types.Object, topic: str) -> Job[Report]:
    """Keep a job's report for a panel to show."""
    key = rig.session_uid, topic

    def run() -> Job[Report]:
        latest_reports[key] = report = yield from job
        return report

    return run()


@bpy.app.handlers.persistent
def forget_reports(*_: object) -> None:
    latest_reports.clear()


def load_torch() -> Job[None]:
    """The first job of a session pays for this, and says so."""
    yield Progress(0.0, "Loading torch")
    import_torch()


def draw_progress(layout: bpy.types.UILayout, operator: str) -> None:
    """For an operator that has several buttons."""
    if _current and _current.operator == operator:
        draw_job_button(layout, operator, "NONE", height=1.0)


def draw_job_button(layout: bpy.types.UILayout, operator: str, icon: str, height: float = 1.4) -> None:
    """The operator's button, or its progress bar while it runs."""
    row = layout.row()
    row.scale_y = height
    if _current and _current.operator == operator and _current.progress.is_endless:
        lines = row.box().column(align=True)
        for line in _current.progress.stage.split(". "):
            lines.label(text=line)
    elif _current and _current.operator == operator:
        row.progress(factor=_current.progress.fraction, text=f"{_current.progress.stage} (Esc)")
    else:
        row.operator(operator, icon=icon)  # type: ignore[arg-type]


class SuppleOperator(bpy.types.Operator):
    """One undo step, which turns a SuppleError into a message."""

    bl_options = {"REGISTER", "UNDO"}

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        """Raise a SuppleError that says why the button is greyed."""
        check_editable(selected_rig(context))

    def run(self, context: bpy.types.Context) -> Report:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        try:
            if _current:
                raise SuppleError("Supple is busy: wait, or press Esc")
            cls.require(context)
        except SuppleError as error:
            cls.poll_message_set(without_flags(str(error)))
            return False
        return True

    def execute(self, context: bpy.types.Context) -> set[str]:
        return self._attempt(lambda: self._conclude(self.run(context)))

    def _attempt(self, work: Callable[[], set[str]]) -> set[str]:
        try:
            with computing():
                return work()
        except SuppleError as error:
            self.report({"ERROR"}, without_flags(str(error)))
            return {"CANCELLED"}

    def _conclude(self, report: Report) -> set[str]:
        self.report({"INFO"}, report.summary)
        for note in report.notes:
            self.report({"WARNING"}, without_flags(note))
        return {"FINISHED"}


class ShapeOperator(SuppleOperator):
    """Acts on the selected meshes and point clouds, rather than on a character."""

    @classmethod
    def require(cls, context: bpy.types.Context) -> None:
        for obj in selected_shapes(context):
            check_changeable(obj)


class JobOperator(SuppleOperator):
    """An operator whose work takes a while."""

    def start(self, context: bpy.types.Context) -> Job[Report]:
        raise NotImplementedError

    def run(self, context: bpy.types.Context) -> Report:
        return finish(self.start(context))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if bpy.app.background or context.window is None:
            return self.execute(context)
        return self._attempt(lambda: self._begin(context))

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if event.type == "ESC" or _current is not self._run:
            self.cancel(context)
            self.report({"INFO"}, f"{self.bl_label} was cancelled; nothing has changed")
            return {"CANCELLED"}
        if event.type != "TIMER":
            # The view may move, but the data that was read must stay as it is until the result is written.
            return {"PASS_THROUGH"} if event.type in _NAVIGATION else {"RUNNING_MODAL"}
        state = {"CANCELLED"}
        try:
            state = self._attempt(lambda: self._advance(context))
        finally:
            if "RUNNING_MODAL" not in state:
                self.cancel(context)
        return state

    def cancel(self, context: bpy.types.Context) -> None:
        if _current is self._run:
            interrupt()
        context.window_manager.event_timer_remove(self._timer)
        _show_status(context, None)

    def _begin(self, context: bpy.types.Context) -> set[str]:
        global _current
        _current = self._run = _Run(type(self).bl_idname, self.start(context))
        self._timer = context.window_manager.event_timer_add(0.01, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def _advance(self, context: bpy.types.Context) -> set[str]:
        run, deadline = self._run, time.perf_counter() + _SLICE_SECONDS
        stage = run.progress.stage
        try:
            while time.perf_counter() < deadline and run.progress.stage == stage:
                run.progress = next(run.job)
                if run.progress.is_endless:
                    break
        except StopIteration as end:
            return self._conclude(end.value)
        share = "" if run.progress.is_endless else f", {run.progress.fraction:.0%}"
        _show_status(context, f"{self.bl_label}: {run.progress.stage}{share}. Esc to cancel")
        return {"RUNNING_MODAL"}


class StageOperator(JobOperator):
    """One that runs stages on the selected character."""

    def start(self, context: bpy.types.Context) -> Job[Report]:
        for stop in before_stages:
            stop()
        return self.start_on(context, selected_rig(context), preferred_device(context))

    def start_on(self, context: bpy.types.Context, rig: bpy.types.Object, device: str) -> Job[Report]:
        raise NotImplementedError


class FileJobOperator(JobOperator):
    """One that first asks for a path, in the file browser."""

    path_property = "filepath"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if getattr(self, self.path_property):
            return super().invoke(context, event)
        self._is_browsing = True
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not getattr(self, "_is_browsing", False):
            return super().execute(context)
        # The browser's window is closing, so the work starts anew in the main one, with its progress bar.
        path, window = {self.path_property: getattr(self, self.path_property)}, context.window_manager.windows[0]
        operator = attrgetter(type(self).bl_idname)(bpy.ops)

        def start() -> None:
            with bpy.context.temp_override(window=window):
                operator("INVOKE_DEFAULT", True, **path)

        bpy.app.timers.register(start, first_interval=0.2)
        return {"CANCELLED"}

    def cancel(self, context: bpy.types.Context) -> None:
        if not getattr(self, "_is_browsing", False):
            super().cancel(context)


def _show_status(context: bpy.types.Context, text: str | None) -> None:
    if context.workspace:
        context.workspace.status_text_set(text)
    for area in context.screen.areas if context.screen else ():
        for region in area.regions:
            if region.type == "UI":
                region.tag_redraw()
