"""Channels that only shelves use. A `for_you` list and its ranker never run them."""
