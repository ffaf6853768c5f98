"""The pose solver: the smallest, smoothest turns of a clip's joints that meet some tasks within some limits."""
