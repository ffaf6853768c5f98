"""The trained models: their training code, and their cards."""
