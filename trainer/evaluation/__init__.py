"""Grading a release offline, and deciding whether it may go live."""
