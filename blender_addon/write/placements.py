"""An object's motion through the world, as keyframes of its location and rotation."""

from dataclasses import dataclass

import numpy as np
from bpy.types import Object
from mathutils import Matrix

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.rig.rotations import nearest_rotations

from ..read.props import SceneProp
from .tracks import rotation_track

CHANNELS = ("location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle", "scale")


@dataclass(frozen=True)
class Keyed:
    tracks: dict[str, Floats]  # property to (frames, components)
    placements: Floats  # (frames, 4, 4) that they give, in the world


def can_be_keyed(obj: Object) -> bool:
    """Whether keyframes alone would decide where it is."""
    return not (is_driven(obj) or any(constraint.enabled for constraint in obj.constraints))


def is_driven(obj: Object) -> bool:
    """By drivers or delta transforms."""
    drivers = obj.animation_data.drivers if obj.animation_data else ()
    has_deltas = Matrix.LocRotScale(obj.delta_location, obj.delta_rotation_euler, obj.delta_scale) != Matrix()
    return bool(has_deltas or obj.delta_rotation_quaternion.angle or any(c.data_path in CHANNELS for c in drivers))


def key_placements(obj: Object, wanted: Floats, worlds: Floats, bases: Floats) -> Keyed:
    """As near to the wanted (frames, 4, 4) as it can come at its first scale, given its own matrices."""
    parents = worlds @ np.linalg.inv(bases)
    scale = np.copysign(np.linalg.norm(bases[0, :3, :3], axis=0), obj.scale[:])
    keyed = np.linalg.inv(parents) @ wanted
    rotations = nearest_rotations(keyed[:, :3, :3] / scale)
    keyed[:, :3, :3] = rotations * scale
    tracks = {"location": keyed[:, :3, 3], **rotation_track(obj, rotations), "scale": scale[None]}
    return Keyed(tracks, parents @ keyed)


def prop_tracks(prop: SceneProp, placements: Floats) -> dict[str, Floats]:
    """Keys for these (F, 4, 4), and for the switches of whatever else would move it."""
    obj, (worlds, bases) = prop.ref.get(), prop.matrices.swapaxes(0, 1)
    switches = {each.path_from_id("influence"): np.zeros((1, 1)) for each in obj.constraints}
    if obj.rigid_body:
        switches["rigid_body.kinematic"] = np.ones((1, 1))
    if switches:  # they stand between its basis and its world matrix
        parents = prop.parents @ np.array(obj.matrix_parent_inverse) if obj.parent else np.eye(4)
        bases = np.linalg.pinv(parents) @ worlds
    tracks = key_placements(obj, placements, worlds, bases).tracks
    return {path: track for path, track in tracks.items() if switches or path != "scale"} | switches


def check_keyable(obj: Object) -> None:
    if obj.library:
        raise SuppleError(f"{obj.name!r} is linked from another file: choose Object > Library Override > Make")
    if obj.mode == "EDIT":
        raise SuppleError(f"{obj.name!r} is in Edit Mode: switch to Object Mode")
    if obj.animation_data and obj.animation_data.use_tweak_mode:
        raise SuppleError(f"{obj.name!r} is in NLA tweak mode: press Tab in the NLA editor to leave it")
    if is_driven(obj):
        raise SuppleError(
            f"Drivers or delta transforms place {obj.name!r}, so keys cannot: use Object > Animation > Bake Action"
        )
