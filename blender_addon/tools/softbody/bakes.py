"""A soft body's stage, and what its object remembers of it."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from bpy.types import Action, Object
from mathutils import Matrix

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.rig.clip import ShapeKeys

from ...blender.actions import read_values
from ...blender.curves import track_curves
from ...blender.shapes import rest_points
from ...results.objects import remove_from_object, write_shape_keys
from ...results.ownership import animation_owners
from ...results.playing import own_assignment, own_values, stack_of
from ...results.reading import read_stack, rewound
from ...results.records import FORMAT_VERSION, SuppleStage, forget_record, has_stage
from ...results.released import LANDMARKS
from ...results.stack import Stage
from ...results.writing import writing
from ...write.placements import CHANNELS

SOFT, SOFT_GROUP = "soft", "Soft Body"


@dataclass(frozen=True)
class SoftBake:
    frames: Floats
    placement: Floats  # (4, 4) on the first of them
    tracks: dict[str, Floats]  # of the object's transform; none if it keeps its own motion
    keys: ShapeKeys  # in the mesh's own space
    deformation: bytes = b""


def has_bake(obj: Object) -> bool:
    if obj.supple_soft_bake.version > FORMAT_VERSION:
        raise SuppleError(f"{obj.name!r} was simulated by a newer Supple: update the add-on to change it")
    return bool(obj.supple_soft_bake.version)


@contextmanager
def unbaked(objects: list[Object]) -> Iterator[None]:
    """For a moment, the objects move as they did before their bakes."""
    baked = [obj for obj in objects if obj.supple_soft_bake.moves_object and has_stage(stack_of(obj), SOFT)]
    with rewound(objects, Stage(SOFT)):
        for obj in baked:
            _put_back(obj)
        yield


def write_bake(obj: Object, bake: SoftBake, notes: list[str]) -> Action:
    stack = read_stack(obj)
    curves = stack.before(Stage(SOFT))
    for path, track in bake.tracks.items():
        curves = curves | track_curves(path, bake.frames, track, SOFT_GROUP)
    with writing(stack.with_stage(Stage(SOFT, curves)), notes) as result:
        names, record = write_shape_keys(obj, result, SOFT, bake.frames, bake.keys), obj.supple_soft_bake
        record.version, record.moves_object = FORMAT_VERSION, bool(bake.tracks)
        record.first_frame, record.placement = int(bake.frames[0]), bake.placement.ravel()
        record.landmarks, record.deformation = _landmarks(obj).ravel(), base64.b64encode(bake.deformation).decode()
        before = read_values(obj, CHANNELS) | own_values(obj)
        record.earlier_transform = [value for name in CHANNELS for value in before[name]]
        for owner, earlier in zip(animation_owners(obj), (record.earlier_object, record.earlier_keys), strict=False):
            earlier.store(own_assignment(owner))
        record.keys_added.clear()
        for name in names:
            record.keys_added.add().name = name
    return result


def remove_bake(obj: Object) -> list[str]:
    """Returns notes."""
    return remove_from_object(obj, Stage(SOFT)) + release_bake(obj)


def release_bake(obj: Object, _: SuppleStage | None = None) -> list[str]:
    if obj.supple_soft_bake.moves_object:
        _put_back(obj)
    forget_record(obj, "supple_soft_bake")
    return []


def stored_deformation(obj: Object) -> tuple[bytes, Floats, int]:
    """With the placement and the frame at which it starts."""
    record = obj.supple_soft_bake
    if not (has_bake(obj) and record.deformation):
        raise SuppleError(f"{obj.name!r} is no simulated splat object: select one, and press Make Soft first")
    return base64.b64decode(record.deformation), np.reshape(record.placement, (4, 4)), record.first_frame


def _landmarks(obj: Object) -> Floats:
    points = np.vstack([rest_points(obj), np.zeros(3)])  # its mesh may have been emptied
    return points[(np.arange(LANDMARKS) * 0.618 % 1 * (len(points) - 1)).astype(int)]


def _put_back(obj: Object) -> None:
    """Make up for an Apply Transform or Set Origin that has moved its whole mesh since the bake."""
    then, now = np.reshape(obj.supple_soft_bake.landmarks, (-1, 3)), _landmarks(obj)
    places, size = np.column_stack([now, np.ones(len(now))]), np.ptp(then, axis=0).max()
    back = np.linalg.lstsq(places, then - now, rcond=1e-5)[0]
    if np.abs(places @ back - (then - now)).max() < 1e-4 * size < np.abs(then - now).max():
        obj.matrix_basis = obj.matrix_basis @ Matrix((np.eye(4) + np.vstack([back.T, np.zeros(4)])).tolist())
