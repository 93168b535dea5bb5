"""A CSV, TSV, Parquet or JSON lines file as a DuckDB table of text."""

import glob
import gzip
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb

from rankq.shared.errors import InvalidInput
from rankq.trainer.files.cells import PADDING, literal, unguard
from rankq.trainer.files.options import ReadOptions

Database = duckdb.DuckDBPyConnection
IsHeader = Callable[[Sequence[str]], bool]

MOST_COLUMNS = 2_000
_HEADER_WITHIN = 30  # rows
_SPARE = 3  # cells read past the header's last, to notice a row that is too long
_table_numbers = count()


class Table(NamedTuple):
    """Column n is `c{n}`: trimmed text, or NULL. `broken` holds the text of a row that could not be split."""

    name: str
    header: list[str]
    path: Path


class _Rows(NamedTuple):
    """A file's columns, with the SQL that reads them."""

    header: list[str]
    source: str
    cells: list[str]
    broken: str = "NULL::VARCHAR"
    typed: frozenset[int] = frozenset()  # cells that are numbers already
    delimiter: str = ""


@contextmanager
def database() -> Iterator[Database]:
    with TemporaryDirectory(prefix="rankq-") as spill:
        settings: dict[str, Any] = {"temp_directory": spill, "autoinstall_known_extensions": False}
        with duckdb.connect(config=settings) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield db
            except duckdb.Error as error:
                raise InvalidInput(f"The files cannot be read: {_cause(error)}.") from None


def one_row(db: Database, query: str) -> tuple[Any, ...]:
    return db.execute(query).fetchall()[0]


def read_table(
    db: Database, path: Path, options: ReadOptions, is_header: IsHeader = any, lazy: bool = False
) -> Table:
    """The header is the first row that `is_header` accepts. Rows above it and empty rows are left out.

    A `lazy` table is a view with no `rowid`, in which Parquet's numbers stay numbers. Query it
    within `blamed_on(path)`.
    """
    name = f"file_{next(_table_numbers)}"
    with blamed_on(path):
        rows = _open(db, path, options, is_header, keep_numbers=lazy)
        if len(rows.header) > MOST_COLUMNS:
            raise InvalidInput(f"it has more than {MOST_COLUMNS:,} columns")
        db.execute(f"CREATE {'VIEW' if lazy else 'TABLE'} {name} AS {_tidied(rows)}")
        if rows.delimiter and not lazy:
            _check_quotes(db, name, rows)
    return Table(name, rows.header, path)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn a failure to read into one line that names the file."""
    try:
        yield
    except (duckdb.Error, OSError, EOFError, UnicodeError, InvalidInput) as error:
        raise InvalidInput(f"{path}: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
        return "this is not text in the expected encoding. Name its own, as in --encoding cp1252 or utf-16"
    return re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0]).rstrip(".")


def _open(db: Database, path: Path, options: ReadOptions, is_header: IsHeader, keep_numbers: bool) -> _Rows:
    if not path.is_file():
        raise InvalidInput("there is no such file")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    packed = path.suffix.lower() == ".gz"
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise InvalidInput(f"rankq does not read {suffix} files. Save or unpack it as CSV")
    if suffix in (".parquet", ".pq"):
        return _parquet(db, _file(_copy(db, path, None) if packed else path), keep_numbers)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(db, _file(_copy(db, path, options.encoding or "utf-8-sig")), lines=suffix != ".json")
    if options.encoding:
        return _csv(db, _file(_copy(db, path, options.encoding)), options, is_header)
    return _csv(db, _file(path) + ", compression='gzip'" * packed, options, is_header)


def _file(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def _copy(db: Database, path: Path, encoding: str | None) -> Path:
    """Unpacked, and in UTF-8: DuckDB knows few encodings. It goes when the database closes."""
    copy = Path(one_row(db, "SELECT current_setting('temp_directory')")[0], f"copy_{next(_table_numbers)}")
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    mode, newline = ("t", "") if encoding else ("b", None)
    with (
        opener(path, f"r{mode}", encoding=encoding, newline=newline) as original,
        copy.open(f"w{mode}", encoding=encoding and "utf-8", newline=newline) as target,
    ):
        shutil.copyfileobj(original, target)
    return copy


def _tidied(rows: _Rows) -> str:
    names = [f"c{n}" for n in range(len(rows.cells))]
    # Trimming by a set of characters is slow, and few cells need it.
    trimmed = [
        name
        if n in rows.typed
        else f"CASE WHEN ascii({name}) BETWEEN 33 AND 126 AND ascii({name}[-1]) BETWEEN 33 AND 126 "
        f"THEN {name} ELSE nullif(trim({name}, {literal(PADDING)}), '') END AS {name}"
        for n, name in enumerate(names)
    ]
    named = ", ".join(f"{cell} AS {name}" for cell, name in zip(rows.cells, names, strict=True))
    return f"""FROM (SELECT {", ".join(trimmed)}, broken
                     FROM (SELECT {named}, {rows.broken} AS broken FROM {rows.source}))
               WHERE {" OR ".join(f"{name} IS NOT NULL" for name in [*names, "broken"])}"""


def _parquet(db: Database, file: str, keep_numbers: bool) -> _Rows:
    source = f"read_parquet({file}, hive_partitioning=false)"
    header, cells, typed = [], [], set()
    for n, (name, kind, *_) in enumerate(db.execute(f"DESCRIBE FROM {source}").fetchall()):
        header.append(name.strip())
        if keep_numbers and re.fullmatch(r"FLOAT|DOUBLE|U?\w*INT(EGER)?", kind):
            typed.add(n)
        nested = re.search(r"\]$|^STRUCT|^MAP", kind)
        cells.append(f"#{n + 1}" if n in typed else f"{'to_json' if nested else ''}(#{n + 1})::VARCHAR")
    return _Rows(header, source, cells, typed=frozenset(typed))


def _json(db: Database, file: str, lines: bool) -> _Rows:
    # Objects, and not records: DuckDB would guess types, and read 01/02/2024 as it pleased.
    layout = "format='newline_delimited', ignore_errors=true" if lines else "format='auto'"
    objects = f"read_json_objects({file}, {layout}, hive_partitioning=false)"
    keys = db.execute(
        f"""SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
                             FROM (SELECT DISTINCT json_keys(json) AS keys FROM {objects}))
        GROUP BY key ORDER BY min(place), key"""
    ).fetchall()
    if not keys:
        raise InvalidInput("it has no rows. Write one JSON object on each line")
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for (key,) in keys)
    return _Rows(
        [key.strip() for (key,) in keys],
        f"(SELECT json, json_extract_string(json, [{pointers}]) AS cells FROM {objects})",
        [f"cells[{n + 1}]" for n in range(len(keys))],
        "CASE WHEN json IS NULL THEN 'not JSON' WHEN json_type(json) != 'OBJECT' THEN json::VARCHAR END",
    )


def _csv(db: Database, file: str, options: ReadOptions, is_header: IsHeader) -> _Rows:
    """Left to itself, DuckDB drops the rows around a title or a ragged row without a word.

    So it is only asked for the separator, and every row is then read as it stands.
    """

    def split(delimiter: str, width: int) -> str:
        # An empty cell is '', so NULL means that the row ended early.
        return f"""read_csv({file}, delim={literal(delimiter)}, quote='"', escape='"', header=false,
            columns={dict.fromkeys((f"r{n}" for n in range(width)), "VARCHAR")}, auto_detect=false,
            nullstr=chr(1), null_padding=true, strict_mode=false, parallel=false, hive_partitioning=false)"""

    def start(delimiter: str) -> tuple[list[str], int, str]:
        top = db.execute(f"FROM {split(delimiter, MOST_COLUMNS + 1)} LIMIT {_HEADER_WITHIN}").fetchall()
        return *_find_header(list(map(_filled, top)), options, is_header), delimiter

    starts = map(start, [options.delimiter] if options.delimiter else _sniffed(db, file))
    header, above, delimiter = max(starts, key=lambda found: (is_header(found[0]), len(found[0])))
    if not header:
        raise InvalidInput("it is empty")
    cells = [f"r{n}" for n in range(len(header) + _SPARE)]
    row = f"concat_ws({literal(delimiter)}, {', '.join(cells)})"
    broken = f"""CASE WHEN {cells[-_SPARE - 1]} IS NULL OR trim(concat({", ".join(cells[-_SPARE:])})) != ''
        THEN if(trim({row}, {literal(PADDING + delimiter)}) = '', NULL, {row}) END"""
    source = f"(FROM {split(delimiter, len(cells))} OFFSET {above})"
    return _Rows(list(map(unguard, header)), source, cells[:-_SPARE], broken, delimiter=delimiter)


def _sniffed(db: Database, file: str) -> list[str]:
    """The sniffer sees past ragged rows when it ignores errors, and past a title when it does not."""
    sniffs = " UNION ".join(
        f"SELECT if(len(Columns) > 1, Delimiter, ',') "
        f"FROM sniff_csv({file}, all_varchar=true, strict_mode=false, ignore_errors={lax})"
        for lax in (True, False)
    )
    return [delimiter for (delimiter,) in db.execute(f"{sniffs} ORDER BY 1").fetchall()]


def _filled(cells: Sequence[str | None]) -> list[str]:
    """A row up to its last cell that holds something."""
    row = [(cell or "").strip(PADDING) for cell in cells]
    return row[: max((n + 1 for n, cell in enumerate(row) if cell), default=0)]


def _find_header(top: list[list[str]], options: ReadOptions, is_header: IsHeader) -> tuple[list[str], int]:
    """The column names, and how many rows come before the data."""
    for number, row in enumerate(top, 1):
        if is_header(row):
            return row, number
    for given in options.headers:
        if is_header(given):
            return list(given), 0
    # The caller's error quotes the likeliest row.
    widest = max(top, key=len, default=[])
    return widest, top.index(widest) + 1 if widest else 0


def _check_quotes(db: Database, name: str, rows: _Rows) -> None:
    """An unclosed quote makes one cell of the rows after it, and they would go uncounted."""
    text = f"concat({', '.join(f'c{n}' for n in range(len(rows.header)))})"
    is_row = f"len(string_split(line, {literal(rows.delimiter)})) = {len(rows.header)}"
    swallowing = db.execute(
        f"""SELECT rowid + 1 FROM (
            SELECT rowid, broken, string_split({text}, chr(10))[2:] AS lines,
                   len(list_filter(lines, lambda line: {is_row})) AS swallowed
            FROM {name} WHERE contains({text}, chr(10)))
        WHERE swallowed >= if(broken IS NULL, 2, 1) AND 2 * swallowed >= len(lines) LIMIT 1"""
    ).fetchall()
    if swallowing:
        raise InvalidInput(
            f'row {swallowing[0][0]:,} opens a quote (") that swallows the next rows. Close it'
        )
