"""`rankq serve`: the calls of the client over HTTP, and the console."""
