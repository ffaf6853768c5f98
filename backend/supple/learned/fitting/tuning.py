"""The tuned values of joint fitting. Lengths are in legs. What the weights depend on stands beside the network."""

NOISE_THRESHOLD = 0.004  # legs, 3 mm on a person: a noisier track is given to the network
SMOOTHING_PER_NOISE = 15.0  # frames for each leg of noise: it takes out the jitter that the network leaves
MOST_DISPROPORTION = 1.0  # 3 ln(length / usual): it has seen few odder bodies, so a cartoon is steered as these
CALIBRATION_FRAMES = 150  # frames: a source's proportions are averaged over so many, and then kept
LEAST_LANDMARK_GAP = 0.03  # legs: landmarks that are nearer together show no direction
LONGEST_FLIGHT = 0.8  # seconds: with no foot down for longer, a body sits, lies or stands on its hands
