"""The list of a character's clips, with the stages of each."""

from bpy.props import IntProperty
from bpy.types import WindowManager

from ...results.registry import Feature
from . import operators, panel

_CLIP = IntProperty(name="Clip", description="Click a clip to play it", get=panel.playing_index, set=panel.play_index)
FEATURE = Feature(classes=(*operators.CLASSES, *panel.CLASSES), properties=[(WindowManager, "supple_clip", _CLIP)])
