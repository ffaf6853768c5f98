"""Per-vertex motion, turned into a few shape keys."""
