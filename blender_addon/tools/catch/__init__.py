"""Catch and Forecast Motion in Blender."""
