"""`rankq demo`: the whole loop in one process, on a generated shop or the user's own file."""
