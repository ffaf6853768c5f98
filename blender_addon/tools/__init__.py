"""Each tool's settings, jobs, operators and panel. Only Polish imports another tool."""
