"""Retarget's settings and bone list, as the target character stores them."""

from dataclasses import dataclass
from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

from supple.core.settings import setting
from supple.io.tracks.settings import TrackSettings
from supple.tools.retarget.mapping import EXTRA, BoneLink
from supple.tools.retarget.settings import RetargetSettings

from ...blender.properties import FRAME_BOUNDS, declare
from ...read.joints import joint_empties

TRIM_SETTINGS = ("trim", "trim_start", "trim_end")
SHARED_SETTINGS = (*TRIM_SETTINGS, "contacts", "placement", "untangle")  # partners take those of the selected character
_OVERRIDABLE: Any = {"LIBRARY_OVERRIDABLE"}


@dataclass(frozen=True, kw_only=True)
class ClipSettings(TrackSettings, RetargetSettings):
    all_actions: bool = setting(
        False, "All Actions", "Retarget every clip of the source, not only the one that it plays"
    )
    untangle: bool = setting(False, "Untangle", "Also take the limbs out of the body, with Untangle's settings")
    source_fps: float = setting(
        0.0,
        "Source Rate",
        "Frames a second of the source's keys. At 0, the rate that Import Clip found, or else the scene's",
        bounds=(0.0, 2000.0),
    )
    trim: bool = setting(False, "Trim", "Take only some frames of the source")
    trim_start: int = setting(1, "Start", "First frame of the source to take", bounds=FRAME_BOUNDS)
    trim_end: int = setting(250, "End", "Last frame of the source to take", bounds=FRAME_BOUNDS)
    keyframes: str = setting(
        "ALL",
        "Keyframes",
        "Which frames get keys",
        choices={
            "ALL": ("Every Frame", "Exact"),
            "REDUCED": ("Reduced", "Only those needed to stay within the tolerance"),
            "SOURCE": ("As in the Source", "Only where the source has keys, for clips that are animated pose to pose"),
        },
    )
    tolerance: float = setting(0.2, "Tolerance", "Degrees that a reduced curve may be off by", bounds=(0.001, 10.0))

    @property
    def cut(self) -> str:
        """Which frames of the source become the clip; empty for all."""
        return f"{self.trim_start}:{self.trim_end}" * self.trim + " loop" * self.make_loop


def _confirm(row: Any, context: bpy.types.Context) -> None:
    row.doubtful = False


def _can_perform(settings: bpy.types.bpy_struct, obj: Any) -> bool:
    return bool(obj != settings.id_data if obj.type == "ARMATURE" else joint_empties(obj))


class SuppleBoneLink(bpy.types.PropertyGroup):
    part: StringProperty(default=EXTRA, override=_OVERRIDABLE)
    source: StringProperty(name="Source", description="The bone of the source", update=_confirm, override=_OVERRIDABLE)
    target: StringProperty(
        name="Target", description="The bone that follows it", update=_confirm, override=_OVERRIDABLE
    )
    doubtful: BoolProperty(name="Doubtful", description="Supple is not sure of this row", override=_OVERRIDABLE)
    offset: FloatVectorProperty(
        name="Offset",
        description="Turn the bone by this on every frame, in its own axes",
        subtype="EULER",
        options=set(),
        override=_OVERRIDABLE,
    )


class SuppleRetargetSettings(bpy.types.PropertyGroup):
    __annotations__ = declare(ClipSettings) | {
        "source": PointerProperty(
            name="Source",
            description="The armature whose motion is copied, or one of the empties that are a body's joints",
            type=bpy.types.Object,
            poll=_can_perform,
            override=_OVERRIDABLE,
        ),
        "links": CollectionProperty(
            type=SuppleBoneLink, description="Which bone follows which", override={*_OVERRIDABLE, "USE_INSERTION"}
        ),
        "active_link": IntProperty(name="Row", description="The selected row", override=_OVERRIDABLE),
        "show_links": BoolProperty(name="Bones", description="Show which bone follows which", override=_OVERRIDABLE),
    }


def stored_links(rig: bpy.types.Object) -> list[BoneLink]:
    return [
        BoneLink(row.part, row.source, row.target, row.doubtful, row.offset[:]) for row in rig.supple_retarget.links
    ]


def add_row(rig: bpy.types.Object) -> Any:
    rows = rig.supple_retarget.links
    row = rows.add()
    row.name = str(len(rows))  # an override saves only one row of each name
    return row


def store_links(rig: bpy.types.Object, links: list[BoneLink]) -> None:
    rows = rig.supple_retarget.links
    rows.clear()  # an override keeps the library's rows, so those are reused or emptied
    for index, link in enumerate(links + [BoneLink(EXTRA, "", "")] * (len(rows) - len(links))):
        row = rows[index] if index < len(rows) else add_row(rig)
        row.part, row.source, row.target, row.offset, row.doubtful = (
            link.part,
            link.source,
            link.target,
            link.offset,
            link.doubtful,
        )
