"""Users' histories and attributes."""
