"""A model's items in memory, and the indexes over them."""
