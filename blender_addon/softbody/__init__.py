"""Soft Body in Blender."""
