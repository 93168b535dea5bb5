"""The log of what was served, and what the metrics job has counted of it."""
