"""The rows of an items file or a users file, as each id's fields."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from rankq.shared.catalogue import embeddings
from rankq.shared.contract.errors import InvalidInput
from rankq.shared.store.attributes import Fields
from rankq.trainer.io import cells
from rankq.trainer.io.attribute_values import tags_of, value_of
from rankq.trainer.io.columns import CONTENT, ITEMS, Kind, plain
from rankq.trainer.io.numbers import as_number, looks_numeric
from rankq.trainer.io.reading import Database, one_row
from rankq.trainer.io.source import Source

Parser = Callable[[Any], Any]

_OWN_PARSERS: dict[str, Parser] = {"title": str, "tags": tags_of, "created_at": float, "available": bool}
_REMEMBERED = 10_000  # cells
_YES = "'true', 't', 'yes', 'y', 'in stock', 'available'"
_NO = "'false', 'f', 'no', 'n', 'out of stock', 'unavailable'"


def read_fields(source: Source, kind: Kind) -> dict[str, Fields]:
    """An empty cell gives no field, so it leaves what is stored alone."""
    (id_field,) = kind.required
    selected = {id_field: source.id(id_field)}
    parsers: dict[str, tuple[str, Parser]] = {}
    for field, parser in _OWN_PARSERS.items():
        if field in source.mapping:
            selected[field], parsers[field] = _own_field(source, field), (field, parser)

    others = _with_content_names(source) if kind is ITEMS else source.others
    for name, times in Counter(others.values()).items():
        if times > 1:
            raise InvalidInput(f"{source.table.path}: two columns are named {name!r}. Rename one.")
    for column, name in others.items():
        if name in kind.fields:
            source.report.others.remove(name)  # --columns gave its field to another column
        elif name == "vector" and kind is ITEMS:
            selected[name] = f"if({cells.is_missing(f'c{column}')}, NULL, {cells.as_text(f'c{column}')})"
            parsers[name] = name, _vector
        else:
            selected[f"a{column}"], parse = _attribute(source, column)
            parsers[f"a{column}"] = name, parse
    return gather(source.db, source.sift(selected), id_field, parsers)


def _with_content_names(source: Source) -> dict[int, str]:
    """The attributes' names, with those that --columns gives as the description or the vector."""
    chosen = {} if ITEMS.is_exported(source.table.header) else {"vector": "vector"}
    chosen |= {field: name for field, name in source.options.columns.items() if field in CONTENT}
    fields = {plain(name): field for field, name in chosen.items()}
    return {column: fields.get(plain(name), name) for column, name in source.others.items()}


def _vector(cell: str) -> Any:
    """Packed bytes, unless it is a plain attribute."""
    return embeddings.packed(cell) or value_of(cell)


def gather(
    db: Database, rows: str, id_field: str, parsers: Mapping[str, tuple[str, Parser]]
) -> dict[str, Fields]:
    """Where rows disagree, the commonest value wins and then the least, so their order does not matter."""
    ids = db.execute(f"SELECT DISTINCT {id_field} FROM {rows} ORDER BY 1").fetchall()
    fields: dict[str, Fields] = {record_id: {} for (record_id,) in ids}
    for column, (name, parser) in parsers.items():
        parse = lru_cache(_REMEMBERED)(parser)
        query = f"""SELECT {id_field}, first({column} ORDER BY times DESC, {column}) FROM (
            SELECT {id_field}, {column}, count(*) AS times FROM {rows} WHERE {column} IS NOT NULL GROUP BY ALL
        ) GROUP BY {id_field}"""
        result = db.execute(query)
        while page := result.fetchmany(_REMEMBERED):
            for record_id, cell in page:
                try:
                    fields[record_id][name] = parse(cell)
                except ValueError as error:
                    raise InvalidInput(
                        f"The {name} of {record_id!r} {error}. Nothing was imported."
                    ) from None
    return fields


def _own_field(source: Source, field: str) -> str:
    cell = source.cell(field)
    if field == "created_at":
        return source.time(field)
    if field == "available":
        source.must_be_read(field, "available is neither true nor false")
        return f"""CASE WHEN lower({cell}) IN ({_YES}) THEN true WHEN lower({cell}) IN ({_NO}) THEN false
                   WHEN regexp_full_match({cell}, '-?[0-9]+(\\.0+)?') THEN {cell}::DOUBLE > 0 END"""
    return cells.as_text(cell)


def _attribute(source: Source, column: int) -> tuple[str, Parser]:
    cell = f"c{column}"
    filled, numeric, codes, odd = one_row(
        source.db,
        f"""SELECT count(*), count(*) FILTER ({looks_numeric(cell)}),
                   count(*) FILTER (regexp_full_match({cell}, '0[0-9]+|[0-9]{{21,}}')),
                   min({cell}) FILTER (NOT {looks_numeric(cell)})
        FROM {source.table.name} WHERE NOT {cells.is_missing(cell)} AND broken IS NULL""",
    )
    text = cells.as_text(cell)
    if not codes and 2 * numeric > filled:
        if odd:
            note = f"{source.others[column]} holds numbers, but {filled - numeric:,} cells stay text"
            source.report.notes.append(f"{note}, such as {odd[:40]}")
        number = as_number(source.db, source.table, column, source.options)
        text = f"""CASE WHEN {cells.is_missing(cell)} THEN NULL WHEN regexp_full_match({cell}, '-?[0-9]+')
                   THEN {cell} ELSE coalesce({number}::VARCHAR, {text}) END"""
    # One 007 in a column shows that its numerals are codes.
    return text, partial(value_of, numerals_are_text=codes > 0)
