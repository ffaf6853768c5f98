"""Retarget: a clip on another skeleton, with its contacts held."""
