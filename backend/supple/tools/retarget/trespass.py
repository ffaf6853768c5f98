"""Where a clip goes through its set or a partner, which no correction of its pose can mend."""

import numpy as np

from ...core.arrays import Bools, Floats
from ...geometry.scenery import Scenery
from ...humanoid.parts import SIDES
from ...rig.rotations import transform_points
from .puppet import Puppet
from .tuning import CORE_RADIUS


def find_trespass(puppet: Puppet, is_seated: Bools, scenery: Scenery) -> Bools:
    """(F,) on which the set reaches the core of the body: its spine or its upper thighs. A sit is none."""
    proxy = puppet.proxy

    def joints(part: str) -> Floats:
        bones = [proxy.part(f"{part}.{side}") for side in SIDES]
        return transform_points(puppet.posed[:, bones], proxy.tree.heads[bones])

    def meets(starts: Floats, stops: Floats) -> Bools:
        points = np.linspace(starts, stops, 8, axis=1)
        is_met: Bools = scenery.meets(points.reshape(-1, 3), CORE_RADIUS * puppet.leg).reshape(len(points), -1).any(1)
        return is_met

    hips = joints("thigh")
    is_met = meets(hips, (hips + joints("shin")) / 2) | meets(hips.mean(1), joints("upper_arm").mean(1))
    return is_met & ~puppet.timeline.widen(puppet.timeline.widen(is_seated))
