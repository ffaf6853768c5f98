"""Untangle: takes limbs out of the body."""
