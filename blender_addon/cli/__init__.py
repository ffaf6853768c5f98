"""The `supple` command, which runs the same jobs as the operators."""
