"""Retarget's tuned constants. A length is in legs, and a cost of 1 is a squared radian of a knee."""

from dataclasses import replace

from ...posing.solver import Schedule

# The skin that can touch
DIRECTIONS, SOLE_DIRECTIONS = 60, 500  # in which each bone's outermost vertex is taken; a rolling sole needs many
BLENDS, BLEND_DIRECTIONS = 4, 16  # steps in a weight: skin over a joint stands out only when that bends
SKIN_SPACING = 0.035  # of the samples that feel a set or a partner: an edge sinks in by a third of it at most
SOLE = 0.02  # above a foot's lowest point: what counts as its sole

# Costs of a squared coordinate
PELVIS_COST = 30.0  # it takes up what would make a nearly straight knee pop, but a jerk of it shows everywhere
SWING_COST, FLEXION_COST = 1.0, 1.0  # of a hip or shoulder, and of a knee or elbow
SPINE_COST, CLAVICLE_COST = 40.0, 6.0  # they help a touch only when the arm alone falls short
SPINE_RANGE, CLAVICLE_RANGE = 0.3, 0.45  # radians
LIMB_RANGE, MOST_FLEXION = 1.5, 2.93  # radians: short, thick limbs must fold further than a person's

# Tasks, as costs of a squared length
PLANTED_WEIGHT = 3e6  # leaves a hundredth of a millimetre against the smoothing
KNEE_WEIGHT = 1e5  # less, for a knee and its foot cannot both be just anywhere
# Of the squared speed at which a foot leaves its path. A straight leg would otherwise clear the floor with a kick.
PATH_STILLNESS = (300.0, 300.0, 0.0)
HANDS_WEIGHT = 3e4  # leaves a millimetre of a clap that lasts one frame
APPROACH_WEIGHT = 100.0  # of a hand on its way to a touch, which the smoothing alone would make in a rush
RESTING_WEIGHT = 1e3  # of a hand on the body: less, so that the smoothing evens out the bumps of its skin
OUT_OF_REACH = (0.05, 0.05, 0.006)  # a task that misses by this is eased: hovering over a spot shows less than skating
MOST_DRIFT = 0.14  # a foot that the source shuffles further than this has to follow

# The solve
SCHEDULE = Schedule(ease=0.1, damping=0.1, settled=0.06, most_steps=4)
ANIMAL_SCHEDULE = replace(SCHEDULE, ease=SCHEDULE.ease / 2)  # its paws are down for half as long
PASSES = (0.003, 0.04, 1.0)  # shares of the weights. Each pass measures the skin anew, and eases what is out of reach
PASSES_AMONG_OBSTACLES = (
    0.003,
    0.04,
    0.3,
    1.0,
    1.0,
)  # leaving one face of a set or a partner can bring the skin to another
NEAR_THE_FLOOR = 0.2  # skin that is higher does not reach it within one pass
FLOOR_STRENGTH = 1e5  # above the pull of an eased task, for sinking shows more than a miss
PLANTED_SLACK = 0.001  # by which a planted end's limit lies under its task, so that the two do not compete

# Touches
TOUCH_SECONDS = 0.1  # over which the touched place is steadied
TOUCH_SOFTNESS = 0.02  # skin this far behind the front of a hand still shares its touch
TOUCH_CLEARANCE = 0.002  # between the two skins, so that they do not cross
TOUCH_OUT_OF_REACH = 0.06  # a touch that still misses by this is eased, for a contortion shows more than a gap
FURTHEST_TOUCH = 0.35  # from the source's hand. A hand keeps its direction, so from further away its wrist would break
MISSED_TOUCH = 0.035  # three centimetres on a human: a wider gap shows

# Steps and seats
LEAST_STEP = 0.03  # lower than a kerb, and more than one stance of a capture differs from the next
SEAT_DEPTH = 0.11  # from the hip joints down to what they sit on
SEATED_THIGH, SEATED_SECONDS = 0.75, 0.5  # the most that a seated thigh points down, as a sine; the shortest sit
KNEELING = 0.5  # a kneeling thigh points further down than this, as a sine, and its shin less far
SEATED_BEHIND = 0.24  # hips that are further from the ankles cannot be held up by the legs alone

# The set
SET_REACH = 0.4  # the furthest that skin is pushed out of it
FOOTHOLD_REACH = 0.25  # the furthest that a foot is set down from where the clip has it
WALL_STRENGTH = 1e4  # enough to move a limb or a seat, but not to drag a planted foot
CORE_RADIUS = 0.04  # round the spine and the thigh bones, which a body cannot get out of the way
CAUGHT = 0.04  # an overlap with the set or a partner that is left this deep is reported
HIGHEST_STEP = 0.7  # from one foothold to the next; anything higher is in the way
SEATING_SECONDS = 1.5  # over which the steps before and after a sit go along with it
PATCH = 0.1  # of skin, which is looked at closely only if one of its points is near the set or a partner
RESTING_REACH = 0.12  # a still hand or knee that is this near to a top of the set rests on it
STEP_CLEARANCE = 0.015  # of a foot from an edge
FOLLOWING_SECONDS = 0.2  # over which the hips follow the ground: a third of a step, which leaves no bob of its own
FOLLOWING_WEIGHT = 3e3

# Partners
PARTNER_GAP, PARTNER_CELL = 0.03, 0.06  # between two bodies; of the depth maps that measure it
PARTNER_SECONDS = 0.35  # over which they make room
PARTNER_CLEARANCE, PARTNER_REACH = 0.01, 0.1  # between their skins; the deepest overlap that is seen
CLASP_TIGHTNESS = 0.85  # share of the distance between two wrists that is asked for, as the skins then push them apart
HOLD_OUT_OF_REACH = 0.3  # a hold that misses by this is eased, before it pulls the feet away
MOST_UNLIKE = 2.5  # the ratio of two performers' legs beyond which their files must be in different units
CLASP_SLACK, CLASP_STRENGTH = 0.9, 150.0  # the share that is a limit, which gives way to the skins
CLASP_WEIGHT = 200.0  # low, for the limit holds the hands together and this only says on which side
PARTNER_STRENGTH = 400.0  # enough to move an arm, but not to drag a planted foot
