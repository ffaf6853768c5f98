"""Soft Body in Blender."""

import bpy
from bpy.props import PointerProperty
from bpy.types import Object, Scene

from ...blender.properties import STORED
from ...results.records import SuppleStage
from ...results.registry import Feature, Inputs, Tool, setting_inputs
from . import operators, panel
from .bakes import SOFT, SOFT_GROUP, release_bake
from .settings import BodySettings, SuppleSoftSettings, SuppleSoftWorld, WorldSettings


def _inputs(obj: Object, _: SuppleStage) -> Inputs:
    inputs = setting_inputs(BodySettings, obj.supple_soft) | setting_inputs(
        WorldSettings, bpy.context.scene.supple_soft
    )
    return inputs | {"Velocity": obj.supple_soft.velocity[:], "Spin": obj.supple_soft.spin[:]}


FEATURE = Feature(
    classes=(SuppleSoftSettings, SuppleSoftWorld, *operators.CLASSES, *panel.CLASSES),
    properties=[
        (Object, "supple_soft", PointerProperty(type=SuppleSoftSettings, **STORED)),
        (Scene, "supple_soft", PointerProperty(type=SuppleSoftWorld)),
    ],
    tools=[
        Tool(
            name=SOFT,
            label="Soft Body",
            suffix="soft",
            record="supple_soft",
            inputs=_inputs,
            release=release_bake,
            key_group=SOFT_GROUP,
            is_absolute=True,
        )
    ],
    menus=[(bpy.types.TOPBAR_MT_file_import, operators.draw_import_entry)],
)
