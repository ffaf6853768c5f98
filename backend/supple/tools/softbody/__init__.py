"""Soft Body: any shape made elastic on its handles, with pins, forces and contact."""
