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
from rankq.trainer.files.cells import PADDING
from rankq.trainer.files.options import ReadOptions

Database = duckdb.DuckDBPyConnection
IsHeader = Callable[[Sequence[str]], bool]

MOST_COLUMNS = 2_000
_HEADER_WITHIN = 30  # rows
_table_numbers = count()

# Left to itself, DuckDB drops the rows around a title or a ragged row. So it is only asked for the
# separator, and every row is then read as it stands. Its sniffer sees past ragged rows when it
# ignores errors, and past a title when it does not.
_SNIFF = "sniff_csv($path, compression=$compression, all_varchar=true, strict_mode=false, ignore_errors={})"
_SEPARATOR = f"""
    SELECT Delimiter FROM (SELECT *, 0 AS n FROM {_SNIFF.format("true")}
                           UNION ALL SELECT *, 1 FROM {_SNIFF.format("false")})
    ORDER BY len(Columns) DESC, n LIMIT 1"""
# An empty cell is '', so NULL means that the row ended early.
_CELLS = """read_csv($path, compression=$compression, delim=$delimiter, columns=$columns, auto_detect=false,
    header=false, quote='"', escape='"', nullstr=chr(1), null_padding=true, strict_mode=false,
    parallel=false, hive_partitioning=false)"""


class Table(NamedTuple):
    """Column n is `c{n}`: trimmed text, or NULL. `broken` holds the text of a row that could not be split."""

    name: str
    header: list[str]
    path: Path


@contextmanager
def database() -> Iterator[Database]:
    with TemporaryDirectory(prefix="rankq-") as spill:
        settings: dict[str, Any] = {"temp_directory": spill, "autoinstall_known_extensions": False}
        with duckdb.connect(config=settings) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield db


def one_row(db: Database, query: str, *parameters: object) -> tuple[Any, ...]:
    return db.execute(query, parameters).fetchall()[0]


def read_table(db: Database, path: Path, options: ReadOptions, is_header: IsHeader = any) -> Table:
    """The header is the first row that `is_header` accepts. Rows above it and empty rows are left out."""
    if not path.is_file():
        raise InvalidInput(f"{path} is not a file.")
    name = f"file_{next(_table_numbers)}"
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise InvalidInput(f"{path}: rankq does not read {suffix} files. Save or unpack it as CSV.")
    try:
        if suffix in (".parquet", ".pq"):
            with _plain(path, None, unpack=True) as source:
                header = _read_parquet(db, name, source["path"])
        elif suffix in (".jsonl", ".ndjson", ".json"):
            with _plain(path, options.encoding or "utf-8-sig") as source:
                header = _read_json(db, name, source["path"], lines=suffix != ".json")
        else:
            with _plain(path, options.encoding) as source:
                header = _read_csv(db, name, source, options, is_header)
    except (duckdb.Error, OSError, EOFError, UnicodeError, LookupError, InvalidInput) as error:
        raise InvalidInput(f"{path}: {_cause(error)}") from None
    if not one_row(db, f"SELECT count(*) FROM {name}")[0] and (not header or is_header(header)):
        raise InvalidInput(f"{path} has no rows.")
    return Table(name, header, path)


@contextmanager
def _plain(path: Path, encoding: str | None, unpack: bool = False) -> Iterator[dict[str, Any]]:
    """DuckDB's arguments for the file, or for a UTF-8 copy of it: DuckDB knows few encodings."""
    packed = path.suffix.lower() == ".gz"
    if not encoding and not (packed and unpack):
        yield {"path": glob.escape(str(path.resolve())), "compression": "gzip" if packed else "none"}
        return
    opener: Any = gzip.open if packed else open
    with TemporaryDirectory(prefix="rankq-") as folder:
        copy = Path(folder, "copy")
        mode, text = ("t", {"newline": ""}) if encoding else ("b", {})
        with (
            opener(path, "r" + mode, encoding=encoding, **text) as original,
            copy.open("w" + mode, encoding=encoding and "utf-8", **text) as target,
        ):
            shutil.copyfileobj(original, target)
        yield {"path": str(copy), "compression": "none"}


def _cause(error: Exception) -> str:
    text = str(error)
    if isinstance(error, UnicodeError) or "Invalid unicode" in text:
        return "this is not text in the expected encoding. Name its own, as in --encoding cp1252 or utf-16."
    return re.sub(r"^[\w ]+ Error: ", "", text.partition("\n")[0]).rstrip(".") + "."


def _create(
    db: Database, name: str, cells: list[str], broken: str, source: str, parameters: dict[str, Any]
) -> None:
    if len(cells) > MOST_COLUMNS:
        raise InvalidInput(f"it has more than {MOST_COLUMNS:,} columns")
    # Trimming by a set of characters is slow, and few cells need it.
    trimmed = [
        f"CASE WHEN ascii(c{n}) BETWEEN 33 AND 126 AND ascii(c{n}[-1]) BETWEEN 33 AND 126 THEN c{n} "
        f"ELSE nullif(trim(c{n}, $padding), '') END AS c{n}"
        for n in range(len(cells))
    ]
    named = "".join(f"{cell} AS c{n}, " for n, cell in enumerate(cells))
    filled = " OR ".join(f"c{n} IS NOT NULL" for n in range(len(cells)))
    db.execute(
        f"""CREATE TABLE {name} AS
        FROM (SELECT {", ".join(trimmed)}, broken FROM (SELECT {named} {broken} AS broken FROM {source}))
        WHERE {filled} OR broken IS NOT NULL""",
        parameters | {"padding": PADDING},
    )


def _read_parquet(db: Database, name: str, path: str) -> list[str]:
    source = "read_parquet($path, hive_partitioning=false)"
    described = db.execute(f"DESCRIBE FROM {source}", {"path": path}).fetchall()
    cells = [
        f"to_json(#{n})::VARCHAR" if re.search(r"\]$|^STRUCT|^MAP", kind) else f"#{n}::VARCHAR"
        for n, (_, kind, *_) in enumerate(described, 1)
    ]
    _create(db, name, cells, "NULL::VARCHAR", source, {"path": path})
    return [column.strip() for column, *_ in described]


def _read_json(db: Database, name: str, path: str, lines: bool) -> list[str]:
    layout = "format='newline_delimited', ignore_errors=true" if lines else "format='auto'"
    source = f"read_json_objects($path, {layout}, hive_partitioning=false)"
    keys = db.execute(
        f"""SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
                             FROM (SELECT DISTINCT json_keys(json) AS keys FROM {source}))
        GROUP BY key ORDER BY min(place), key""",
        {"path": path},
    ).fetchall()
    if not keys:
        raise InvalidInput("it has no rows that are JSON objects. Write one object on each line")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for (key,) in keys]
    broken = "CASE WHEN json IS NULL THEN 'not JSON' WHEN json NOT LIKE '{%' THEN json::VARCHAR END"
    split = f"(SELECT json, json_extract_string(json, $pointers) AS cells FROM {source})"
    cells = [f"cells[{n + 1}]" for n in range(len(keys))]
    _create(db, name, cells, broken, split, {"path": path, "pointers": pointers})
    return [key.strip() for (key,) in keys]


def _read_csv(
    db: Database, name: str, source: dict[str, Any], options: ReadOptions, is_header: IsHeader
) -> list[str]:
    delimiter = options.delimiter or db.execute(_SEPARATOR, source).fetchall()[0][0]

    def arguments(width: int) -> dict[str, Any]:
        return source | {"delimiter": delimiter, "columns": {f"r{n}": "VARCHAR" for n in range(width)}}

    top = db.execute(
        f"SELECT list_value(*COLUMNS(*)) FROM {_CELLS} LIMIT {_HEADER_WITHIN}", arguments(MOST_COLUMNS + 1)
    ).fetchall()
    above, header = _find_header([_filled(cells) for (cells,) in top], options, is_header)
    if not header:
        raise InvalidInput("it is empty")

    last = len(header) - 1
    whole_row = f"concat_ws($delimiter, {', '.join(f'r{n}' for n in range(last + 4))})"
    broken = f"""CASE WHEN (r{last} IS NULL OR trim(concat(r{last + 1}, r{last + 2}, r{last + 3})) != '')
                       AND trim({whole_row}, $padding || $delimiter) != '' THEN {whole_row} END"""
    rows = f"(FROM {_CELLS} OFFSET {above})"
    _create(db, name, [f"r{n}" for n in range(last + 1)], broken, rows, arguments(last + 4))
    _check_quotes(db, name, delimiter, last)
    return header


def _filled(cells: list[str | None]) -> list[str]:
    """A row up to its last cell that holds something."""
    row = [(cell or "").strip(PADDING) for cell in cells]
    return row[: max((n + 1 for n, cell in enumerate(row) if cell), default=0)]


def _find_header(top: list[list[str]], options: ReadOptions, is_header: IsHeader) -> tuple[int, list[str]]:
    """How many rows come before the data, and the column names."""
    given = next((list(header) for header in options.headers if is_header(header)), None)
    for number, row in enumerate(top, 1):
        if is_header(row):
            return number, row
    if given:
        return 0, given
    # The caller's error quotes the likeliest row.
    widest = max(top, key=len, default=[])
    return top.index(widest) + 1 if widest else 0, widest


def _check_quotes(db: Database, name: str, delimiter: str, separators: int) -> None:
    """An unclosed quote makes one cell of the rows after it, and they would go uncounted."""
    swallowed = db.execute(
        f"""SELECT rowid + 1, lines[1] FROM (
            SELECT rowid, broken, string_split(concat(*COLUMNS('^c')), chr(10)) AS lines,
                   len(list_filter(lines[2:], lambda line: len(string_split(line, $1)) = $2 + 1)) AS like_rows
            FROM {name} WHERE contains(concat(*COLUMNS('^c')), chr(10)))
        WHERE like_rows >= if(broken IS NULL, 2, 1) AND 2 * like_rows >= len(lines) - 1 LIMIT 1""",
        [delimiter, separators],
    ).fetchall()
    if swallowed and separators:
        raise InvalidInput(f'row {swallowed[0][0]:,} opens a quote (") that swallows the next rows. Close it')
