"""Training from an event log."""
