"""Materials, their discretisation and time integration."""
