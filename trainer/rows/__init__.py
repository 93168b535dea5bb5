"""Training from labelled query-document rows."""
