"""The solvers' plumbing, in torch and scipy."""
