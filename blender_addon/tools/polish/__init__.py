"""Polish: retarget, untangle and jiggle in one run, for one clip or a whole library."""
