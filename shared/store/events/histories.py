"""How a user's events lie in Redis, and reading them back.

One hash maps a user to a header and the newest events, oldest first. Older events move to the user's
archive, a list of chunks, and leave their SEEN codes in a second hash. The few events that have an
event id or a request id also have an entry in the user's list of references.
"""

import struct
import zlib
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
import orjson

from rankq.shared.contract.history import EVENT, WINDOW
from rankq.shared.numeric.arrays import Array
from rankq.shared.store import models
from rankq.shared.store.keys import Store

# The count of archived events, and a checksum of the others. Writers compare it as the version.
HEADER = struct.Struct("<II")
KEPT = WINDOW + 200
MOST_KEPT = KEPT + 200
CHUNK = 2_000  # events
_PAGE = 50  # chunks

Reference = tuple[str | None, str | None]  # event id, request id


def key(store: Store) -> str:
    return store.key("histories")


def seen_key(store: Store) -> str:
    return store.key("older_seen")


def archive_key(store: Store, user_id: str) -> str:
    return store.key("archive", user_id)


def references_key(store: Store, user_id: str) -> str:
    return store.key("references", user_id)


def event_id_entry(store: Store, event_id: str) -> tuple[str, int]:
    """A set and its member. Redis packs a small set of integers at 8 bytes each, so there are many sets."""
    digest = blake2b(event_id.encode(), digest_size=10).digest()
    return store.key("event_ids", digest[:2].hex()), int.from_bytes(digest[2:], signed=True)


def pack(archived: int, events: bytes) -> bytes:
    return HEADER.pack(archived, zlib.crc32(events)) + events


def archived_count(blob: bytes) -> int:
    return int.from_bytes(blob[:4], "little")


def read_archive(store: Store, user_id: str, blob: bytes) -> Iterator[Array]:
    """The events that had been archived when `blob` was read, a page at a time."""
    left, start = archived_count(blob), 0
    while left and (chunks := store.redis.lrange(archive_key(store, user_id), start, start + _PAGE - 1)):
        events = np.frombuffer(b"".join(chunks), EVENT)[:left]
        yield events
        left, start = left - len(events), start + _PAGE


def whole(store: Store, user_id: str, blob: bytes) -> bytes:
    """All of a user's events, oldest first."""
    if not archived_count(blob):
        return blob[HEADER.size :]
    newest = np.frombuffer(blob, EVENT, offset=HEADER.size)
    events = np.concatenate([*read_archive(store, user_id, blob), newest])
    return events[np.lexsort(sort_keys(events))].tobytes()


def sort_keys(events: Array) -> list[Array]:
    """For `np.lexsort`: by time, then by all that makes two events differ."""
    return [events["value"].view("<u8"), events["type"], events["item"], events["time"]]


def pack_reference(event: bytes, reference: Reference) -> bytes:
    return event + orjson.dumps(reference)


def users_with_references(store: Store) -> set[str]:
    prefix = references_key(store, "")
    return {key.decode().removeprefix(prefix) for keys in models.keys_under(store, prefix) for key in keys}


def read_references(store: Store, user_id: str) -> Iterator[tuple[bytes, Reference]]:
    """Pairs of an EVENT record and its ids."""
    start, size = 0, 5_000
    while True:
        entries = store.redis.lrange(references_key(store, user_id), start, start + size - 1)
        for entry in entries:
            event_id, request_id = orjson.loads(entry[EVENT.itemsize :])
            yield entry[: EVENT.itemsize], (event_id, request_id)
        if len(entries) < size:
            return
        start += size
