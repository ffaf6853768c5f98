"""From the scene to arrays. Conventions are converted here, once."""
