"""A line of an order that is reported twice, live and in a file, is one event though its times differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rankq.shared.contract.event_types import Meaning, is_refund, meaning_of
from rankq.shared.contract.messages.records import Event
from rankq.shared.store import event_records
from rankq.shared.store.events import histories
from rankq.shared.store.events.batches import Detail, EventBatch
from rankq.shared.store.events.histories import Extras, Reference
from rankq.shared.store.keys import Store
from rankq.shared.store.numbering import TYPES

_Position = tuple[int, str, int, bool]  # owner, order, item, and whether it is a refund


class _Line(NamedTuple):
    record: bytes
    event_id: str | None
    quantity: float
    money: float | None
    live: bool
    row: int  # of the batch, or -1 for a stored line


def reported_again(
    store: Store, batch: EventBatch, details: dict[int, Detail], blobs: list[bytes]
) -> list[int]:
    """The rows of purchases and refunds that the store has under another record."""
    owners = batch.owners.tolist() if details else []
    rows = [row for row, one in details.items() if one.extras and one.extras.basket and blobs[owners[row]]]
    if not rows:
        return []
    records, type_names = event_records.each(batch.events[rows]), TYPES.names(store)
    offered = [
        (owners[row], row, record, Reference(one.event_id, None, one.extras, one.live))
        for row, record in zip(rows, records, strict=True)
        for one in [details[row]]
    ]
    new = _by_position(offered, type_names)
    buyers, baskets = sorted({owner for owner, *_ in new}), {basket for _, basket, *_ in new}
    entries = histories.reference_entries(store, [batch.user_ids[owner] for owner in buyers])
    stored = [
        (owner, -1, record, reference)
        for owner, own in zip(buyers, entries, strict=True)
        for record, reference in map(histories.unpack_reference, own)
        if reference.extras and reference.extras.basket in baskets
    ]
    held = _by_position(stored, type_names)
    return [row for position, lines in new.items() for row in _repeats(lines, held.get(position, []))]


def came_by_file(store: Store, event: Event) -> bool:
    """Whether an import has brought the event's order, and so its money."""
    return bool(event.order_id) and any(
        reference.extras and reference.extras.basket == event.order_id and not reference.live
        for _, reference in histories.read_references(store, event.user_id)
    )


def _by_position(
    entries: list[tuple[int, int, bytes, Reference]], type_names: Sequence[str]
) -> dict[_Position, list[_Line]]:
    found = defaultdict(list)
    events = event_records.decode(b"".join(record for _, _, record, _ in entries)).tolist()
    for (owner, row, record, reference), (_, value, item, kind) in zip(entries, events, strict=True):
        name = type_names[kind] if kind < len(type_names) else ""  # a dry run names no new type
        if not name or meaning_of(name) is Meaning.PURCHASE or is_refund(name):
            quantity, money, basket, _ = reference.extras or Extras()
            money = value if quantity is None and value == value else money
            line = _Line(record, reference.event_id, abs(quantity or 1), money, reference.live, row)
            found[owner, basket or "", item, is_refund(name) or value < 0].append(line)
    return found


def _repeats(new: list[_Line], held: list[_Line]) -> Iterator[int]:
    """What came the other way covers as many units as it has. A live line may also be sent twice."""
    unmatched = [line for line in new if not any(line[:2] == old[:2] for old in held)]
    for live in False, True:
        others = [old for old in held if old.live != live and not any(old[:2] == line[:2] for line in new)]
        units, sizes = sum(old.quantity for old in others), {(old.quantity, old.money) for old in others}
        own = [line for line in unmatched if line.live == live]
        for line in sorted(own, key=lambda line: (line.quantity, line.money) not in sizes):
            if units > 0:
                units -= line.quantity
                yield line.row
            elif live and any(old.live and old[1:4] == line[1:4] for old in held):
                yield line.row
