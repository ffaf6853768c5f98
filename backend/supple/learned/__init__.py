"""The networks' run-time halves, each with the classical method that it is measured against."""
