"""Training a search's ranker from its own logged calls and clicks."""
