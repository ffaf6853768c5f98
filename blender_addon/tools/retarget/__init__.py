"""Retarget in Blender: its settings, jobs, operators and panels."""
