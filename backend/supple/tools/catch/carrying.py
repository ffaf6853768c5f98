"""How an object moves once the hand has taken hold of it, or has let it go."""

import numpy as np

from ...core.arrays import UP, Floats, interpolate
from ...learned.world.filming import Prop
from ...rig.rotations import nearest_rotations, rigid_transforms, transform_points
from .meeting import Approach, Encounter, ease
from .tuning import SETTLE_TIME


def caught(encounter: Encounter, hands: Floats, time: float) -> Floats:
    """(F, 4, 4) placements of the object, given the hand bone's (F, 4, 4) transforms."""
    prop, times = encounter.prop, encounter.times
    frame = min(int(np.searchsorted(times, time - 1e-6)), len(times) - 1)
    places, turns = transform_points(hands, encounter.arm.point), nearest_rotations(hands[:, :3, :3])
    gap = encounter.path(time) - interpolate(time, times, places)
    places = places + gap * (1 - ease((times - time) / SETTLE_TIME))[:, None]
    placements = np.array([prop.placement(each) for each in range(len(times))])
    held = rigid_transforms(turns @ turns[frame].T, prop.centre(frame), places) @ prop.placement(frame)
    placements[frame:] = held[frame:]
    return placements


def in_hand_from(encounter: Encounter, item: Prop) -> int | None:
    """The frame from which the clip's own hand has the item until its end, as after a catch."""
    centres = np.array([item.centre(frame) for frame in range(len(encounter.times))])
    is_apart = np.linalg.norm(centres - encounter.hands, axis=1) > 0.15 * encounter.arm.length
    return None if is_apart[-4:].any() else int(np.flatnonzero(np.append(True, is_apart))[-1])


def dropped(encounter: Encounter, hands: Floats, approach: Approach, item: Prop) -> tuple[Floats, float]:
    """(F, 4, 4) placements of what the hand carries and lets go, and by how much it misses the object."""
    times, gravity, time = encounter.times, encounter.gravity, approach.time
    places, turns = transform_points(hands, encounter.arm.point), nearest_rotations(hands[:, :3, :3])
    place = interpolate(time, times, places)
    velocity = np.diff(approach.places(np.array([time - 1e-3, time])), axis=0)[0] / 1e-3
    falling = np.arange(0, 5, 1e-3)[:, None]
    fall = place + velocity * falling - gravity * UP * falling**2 / 2
    goals = encounter.path(time + falling[:, 0])
    through = int((fall[:, 2] <= goals[:, 2]).argmax())
    miss = float(np.linalg.norm(fall[through] - goals[through]))
    is_inside = encounter.move.name == "deposit" and miss < np.median(encounter.prop.half_sides)
    end = through if is_inside else max(through, int((fall[:, 2] < encounter.floor + item.half_sides.min()).argmax()))
    fall[end:] = fall[end]
    after = times > time
    places[after] = interpolate(times[after] - time, falling[:, 0], fall)
    turns[after] = turns[np.flatnonzero(~after)[-1]]
    since = in_hand_from(encounter, item) or 0
    placements = rigid_transforms(turns @ turns[since].T, item.centre(since), places) @ item.placement(since)
    placements[:since] = np.reshape([item.placement(frame) for frame in range(since)], (-1, 4, 4))
    if is_inside:  # it goes along with the object
        landing = time + falling[through, 0]
        for frame in (inside := np.flatnonzero(times >= landing)):
            carried = encounter.prop.placement(frame) @ np.linalg.pinv(encounter.prop.placement(inside[0]))
            placements[frame, :3, 3] += encounter.centres[inside[0]] - goals[through]
            placements[frame] = carried @ placements[frame]
    return placements, miss
