"""Untangle's tuned constants. Lengths are shares of the body's size. A squared radian of a shoulder costs 1."""

from ...posing.solver import Schedule

# The skin
SAMPLE_SPACING = 0.009  # finer than a finger is thick
SITE_SPACING, MOST_SITES = 0.026, 1500  # tables over pairs of sites must stay small
HULL_REACH = 0.09  # into the neighbours, so that the cut between two segments never looks like a way out

# Folds and layers
LAYER_GAP, TOUCH_GAP = 0.025, 0.01  # what is this near at rest is clothes or hair; the latter between distant parts
NEAR_ON_SKIN, FAR_ON_SKIN = 0.14, 0.32  # an armpit lies within the first, and nothing folds beyond the second
DEEPEST_FOLD = 0.03  # the overlap that is allowed at NEAR_ON_SKIN
FOLDING_SHARE = 0.75  # of a part's skin, nearest its joint: about so much of a thigh meets the belly in a squat
SOCKET = 0.03  # so much of an upper arm beyond its joint lies in the trunk, however it is turned
SHELL_LINK = 0.018  # samples this near are joined, though they be of separate shells
ALLOWANCE_USED = 0.7  # share of a fold's allowance that a solve takes, to be safely within it

# Flesh that gives
DEEPEST_PRESS = 1.4  # radii of the thinner part: its far side stays clear, and a finger does not stab
UNSEEN_DEPTH = 0.003  # by which a depth map falls short of the deepest point; places that give less count as hard
CUFF = 0.05  # of a hand beyond the wrist: enough to be too deep for any press, if it points inwards
PRESS_TOLERANCE = 0.4  # share of a small give by which it may be passed, which is less than a dent copes with
GIVE_USED = 0.9  # share of the give that a solve takes, for a depth map is a little different each time
STEADY = 1.0  # seconds, about a stride: a limb is held out from one swing to the next
STEADY_REACH_SECONDS = 0.5  # takes the place of REACH_SECONDS, or the wrist would still be pumped

# Segments, by kind: how reluctant one is beyond what its flesh weighs, and the most degrees that it turns about an axis
JOINT_KINDS = {
    "trunk": (40.0, 20),
    "neck": (10.0, 25),
    "head": (10.0, 30),
    "clavicle": (4.0, 20),
    "upper_arm": (1.0, 90),
    "forearm": (1.0, 90),
    "hand": (3.0, 40),
    "thigh": (1.0, 36),
    "shin": (1.0, 70),
    "foot": (2.0, 35),
    "other": (1.0, 60),
}
MOST_FLEXION = 2.53  # radians, as far as a human elbow or knee goes
ARM_MOMENT = 0.004  # of a human arm's skin about its shoulder: the unit of cost
LEAST_MOMENT = 0.001  # or a wrist would bend right back to spare the arm a centimetre
LEAST_SPREAD, LEAST_SHARE, JOINT_SPACING = 0.055, 0.004, 0.05  # for a joint that is no known part to be worth turning
MOST_JOINTS = 40  # a program's cost grows with their cube
ROOT_COST, ROOT_RANGE = 1000.0, 0.1  # of a squared length: four times what the whole body's flesh weighs

# Tasks, as costs of a squared length
PLACE_WEIGHT, HEIGHT_WEIGHT = 3000.0, 40_000.0  # of a planted foot: it may shift as a whole, but not leave the floor
STILL_WEIGHT = 15_000.0  # of its squared speed, for a slide shows most
TOUCH_WEIGHT = 60.0  # of a hand on what it rests on, which gives way to any collision
CONTACT_WEIGHT = 30_000.0  # of a hand in a touch or a hold: the trunk would rather bend than let it go
FACING_WEIGHT = 600.0  # of each corner of that hand, so that it does not swivel on the spot
TOUCH_GIVE = 0.1  # what is left of both each time that they keep a hand in what it touches
CONTACT_EASE = 0.12  # seconds before and after one, in which the hand comes to be held
LOST_GAP, LOST_PLACE = 0.008, 0.04  # a touch that opens by this much, or slips this far, is reported
GRIP_REACH = 0.055  # a hand whose middle stays this near the other's prop holds it too
LASTING = 0.4  # seconds: a grip or a hand on the head that is briefer may only be a collision
REACH_WEIGHT = 140.0  # of a wrist or ankle, times the cost of the elbow or knee above it
REACH_SECONDS = 0.15  # a move of it that takes this long costs as much again
TOUCHING = 0.012, 0.03  # from surely to surely not

# The solve
SCHEDULE = Schedule(ease=0.11, damping=0.15, settled=0.08, most_steps=4)
SEPARATION_STRENGTH = 1500.0  # enough to shift a planted foot as a whole, but not to slide it
FLOOR_STRENGTH = 20 * SEPARATION_STRENGTH
MOST_SHORTFALL = 0.006  # a separation that falls this far short will not open
# The strength at a hip or knee, and its shortfall. In a pose it must not push a foot away. In a clip it also works
# against the smoothing, and one frame that is given up takes its neighbours with it.
FOLD_IN_POSE, FOLD_IN_CLIP = (900.0, MOST_SHORTFALL), (3000.0, 0.015)
FIRST_MARGIN, MARGIN_GROWTH, WIDEST_MARGIN = 0.0012, 1.6, 0.008  # a separation asks for more at each failure
TOUCH_MARGIN = 0.002  # the widest between a hand and what it touches
MOST_ROUNDS, LAST_TRY = 22, 16  # the rounds in between take back what was done for penetrations that never opened
ROUNDS_WITH_GIVE = 4  # for soft places: what is still too deep then stays as near as it has come, for the dents
WELL_APART = 0.5  # of their depth: two segments that a round leaves with less are on their way out
ROOT_AFTER = 2  # sides that a leg has tried in vain before the root helps it out of the body

# The set and the floor
SET_REACH = 0.15  # nothing is pushed further out of a solid
SET_TOLERANCE = 0.003  # what rests on something may lie this deep in it
SET_STRENGTH = 4 * SEPARATION_STRENGTH  # enough to lift a planted foot onto its step
NEAR_GROUND = 0.1  # skin that is higher is not brought down to it by a correction

# Which way out, as lengths to slide
SIDE_CHANGE_COST = 0.012  # times seconds: for a limb to change sides between frames
AGAINST_SIDE_COST, DEEPLY_CAUGHT = 0.03, 0.05  # for one penetration to open against its limb's side, at that depth
TABU_COST, TABU_LENGTH = 0.15, 4  # for a side that has failed, and how many are tried
SHALLOW = 0.012  # a penetration that is not worth going round the other way for

# The learned field
FIELD_CAUTION = 3.5  # of its own doubts, kept clear when nothing checks it: at 2, twice as many poses still collide
FIELD_MARGIN = 0.001  # asked for beyond that, for a step is only linearised
FIELD_NEAR = 0.015  # a gap that a step might close
ONE_WAY_OUT = 0.5  # cosine to an encounter's deepest witness: the others would push the limb through from both sides
FIELD_ROUNDS, FIRST_PASS_ROUNDS = 12, 2  # alone, and before the mesh
