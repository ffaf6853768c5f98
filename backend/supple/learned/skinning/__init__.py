"""Reduced bases: the few shapes in which a body is allowed to deform."""
