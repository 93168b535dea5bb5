"""Reading users' files into the store, and writing them back out."""
