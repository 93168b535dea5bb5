"""How a user's events lie in Redis, and reading them back.

One hash maps a user to a header and the newest events, oldest first. Older events move to the user's
archive, a list of chunks, and a second hash keeps the last of them for each item and type. An event that
has more to it than a record holds also has an entry in the user's list of references. The first entry lies
in a third hash, since most visitors have no second, and a key of their own would cost more than the entry.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import orjson

from rankq.shared.numeric.arrays import Array
from rankq.shared.store import event_records, models
from rankq.shared.store.keys import Store

# The count of archived events, and a checksum of the others. Writers compare it as the version.
HEADER = struct.Struct("<II")
CHUNK = 2_000  # events
_PAGE = 50  # chunks
_ENTRIES = 5_000  # references read at once


class Extras(NamedTuple):
    """What some events have besides a record. None of it makes two equal records differ.

    The record of an event with a quantity holds that as its value, and the event's own value is `money`.
    """

    quantity: float | None = None
    money: float | None = None  # the line's total
    basket: str | None = None  # an order's id
    context: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, quantity: float | None, value: float | None, basket: str | None, context: dict[str, Any] | None
    ) -> Self | None:
        """None for a plain event."""
        if quantity is None and not basket and not context:
            return None
        return cls(quantity, None if quantity is None else value, basket, context or None)


class Reference(NamedTuple):
    event_id: str | None = None
    request_id: str | None = None
    extras: Extras | None = None
    live: bool = False  # a line of an order that the app recorded, and no file brought


def key(store: Store) -> str:
    return store.key("histories")


def older_key(store: Store) -> str:
    return store.key("older")


def archive_key(store: Store, user_id: str) -> str:
    return store.key("archive", user_id)


def references_key(store: Store, user_id: str) -> str:
    return store.key("references", user_id)


def first_references_key(store: Store) -> str:
    return store.key("first_references")


def hash_keys(store: Store) -> tuple[str, str, str]:
    return key(store), older_key(store), first_references_key(store)


def watchers_key(store: Store) -> str:
    """A set with a list for each running backup, to which a merge or a deletion adds its users."""
    return store.key("backup", "watchers")


def event_id_entry(store: Store, event_id: str) -> tuple[str, int]:
    """A set and its member. Redis packs a small set of integers at 8 bytes each, so there are many sets."""
    digest = blake2b(event_id.encode(), digest_size=10).digest()
    return store.key("event_ids", digest[:2].hex()), int.from_bytes(digest[2:], signed=True)


def pack(archived: int, events: bytes) -> bytes:
    return HEADER.pack(archived, zlib.crc32(events)) + events


def live_count(blob: bytes) -> int:
    return len(blob) // event_records.SIZE


def live_events(*blobs: bytes) -> Array:
    return event_records.decode(b"".join([blob[HEADER.size :] for blob in blobs]))


def archived_count(blob: bytes) -> int:
    return int.from_bytes(blob[:4], "little")


def read_archive(store: Store, user_id: str, blob: bytes) -> Iterator[Array]:
    """The events that had been archived when `blob` was read, a page at a time."""
    left, start = archived_count(blob), 0
    while left and (chunks := store.redis.lrange(archive_key(store, user_id), start, start + _PAGE - 1)):
        events = event_records.decode(b"".join(chunks))[:left]
        yield events
        left, start = left - len(events), start + _PAGE


def whole(store: Store, user_id: str, blob: bytes) -> bytes:
    """All of a user's events as they are stored, oldest first."""
    while archived_count(blob):
        pages = list(read_archive(store, user_id, blob))
        read, blob = blob, store.redis.hget(key(store), user_id) or b""
        if archived_count(blob) == archived_count(read):  # or else a deletion may have rewritten the archive
            return event_records.encode(event_records.in_order(*pages, live_events(read)))
    return blob[HEADER.size :]


def pack_reference(record: bytes, reference: Reference) -> bytes:
    event_id, request_id, extras, live = reference
    return record + orjson.dumps([event_id, request_id, *(extras or ()), *[1] * live])


def unpack_reference(entry: bytes) -> tuple[bytes, Reference]:
    event_id, request_id, *rest = orjson.loads(entry[event_records.SIZE :])
    extras, live = rest[: len(Extras._fields)], rest[len(Extras._fields) :]
    reference = Reference(event_id, request_id, Extras(*extras) if extras else None, bool(live))
    return entry[: event_records.SIZE], reference


def users_with_references(store: Store) -> set[str]:
    prefix = references_key(store, "")
    listed = {key.decode().removeprefix(prefix) for keys in models.keys_under(store, prefix) for key in keys}
    return listed | {
        user.decode() for user, _ in store.redis.hscan_iter(first_references_key(store), count=1_000)
    }


def read_references(store: Store, user_id: str) -> Iterator[tuple[bytes, Reference]]:
    """Pairs of a stored record and its reference."""
    return map(unpack_reference, next(reference_entries(store, [user_id])))


def reference_entries(store: Store, user_ids: Sequence[str]) -> Iterator[list[bytes]]:
    """Each user's, oldest first."""
    pipe = store.redis.pipeline(transaction=False)
    for user_id in user_ids:
        pipe.hget(first_references_key(store), user_id)
        pipe.lrange(references_key(store, user_id), 0, _ENTRIES - 1)
    replies = pipe.execute()
    for user_id, first, page in zip(user_ids, replies[::2], replies[1::2], strict=True):
        entries = list(page)
        while len(page) == _ENTRIES:
            page = store.redis.lrange(
                references_key(store, user_id), len(entries), len(entries) + _ENTRIES - 1
            )
            entries += page
        yield [first, *entries] if first else entries


def references_of(store: Store, user_id: str, events: Array) -> list[Reference]:
    """One for each of these events of the user's, empty where it has none."""
    return paired(read_references(store, user_id), events)


def paired(references: Iterable[tuple[bytes, Reference]], events: Array) -> list[Reference]:
    unclaimed, records, empty = _by_record(references), event_records.each(events), Reference()
    return [found.popitem()[1] if (found := unclaimed.get(record)) else empty for record in records]


def completions(
    store: Store, user_id: str, offered: Iterable[tuple[bytes, str | None, Extras]]
) -> Iterator[bytes]:
    """From records, event ids and extras: an entry for each that is of a stored event with no extras."""
    held = _by_record(read_references(store, user_id))
    for record, event_id, extras in offered:
        old = held.get(record, {None: Reference()}).get(event_id)
        if old is not None and not old.extras:
            yield pack_reference(record, old._replace(extras=extras))


def _by_record(references: Iterable[tuple[bytes, Reference]]) -> dict[bytes, dict[str | None, Reference]]:
    """And then by event id. A later entry replaces an earlier one."""
    found: defaultdict[bytes, dict[str | None, Reference]] = defaultdict(dict)
    for record, reference in references:
        found[record][reference.event_id] = reference
    return found
