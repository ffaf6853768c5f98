"""Supple's backend: arrays in, arrays out.

The names in `__all__` are the public interface. Each is imported on first use, because importing torch takes seconds.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "SuppleError": "errors",
    "Progress": "progress",
    "finish": "progress",
    "Skeleton": "rig.character",
    "Character": "rig.character",
    "Motion": "rig.character",
    "JiggleSettings": "jiggle.settings",
    "JiggleResult": "jiggle.bake",
    "bake_jiggle": "jiggle.bake",
    "Figure": "rig.figure",
    "BoneLink": "retarget.mapping",
    "Contact": "retarget.contacts",
    "RetargetSettings": "retarget.settings",
    "RetargetResult": "retarget.solve",
    "match_bones": "retarget.mapping",
    "retarget_motion": "retarget.solve",
    "JointTrack": "tracks.track",
    "TrackSettings": "tracks.settings",
    "MotionFile": "tracks.files",
    "read_motion_file": "tracks.files",
    "retarget_joints": "retarget.solve",
    "OnlineRetarget": "retarget.online",
    "ShapeKeys": "rig.character",
    "Collision": "untangle.scanning",
    "Collisions": "untangle.scanning",
    "UntangleSettings": "untangle.settings",
    "UntangleResult": "untangle.solve",
    "LearnedField": "untangle.learning",
    "find_collisions": "untangle.solve",
    "untangle_motion": "untangle.solve",
    "learn_field": "untangle.learning",
    "Shape": "geometry.shape",
    "HandleSettings": "skinning.settings",
    "Handles": "skinning.handles",
    "compute_handles": "skinning.handles",
    "Obstacle": "geometry.obstacles",
    "SoftSettings": "softbody.settings",
    "SoftBody": "softbody.inputs",
    "Surroundings": "softbody.inputs",
    "ForceField": "softbody.fields",
    "SoftResult": "softbody.simulate",
    "Deformation": "softbody.deformation",
    "simulate_soft_bodies": "softbody.simulate",
    "Gaussians": "splats.gaussians",
    "read_gaussians": "splats.files",
    "deform_gaussians": "softbody.gaussians",
    "Prop": "world.filming",
    "Cameras": "world.cameras",
    "View": "world.cameras",
    "Footage": "world.cameras",
    "Studio": "world.staging",
    "read_footage": "world.recordings",
    "Hinges": "catch.arms",
    "CatchSettings": "catch.settings",
    "WorldModelSettings": "catch.settings",
    "CatchResult": "catch.solve",
    "catch_object": "catch.solve",
    "Forecast": "catch.forecast",
    "forecast_motion": "catch.forecast",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'supple' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
