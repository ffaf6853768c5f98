"""Motion as pose estimators and generators save it: the positions of joints, or SMPL parameters."""
