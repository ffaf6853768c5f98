"""What a character is: its skeleton, its skin and its motion."""
