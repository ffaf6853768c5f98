"""Training the skinning network."""
