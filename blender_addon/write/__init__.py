"""From arrays to keys."""
