"""Soft Body's settings: those that each object stores, and those of the scene in which they are simulated together."""

from dataclasses import dataclass
from typing import Any

import bpy
from bpy.props import BoolProperty, FloatVectorProperty, PointerProperty

from supple.core.settings import Settings, setting
from supple.tools.softbody.settings import SoftSettings

from ...blender.properties import FRAME_BOUNDS, declare


@dataclass(frozen=True, kw_only=True)
class BodySettings(SoftSettings):
    pin: str = setting("", "Pin", "Vertex group that is held exactly, where its weight is a half or more")
    stiffness_group: str = setting("", "Stiffness", "Vertex group that stiffens the body, up to thirty times")


@dataclass(frozen=True, kw_only=True)
class WorldSettings(Settings):
    ground: str = setting(
        "AUTO",
        "Floor",
        "An endless, level floor",
        choices={
            "AUTO": ("Automatic", "At zero, or under the lowest object; none if every body is pinned"),
            "HEIGHT": ("At Height", "At the height that you give"),
            "NONE": ("None", "Only colliders stop a fall"),
        },
    )
    floor: float = setting(0.0, "Height", "Of the floor, along Z", bounds=(-1e6, 1e6))
    substeps: int = setting(
        0,
        "Substeps",
        "Steps in each frame. 0 is automatic, more is livelier and slower, and 1 is a calm backward Euler step",
        bounds=(0, 100),
    )
    use_range: bool = setting(False, "Frame Range", "Simulate these frames, instead of the scene's")
    frame_start: int = setting(1, "Start", "First frame to simulate", bounds=FRAME_BOUNDS)
    frame_end: int = setting(250, "End", "Last frame to simulate", bounds=FRAME_BOUNDS)
    most_keys: int = setting(
        64, "Most Keys", "Stop adding shape keys at this number, even if detail is lost", bounds=(1, 400)
    )
    unit_keys: bool = setting(
        False, "Values 0 to 1", "Add each key's opposite, so that no value is negative, for game engines"
    )


def _is_another(settings: Any, obj: bpy.types.Object) -> bool:
    return bool(obj != settings.id_data)


_STILL: dict[str, Any] = {"options": set()}


class SuppleSoftSettings(bpy.types.PropertyGroup):
    __annotations__ = declare(BodySettings) | {
        "is_soft": BoolProperty(name="Soft", description="It takes part whenever soft bodies are simulated", **_STILL),
        "pin_target": PointerProperty(
            type=bpy.types.Object,
            name="Follow",
            description="The pins move with this object. If empty, they move with the body's own animation",
            poll=_is_another,
        ),
        "velocity": FloatVectorProperty(name="Velocity", description="At the start", subtype="VELOCITY", **_STILL),
        "spin": FloatVectorProperty(name="Spin", description="At the start, in a second", subtype="EULER", **_STILL),
    }


class SuppleSoftWorld(bpy.types.PropertyGroup):
    __annotations__ = declare(WorldSettings)
