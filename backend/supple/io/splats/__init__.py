"""3D Gaussians: their files, and deforming them."""
