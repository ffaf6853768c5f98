"""What the tools that move flesh have in common: its timing, its shape keys, and the dents."""
