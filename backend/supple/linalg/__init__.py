"""Linear algebra that runs on every torch device."""
