"""What bones mean: the parts of a body, how it stands, and when it touches the ground."""
