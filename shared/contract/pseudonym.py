"""The stand-in for a user id in logs, experiments and tombstones."""

from hashlib import blake2b


def pseudonym(user_id: str) -> int:
    """63 bits, so that it fits a signed column."""
    digest = blake2b(user_id.encode(), digest_size=8, person=b"rankq user").digest()
    return int.from_bytes(digest) >> 1
