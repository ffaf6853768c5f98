"""Catch: an arm meets a moving object."""
