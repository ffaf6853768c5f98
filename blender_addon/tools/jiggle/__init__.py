"""Jiggle in Blender: its settings, job, operators and panel."""
