"""Retarget's tuned constants. A length is in legs, and a cost of 1 is a squared radian of a knee."""

from ...posing.solver import Schedule

# The skin that can touch
DIRECTIONS, SOLE_DIRECTIONS = 60, 500  # in which each bone's outermost vertex is taken; a rolling sole needs many
BLENDS, BLEND_DIRECTIONS = 4, 16  # steps in a weight: skin over a joint stands out only when that bends
SOLE = 0.02  # above a foot's lowest point: what counts as its sole

# Costs of a squared coordinate
PELVIS_COST = 30.0  # it takes up what would make a nearly straight knee pop, but a jerk of it shows everywhere
SWING_COST, FLEXION_COST = 1.0, 1.0  # of a hip or shoulder, and of a knee or elbow
LIMB_RANGE, MOST_FLEXION = 1.5, 2.93  # radians: short, thick limbs must fold further than a person's

# Tasks, as costs of a squared length
PLANTED_WEIGHT = 3e6  # leaves a hundredth of a millimetre against the smoothing
KNEE_WEIGHT = 1e5  # less, for a knee and its foot cannot both be just anywhere
# Of the squared speed at which a foot leaves its path. A straight leg would otherwise clear the floor with a kick.
PATH_STILLNESS = (300.0, 300.0, 0.0)
HANDS_WEIGHT = 3e3
HANDS_MEETING = 0.25, 0.55  # arm lengths between the source's palms, from surely to surely not
OUT_OF_REACH = (0.05, 0.05, 0.006)  # a task that misses by this is eased: hovering over a spot shows less than skating
MOST_DRIFT = 0.14  # a foot that the source shuffles further than this has to follow

# The solve
SCHEDULE = Schedule(ease=0.1, damping=0.1, settled=0.06, most_steps=4)
PASSES = (0.003, 0.04, 1.0)  # shares of the weights. Each pass measures the skin anew, and eases what is out of reach
NEAR_THE_FLOOR = 0.2  # skin that is higher does not reach it within one pass
FLOOR_STRENGTH = 1e5  # above the pull of an eased task, for sinking shows more than a miss
PLANTED_SLACK = 0.001  # by which a planted end's limit lies under its task, so that the two do not compete
