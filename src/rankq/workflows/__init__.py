"""What the command line and the console do to a model. Nothing here prints."""
