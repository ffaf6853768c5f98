"""Surfaces and the volumes that they enclose."""
