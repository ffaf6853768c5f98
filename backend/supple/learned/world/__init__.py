"""A world model after PhysMani: RGB-D views become Gaussians, with a velocity field that says where they will go."""
