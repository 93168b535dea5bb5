"""The search log: the features of what `rank` showed, kept for the trainer."""
