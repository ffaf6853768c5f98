"""Training Catch's policy."""
