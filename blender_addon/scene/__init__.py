"""Reading and writing scene data. Conventions are converted here, once."""
