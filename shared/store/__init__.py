"""Every Redis key and script. Nothing outside this package talks to Redis."""
