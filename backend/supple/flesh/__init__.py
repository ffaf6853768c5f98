"""Flesh that yields: where a body is soft, how far it gives, and the dents that it takes."""
