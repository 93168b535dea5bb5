"""Signals that recall nothing: features of the item, of the user, and of how they fit."""
