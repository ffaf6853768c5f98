"""Files of motion, splats and VRM characters."""
