"""People's files in, and their data back out."""
