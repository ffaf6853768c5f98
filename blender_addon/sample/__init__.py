"""The sample character: a heavy man from the MakeHuman community's CC0 data, and a hop of our own."""
