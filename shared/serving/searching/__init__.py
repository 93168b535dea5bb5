"""Answering `rank`: rules on the caller's candidates, deliberate swaps, and what goes to the search log."""
