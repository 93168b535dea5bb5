"""A model's events, items and users as CSV files that import to the same data."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import orjson

from rankq.shared.catalogue import embeddings
from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.history import NO_TIME
from rankq.shared.store.attributes import Fields
from rankq.shared.store.events import events, histories, users
from rankq.shared.store.events.histories import Extras, Reference
from rankq.shared.store.items import catalogue
from rankq.shared.store.keys import Store
from rankq.shared.store.numbering import ITEMS, TYPES
from rankq.trainer.io import columns
from rankq.trainer.io.attribute_values import tags_cell, value_cell
from rankq.trainer.io.writing import write_csv


def export_events(store: Store, path: Path) -> int:
    return write_csv(path, columns.EVENTS.exported, _event_rows(store))


def export_items(store: Store, path: Path) -> int:
    known = Catalogue()
    catalogue.refresh(store, known)
    catalogue.follow_vectors(store, known)
    for item_id, vector in known.vectors.items():
        known.fields[item_id].setdefault("vector", vector)  # format 1 kept every digit, as an attribute
    return _export_fields(path, columns.ITEMS, known.fields)


def export_users(store: Store, path: Path) -> int:
    return _export_fields(path, columns.USERS, users.read_all(store))


def would_destroy(path: Path, kind: columns.Kind) -> bool:
    """Whether a file is there that is no earlier export, such as the one that was imported."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return not kind.is_exported(file.readline().decode(errors="replace").rstrip("\r\n").split(","))


def _export_fields(path: Path, kind: columns.Kind, records: Mapping[str, Fields]) -> int:
    id_field, *own = kind.exported
    counts = Counter(name for fields in records.values() for name in fields if name not in own)
    common = sorted(counts.keys() - {columns.REST}, key=lambda name: (name != "vector", -counts[name], name))
    names = [*own, *sorted(common[: columns.MOST_ATTRIBUTE_COLUMNS])]
    rare = counts.keys() - names

    def cell(name: str, fields: Fields) -> object:
        value = fields.get(name)
        if isinstance(value, bytes):
            return embeddings.as_text(value)
        if value is None or (name == "title" and name in own):
            return value
        return tags_cell(value) if name == "tags" and name in own else value_cell(value)

    def row(record_id: str) -> list[object]:
        fields = records[record_id]
        rest = {name: value for name, value in fields.items() if name in rare}
        last = [orjson.dumps(rest).decode() if rest else None] if rare else []
        return [record_id, *(cell(name, fields) for name in names), *last]

    return write_csv(path, [id_field, *names, *[columns.REST] * bool(rare)], map(row, sorted(records)))


def _event_rows(store: Store) -> Iterator[tuple[object, ...]]:
    item_ids: list[str] = []
    types: list[str] = []
    referring = histories.users_with_references(store)
    for user_ids, offsets, records in events.scan(store):
        item_ids += ITEMS.names(store, len(item_ids))
        types += TYPES.names(store, len(types))
        for user_id, start, end in zip(user_ids, offsets, offsets[1:], strict=False):
            own = records[start:end]
            references = (
                histories.references_of(store, user_id, own)
                if user_id in referring
                else [Reference()] * len(own)
            )
            for (at, value, item, kind), reference in zip(own.tolist(), references, strict=True):
                moment = None if at == NO_TIME else _short(at)
                quantity, money, basket, context = reference.extras or Extras()
                yield (
                    *(user_id, item_ids[item], moment, types[kind] or None),
                    *(_short(value if quantity is None else money), *reference[:2], _short(quantity)),
                    *(basket, context and orjson.dumps(context).decode()),
                )


def _short(number: float | None) -> float | None:
    if number is None or math.isnan(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
