"""What an app imports."""

from rankq.client.client import Client

__all__ = ["Client"]
