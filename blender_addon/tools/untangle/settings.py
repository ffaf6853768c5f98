"""Untangle's settings as a character stores them: the backend's, and those that only make sense in a scene."""

from dataclasses import dataclass

import bpy

from supple.core.settings import setting
from supple.tools.untangle.settings import UntangleSettings

from ...blender.properties import FRAME_BOUNDS, declare
from ...flesh.give import give_setting


@dataclass(frozen=True, kw_only=True)
class FixSettings(UntangleSettings):
    result: str = setting(
        "ACTION",
        "Result",
        "Where Fix Clip puts its work",
        choices={
            "ACTION": ("New Action", "A copy of the clip, with new keys for the bones that had to turn"),
            "LAYER": ("NLA Layer", "Only the corrections, combined with the clip in the NLA"),
        },
    )
    exclude_group: str = setting("", "Exclude", "Vertex group of skin that may pass through anything, such as hair")
    use_range: bool = setting(False, "Frame Range", "Fix only some frames, instead of the whole clip")
    frame_start: int = setting(1, "Start", "First frame to fix", bounds=FRAME_BOUNDS)
    frame_end: int = setting(250, "End", "Last frame to fix", bounds=FRAME_BOUNDS)
    give: float = give_setting(0.0, "Above 0, Fix Clip adds dents as shape keys")


class SuppleUntangleSettings(bpy.types.PropertyGroup):
    __annotations__ = declare(FixSettings)
