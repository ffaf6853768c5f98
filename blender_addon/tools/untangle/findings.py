"""The collisions that were last found on each character: in words, on the timeline, and on the mesh."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import bpy
import numpy as np
from bpy.types import Object

from supple.core.arrays import Floats, runs

from ...blender.sampling import centimetres

if TYPE_CHECKING:
    from supple.tools.untangle.scanning import Collisions

_MARKER, _MOST_MARKERS = "Collision: ", 200
_RED = (1.0, 0.1, 0.05, 1.0)


@dataclass(frozen=True)
class Stretch:
    """Colliding frames in a row, named by their deepest collision."""

    first: int
    last: int
    names: tuple[str, str]

    @property
    def frames(self) -> str:
        return f"{self.first}-{self.last}" if self.last > self.first else str(self.first)

    @property
    def parts(self) -> str:
        return " in ".join(self.names)


@dataclass(frozen=True)
class Findings:
    collisions: "Collisions"
    frames: Floats

    @property
    def count(self) -> int:
        return int((self.collisions.depths > 0).sum())

    @property
    def stretches(self) -> list[Stretch]:
        stretches = []
        for run in runs(self.collisions.depths > 0):
            events = (event for event in self.collisions.events if run.start <= event.first < run.stop)
            first, last = (round(self.frames[end]) for end in (run.start, run.stop - 1))
            stretches.append(Stretch(first, last, max(events, key=lambda event: event.depth).names))
        return stretches

    @property
    def figures(self) -> dict[str, Any]:
        events = [
            {
                "bones": event.bones,
                "objects": event.objects,
                "partner": event.partner,
                "first": round(self.frames[event.first]),
                "last": round(self.frames[event.last]),
                "depth_cm": event.depth * centimetres(),
            }
            for event in self.collisions.events
        ]
        return {
            "colliding_frames": self.count,
            "colliding_frames_pct": 100 * self.count / len(self.frames),
            "deepest_collision_cm": float(self.collisions.depths.max()) * centimetres(),
            "collisions": events,
        }

    def listed(self, most: int = 8) -> str:
        stretches = [f"{stretch.frames} ({stretch.parts})" for stretch in self.stretches]
        return ", ".join(stretches[:most]) + f", and {len(stretches) - most} more" * (len(stretches) > most)


latest: dict[int, Findings] = {}  # by the rig's session id
_drawing: list[object] = []


def show(rig: Object, findings: Findings, *, mark: bool) -> None:
    """Markers from an earlier search of this rig are brought up to date in any case."""
    markers, was_found = bpy.context.scene.timeline_markers, rig.session_uid in latest
    latest[rig.session_uid] = findings
    if ((mark or was_found) and _remove_markers()) or mark:
        for stretch in findings.stretches[:_MOST_MARKERS]:
            markers.new(f"{_MARKER}{stretch.parts} {stretch.frames}", frame=stretch.first).select = False
    if not _drawing and not bpy.app.background:
        _drawing.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))
    _redraw()


def is_shown() -> bool:
    markers = bpy.context.scene.timeline_markers
    return any(found.count for found in latest.values()) or any(marker.name.startswith(_MARKER) for marker in markers)


def clear() -> None:
    _remove_markers()
    forget()
    _redraw()


@bpy.app.handlers.persistent
def forget(*_: object) -> None:
    """After an undo, or in another file, they would be about other motion."""
    latest.clear()
    while _drawing:
        bpy.types.SpaceView3D.draw_handler_remove(_drawing.pop(), "WINDOW")


def _remove_markers() -> bool:
    markers = bpy.context.scene.timeline_markers
    ours = [marker for marker in markers if marker.name.startswith(_MARKER)]
    for marker in ours:
        markers.remove(marker)
    return bool(ours)


def _redraw() -> None:
    for area in bpy.context.screen.areas if bpy.context.screen else ():
        area.tag_redraw()


def points_on(frame: float) -> Floats:
    """(N, 3) in the world, of all characters."""
    each = (
        found.collisions.points[np.abs(found.frames - frame)[found.collisions.point_frames] < 0.5]
        for found in latest.values()
    )
    return np.concatenate([np.zeros((0, 3), np.float32), *each])


def _draw() -> None:
    """Dots along the curves where skin crosses skin, seen through the body."""
    import gpu
    from gpu_extras.batch import batch_for_shader

    if bpy.context.space_data.overlay.show_overlays and len(points := points_on(bpy.context.scene.frame_current)):
        shader = gpu.shader.from_builtin("POINT_UNIFORM_COLOR")
        shader.uniform_float("color", _RED)
        gpu.state.point_size_set(6 * bpy.context.preferences.system.ui_scale)
        batch_for_shader(shader, "POINTS", {"pos": points.tolist()}).draw(shader)
        gpu.state.point_size_set(1)
