"""Untangle in Blender: settings, jobs, operators and panel."""
