"""Releases, which one is live, and experiments between them."""
