"""Retarget's tuned constants. A length is in legs, and a cost of 1 is a squared radian of a knee."""

from ...posing.solver import Schedule

# The skin that can touch
DIRECTIONS, SOLE_DIRECTIONS = 60, 500  # in which each bone's outermost vertex is taken; a rolling sole needs many
SOLE = 0.02  # above a foot's lowest point: what counts as its sole

# Costs of a squared coordinate
PELVIS_COSTS = (7.0, 7.0, 1.4)  # it takes up what would stretch a nearly straight limb, which is what makes knees pop
SWING_COST, FLEXION_COST = 1.0, 1.0  # of a hip or shoulder, and of a knee or elbow
LIMB_RANGE, MOST_FLEXION = 1.5, 2.93  # radians: short, thick limbs must fold further than a person's

# Tasks, as costs of a squared length
PLANTED_WEIGHT = 1e5  # leaves a tenth of a millimetre against the smoothing
KNEE_WEIGHT = 3e3  # less, for a knee and its foot cannot both be just anywhere
HANDS_WEIGHT = 3e3
HANDS_MEETING = 0.25, 0.55  # arm lengths between the source's palms, from surely to surely not
OUT_OF_REACH = (0.1, 0.1, 0.01)  # a task that misses by this is eased: hovering over a spot shows less than skating
MOST_DRIFT = 0.14  # a foot that the source shuffles further than this has to follow

# The solve
SCHEDULE = Schedule(ease=0.08, damping=0.1, settled=0.06, most_steps=4)
PASSES = 3  # each measures the skin anew, which the one before has moved
NEAR_THE_FLOOR = 0.2  # skin that is higher does not reach it within one pass
FLOOR_STRENGTH = 1e4
