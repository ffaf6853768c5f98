"""The world model's tuned values. A pixel, as a length, is what one covers at the middle of the action."""

OBJECT_PIXELS = 12  # pixels across the object: images are made large enough to follow it
FEWEST_PIXELS = 96  # pixels along an image's side: even a near object needs some surroundings
MOST_SIDE_PIXELS = 640  # pixels along an image's side: it bounds the cost of a small, far object
MOST_CAMERAS = 6  # cameras: each costs an image on every frame
COLOUR_THRESHOLD = 0.06  # of black to white: a smaller change of a pixel is flicker
NORMAL_NEIGHBOURS = 9  # Gaussians: a patch of about 3 x 3 gives each its plane
CROP_MARGIN = 4  # pixels round what moves: its edges need their background
SPLAT_CUTOFF = 2.5  # standard deviations: beyond it a Gaussian adds too little to draw
WIDEST_SPLAT = 12.0  # pixels from a Gaussian's centre: it bounds the cost of one near the camera
SPLAT_BLUR = 0.15  # square pixels: so that no Gaussian falls between the pixels
SSIM_SHARE = 0.2  # of the image loss, beside L1: as usual in Gaussian splatting

FIRST_FIT_STEPS = 4  # gradient steps on the first view: few, for the depth has already placed the Gaussians
PART_GAP = 6.0  # pixels: Gaussians that are nearer hang together as one part
MOST_PART_STEPS = 80  # gradient steps in which the network learns the parts: it stops once it is sure
MOST_MATCHES = 700  # points of a view: plenty for the six unknowns of each part
COLOUR_DISTANCE = 10.0  # pixels from black to white: colour tells apart what the shape does not
SLIDING_WEIGHT = 0.03  # of a distance along the surface, beside one across it: samples do not line up
MATCH_RADII = (3.0, 2.0, 1.3, 1.0, 1.0, 1.0)  # pixels, for each iteration: from coarse to fine
DRAWN_ITERATIONS = 2  # of those, the last: the rasteriser is costly, and helps only when nearly there
IMAGE_WEIGHT = 0.5  # of the image's gradient, beside the matches': it only refines them
POSITION_NOISE = 0.1  # pixels, in a part's measured place: a trend's misfit counts in these deviations
POSES_KEPT = 40  # poses of each part: a trend's whole memory, at up to 60 frames a second
TREND_MEMORY = 0.6  # seconds: older motion says little about what comes next
PARAMETER_COST = 8.0  # squared deviations, for each further number in a law: so that noise is not fitted
MOST_MISFIT = 4.0  # mean squared deviations: beyond it the motion has changed, as at a bounce
LONGEST_STEP = 0.025  # seconds of a mid-point step: a quick spin must stay on its circle
