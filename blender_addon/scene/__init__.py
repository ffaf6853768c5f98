"""The only code that reads or writes scene data. Conventions are converted here, once."""
