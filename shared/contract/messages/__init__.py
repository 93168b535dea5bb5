"""The contract between an app and rankq: what goes in, and what comes back."""
