"""The stack, which holds every tool's results, and its migrations."""
