"""What the client, the worker and the trainer have in common."""
