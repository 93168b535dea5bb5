"""Backups: a file of the Redis commands that build every model again, and releases as files."""
