"""Business rules: which items a request may be given, and how its page is laid out."""
