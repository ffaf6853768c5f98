"""Jiggle: the motion of flesh that a rig cannot make."""
