"""Turns files and stored events into releases, and grades what was served."""
