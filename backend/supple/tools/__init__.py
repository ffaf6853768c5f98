"""One folder for each tool. No tool imports another."""
