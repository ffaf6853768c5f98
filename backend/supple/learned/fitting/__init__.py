"""Finding a body's rotations from the positions of its joints: by analytic IK, or by a Neural Kinematic Network."""
