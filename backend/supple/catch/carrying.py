"""How an object moves once the hand has taken hold of it, or has let it go."""

import numpy as np

from ..arrays import Floats
from ..rig.rotations import nearest_rotations, rigid_transforms, transform_points
from ..world.filming import Prop
from .meeting import Approach, Encounter, ease
from .moves import UP

_SETTLE = 0.12  # seconds in which what is caught slips into the palm


def caught(encounter: Encounter, hands: Floats, time: float) -> Floats:
    """(F, 4, 4) placements of the object, given the hand bone's (F, 4, 4) transforms."""
    prop, times = encounter.prop, encounter.times
    frame = min(int(np.searchsorted(times, time - 1e-6)), len(times) - 1)
    places, turns = transform_points(hands, encounter.arm.point), nearest_rotations(hands[:, :3, :3])
    gap = encounter.path(time) - [np.interp(time, times, values) for values in places.T]
    places = places + gap * (1 - ease((times - time) / _SETTLE))[:, None]
    placements = np.array([prop.placement(each) for each in range(len(times))])
    held = rigid_transforms(turns @ turns[frame].T, prop.centre(frame), places) @ prop.placement(frame)
    placements[frame:] = held[frame:]
    return placements


def dropped(encounter: Encounter, hands: Floats, approach: Approach, item: Prop, floor: float) -> tuple[Floats, float]:
    """(F, 4, 4) placements of what the hand carries and lets go, and by how much it misses the object."""
    times, gravity, time = encounter.times, encounter.gravity, approach.time
    places, turns = transform_points(hands, encounter.arm.point), nearest_rotations(hands[:, :3, :3])
    place = np.array([np.interp(time, times, values) for values in places.T])
    velocity = np.diff(approach.places(np.array([time - 1e-3, time])), axis=0)[0] / 1e-3
    falling = np.arange(0, 5, 1e-3)[:, None]
    fall = place + velocity * falling - gravity * UP * falling**2 / 2
    goals = encounter.path(time + falling[:, 0])
    through = int((fall[:, 2] <= goals[:, 2]).argmax())
    miss = float(np.linalg.norm(fall[through] - goals[through]))
    is_inside = encounter.move.name == "deposit" and miss < np.median(encounter.prop.half_sides)
    end = through if is_inside else max(through, int((fall[:, 2] < floor + item.half_sides.min()).argmax()))
    fall[end:] = fall[end]
    after = times > time
    places[after] = np.transpose([np.interp(times[after] - time, falling[:, 0], values) for values in fall.T])
    turns[after] = turns[np.flatnonzero(~after)[-1]]
    placements = rigid_transforms(turns @ turns[0].T, item.centre(0), places) @ item.placement(0)
    if is_inside:  # it goes along with the object
        landing = time + falling[through, 0]
        for frame in (inside := np.flatnonzero(times >= landing)):
            carried = encounter.prop.placement(frame) @ np.linalg.pinv(encounter.prop.placement(inside[0]))
            placements[frame, :3, 3] += encounter.centres[inside[0]] - goals[through]
            placements[frame] = carried @ placements[frame]
    return placements, miss
