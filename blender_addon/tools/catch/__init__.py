"""Catch and Forecast Motion in Blender."""

from bpy.props import PointerProperty
from bpy.types import Object, Scene

from ...blender.properties import STORED
from ...results.registry import Feature, Tool
from . import operators, panel
from .forecasting import FORECAST
from .jobs import CATCH, HELD, catch_inputs, let_go, rerun_job
from .settings import SuppleCatchSettings, SuppleForecastSettings

FEATURE = Feature(
    classes=(SuppleCatchSettings, SuppleForecastSettings, *operators.CLASSES, *panel.CLASSES),
    properties=[
        (Object, "supple_catch", PointerProperty(type=SuppleCatchSettings, **STORED)),
        (Scene, "supple_forecast", PointerProperty(type=SuppleForecastSettings)),
    ],
    tools=[
        Tool(
            name=CATCH,
            label="Catch",
            suffix="catch",
            record="supple_caught",
            inputs=catch_inputs,
            run=rerun_job,
            release=let_go,
            is_per_target=True,
        ),
        Tool(name=HELD, label="Held", suffix="held", record="supple_takeover", is_absolute=True, is_per_target=True),
        Tool(
            name=FORECAST,
            label="Forecast",
            suffix="forecast",
            record="supple_takeover",
            key_group="Forecast",
            is_absolute=True,
        ),
    ],
)
