"""A file's mapping, where its cells have a say: nested fields, rival columns, and rows with one parent."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from rankq.shared.contract.event_types import Meaning, meaning_of
from rankq.shared.contract.times import COMPACT, DATE, NUMBER, SHEET_EPOCH
from rankq.trainer.io import cells, columns, nested
from rankq.trainer.io.columns import Kind
from rankq.trainer.io.names import plain
from rankq.trainer.io.reading import Database, TextFile, one_row

_SAMPLE = 10_000  # cells of a column, to tell what it holds
_FORMS_OF_TIME = {  # the best first
    "unix": f"^{NUMBER}$",
    "moment": f"{DATE}.*[0-9]:[0-9]",
    "date": DATE,
    "clock": "^[0-9][0-9]?:[0-9]{2}",
}
_OF_A_VARIANT = "variant", "option", "image"


def arrange(
    db: Database, table: TextFile, kind: Kind, chosen: Mapping[str, str]
) -> tuple[TextFile, dict[str, int]]:
    """The table, with any columns that had to be made, and each field's column number."""
    if kind.is_exported(table.header):
        return table, kind.match(table.header, chosen)
    table = _with_nested(db, table, kind, chosen)
    if "timestamp" in kind.fields:
        table, chosen = _with_date_and_clock(db, table, kind, chosen)
    mapping = kind.match(table.header, chosen, partial(_best, db, table))
    if kind is columns.ITEMS and (handle := parent_column(table.header, mapping)) is not None:
        shared = [n for n, name in enumerate(table.header) if not plain(name).startswith(_OF_A_VARIANT)]
        _fill_in(db, table, handle, [n for n in shared if n not in (handle, mapping["item_id"])])
    if "order_status" in mapping and "order_id" in mapping:
        _fill_in(db, table, mapping["order_id"], [mapping["order_status"]])
    return table, mapping


def parent_column(header: Sequence[str], mapping: Mapping[str, int]) -> int | None:
    """The column that names a variant's product, whose fields are written on its first row only."""
    handles = (n for n, name in enumerate(header) if plain(name) in ("handle", "urlhandle"))
    return next((n for n in handles if n != mapping["item_id"]), None)


def _with_nested(db: Database, table: TextFile, kind: Kind, chosen: Mapping[str, str]) -> TextFile:
    header = table.header
    ids = [n for field in kind.required for n in kind.fitting(field, header, chosen)]
    has_path = any("." in name and name not in header for name in chosen.values())
    if kind.is_header(header, chosen) and not has_path and not nested.holds_json(db, table, ids):
        return table
    paths = {name: [steps] for name, steps in nested.paths(db, table).items()}
    # A column of objects, or of lists, gives way to what is in it.
    opened = {steps[0] for (steps,) in paths.values()}
    names = ["" if n in opened else name for n, name in enumerate(header)] + list(paths)
    if not kind.is_header(names, chosen):
        kind.match([name for name in names if name], chosen)  # its error lists the paths
    id_names = [names[n] for field in kind.required for n in kind.fitting(field, names, chosen)]
    parent = id_names[-1].rpartition(".")[0]
    if kind is columns.EVENTS and "item_id" not in chosen:
        _merge_lines(paths, id_names[-1])
        names += [name for name in paths if name not in names]
    wanted = {names[n] for n in kind.candidates(names, chosen)} | set(chosen.values())
    if kind is not columns.EVENTS and parent:
        wanted |= {name for name in paths if name.rpartition(".")[0] == parent}  # its attributes
    made = {
        # Tags stay one list.
        name: [steps if name in id_names or steps[-1] is not None else steps[:-1] for steps in ways]
        for name, ways in paths.items()
        if name in wanted and (name in id_names or name not in header)
    }
    header = ["" if n in opened and (name in made or n in ids) else name for n, name in enumerate(header)]
    return nested.with_columns(db, table._replace(header=header), made)


def _merge_lines(paths: dict[str, list[nested.Steps]], item: str) -> None:
    """Where a view has `a.sku` and an order `a.lines.sku`, the fields of the lines count as those of `a`."""
    parent, _, key = item.rpartition(".")
    pattern = rf"{re.escape(parent)}\.[^.]+\.{re.escape(key)}"
    lists = [name for name, (steps,) in paths.items() if re.fullmatch(pattern, name) and None in steps]
    if len(lists) == 1:
        lines = lists[0].removesuffix(key)
        for name in [name for name in paths if name.startswith(lines)]:
            paths.setdefault(f"{parent}.{name.removeprefix(lines)}", [])[:0] = paths[name]


def _with_date_and_clock(
    db: Database, table: TextFile, kind: Kind, chosen: Mapping[str, str]
) -> tuple[TextFile, Mapping[str, str]]:
    """A date beside a time of day becomes one column, named as --columns names it: Date+Time."""
    header, given = table.header, chosen.get("timestamp", "")
    pair = [n for name in given.split("+") for n in columns.named(name.strip(), header)[:1]]
    if len(pair) != 2 or given in header:
        rivals = kind.fitting("timestamp", header, chosen)
        forms = {n: _form_of_time(db, table, n) for n in rivals} if len(rivals) > 1 else {}
        pair = [n for form in ("date", "clock") for n in forms if forms[n] == form]
        if sorted(filter(None, forms.values())) != ["clock", "date"]:
            return table, chosen
        given = "+".join(header[n] for n in pair)
    date, clock = (f"c{n}" for n in pair)
    sheet_day = f"regexp_full_match({date}, '[0-9]{{5}}')"
    day = f"if({sheet_day}, (DATE '1970-01-01' + ({date}::INT - {SHEET_EPOCH}))::VARCHAR, {date})"
    joined = f"if({cells.is_missing(date)} OR {cells.is_missing(clock)}, {day}, {day} || ' ' || {clock})"
    db.execute(
        f"""CREATE OR REPLACE TABLE {table.name} AS
        SELECT * EXCLUDE (broken), {joined} AS c{len(header)}, broken FROM {table.name}"""
    )
    header = ["" if n in pair else name for n, name in enumerate(header)]
    return table._replace(header=[*header, given]), {**chosen, "timestamp": given}


def _best(db: Database, table: TextFile, field: str, rivals: list[int]) -> list[int]:
    """Those of the rival columns that no other is plainly better than."""
    if field in ("timestamp", "created_at"):
        worst_first = [None, *reversed(_FORMS_OF_TIME)]
        merits = [worst_first.index(_form_of_time(db, table, n)) for n in rivals]
    elif field == "type":
        merits = [_meanings(db, table, n) for n in rivals]
    else:
        return rivals
    return [n for n, merit in zip(rivals, merits, strict=True) if merit == max(merits)]


def _form_of_time(db: Database, table: TextFile, column: int) -> str | None:
    forms = " ".join(f"WHEN regexp_matches(cell, '{form}') THEN '{n}'" for n, form in _FORMS_OF_TIME.items())
    filled = f"NOT {cells.is_missing(f'c{column}')} LIMIT {_SAMPLE}"
    # A small number is a year, an hour or a spreadsheet's day.
    form: str | None = one_row(
        db,
        f"""SELECT mode(CASE WHEN regexp_full_match(cell, '{COMPACT}')
                             THEN if(strlen(cell) = 8, 'date', 'moment')
                             WHEN try_cast(cell AS DOUBLE) < 1e6 THEN 'date' {forms} END)
        FROM (SELECT c{column} AS cell FROM {table.name} WHERE {filled})""",
    )[0]
    return form


def _meanings(db: Database, table: TextFile, column: int) -> int:
    """How many kinds of event a column tells apart. `track` and `interaction` are none."""
    query = f"SELECT lower(c{column}) FROM {table.name} GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 100"
    names = [name for (name,) in db.execute(query).fetchall() if name]
    return len({meaning_of(name) for name in names if meaning_of(name) is not Meaning.VIEW or "view" in name})


def _fill_in(db: Database, table: TextFile, parent: int, shared: Sequence[int]) -> None:
    """An empty cell takes the first that is filled among the rows of its parent."""
    if shared:
        firsts = ", ".join(f"arg_min(c{n}, rowid) AS first{n}" for n in shared)
        db.execute(
            f"""UPDATE {table.name} SET {", ".join(f"c{n} = coalesce(c{n}, first{n})" for n in shared)}
            FROM (SELECT c{parent} AS parent, {firsts} FROM {table.name} WHERE broken IS NULL GROUP BY 1)
            WHERE c{parent} = parent"""
        )
