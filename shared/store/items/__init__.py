"""The catalogue in Redis."""
