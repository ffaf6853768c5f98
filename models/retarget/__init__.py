"""Training Retarget's Neural Kinematic Network."""
