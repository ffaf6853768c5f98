"""Compute Handles: neural skinning on the selected objects."""
