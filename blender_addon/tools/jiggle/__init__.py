"""Jiggle in Blender: its settings, job, operators and panel."""

from bpy.props import PointerProperty
from bpy.types import Object

from ...blender.properties import STORED
from ...results.key_pool import JIGGLE_GROUP
from ...results.registry import Feature, Tool, rig_inputs, setting_inputs
from . import operators, panel
from .jobs import JIGGLE, bake_job
from .settings import BakeSettings, SuppleJiggleSettings

FEATURE = Feature(
    classes=(SuppleJiggleSettings, *operators.CLASSES, *panel.CLASSES),
    properties=[(Object, "supple_jiggle", PointerProperty(type=SuppleJiggleSettings, **STORED))],
    tools=[
        Tool(
            name=JIGGLE,
            label="Jiggle",
            suffix="jiggle",
            record="supple_bake",
            inputs=lambda rig, _: rig_inputs(rig) | setting_inputs(BakeSettings, rig.supple_jiggle, "amount"),
            run=lambda rig, _, device: bake_job(rig, device),
            key_group=JIGGLE_GROUP,
            is_offered=True,
            is_last=True,
        )
    ],
)
