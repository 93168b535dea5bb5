"""A CSV, TSV, Parquet or JSON lines file as a DuckDB table of text."""

import glob
import gzip
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from rankq.shared.contract.errors import InvalidInput
from rankq.trainer.io import formats, quotes
from rankq.trainer.io.cells import PADDING, literal
from rankq.trainer.io.formats import MOST_COLUMNS, FileColumns, IsHeader
from rankq.trainer.io.options import ReadOptions
from rankq.trainer.io.scratch import swept_folder, unnamed_file

Database = duckdb.DuckDBPyConnection

_table_numbers = count()


class TextFile(NamedTuple):
    """Column n is `c{n}`: trimmed text, or NULL. `broken` holds the text of a row that could not be split."""

    name: str
    header: list[str]
    path: Path
    delimiter: str

    @property
    def placed(self) -> str:
        """SQL for the rows, each with its number as `place`."""
        return f"(SELECT *, rowid AS place FROM {self.name})"


@contextmanager
def database() -> Iterator[Database]:
    with swept_folder() as spill:
        settings: dict[str, Any] = {
            "temp_directory": str(spill),
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,  # it goes by path, and unnamed files reuse theirs
        }
        with duckdb.connect(config=settings) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield db
            except duckdb.Error as error:
                raise InvalidInput(f"The files cannot be read: {_cause(error)}.") from None


def one_row(db: Database, query: str) -> tuple[Any, ...]:
    return db.execute(query).fetchall()[0]


def read_table(db: Database, path: Path, options: ReadOptions, is_header: IsHeader) -> TextFile:
    """The header is the first row that `is_header` accepts. Rows above it and empty rows are left out."""
    with blamed_on(path), ExitStack() as copies:
        return _create(db, "TABLE", path, _open(db, path, options, is_header, copies, keep_numbers=False))


@contextmanager
def view_table(db: Database, path: Path, options: ReadOptions, is_header: IsHeader) -> Iterator[TextFile]:
    """As `read_table`, but each query reads the file. It has no `rowid`, and Parquet keeps its numbers."""
    with blamed_on(path), ExitStack() as copies:
        yield _create(db, "VIEW", path, _open(db, path, options, is_header, copies, keep_numbers=True))


def _create(db: Database, kind: str, path: Path, rows: FileColumns) -> TextFile:
    if len(rows.header) > MOST_COLUMNS:
        raise InvalidInput(f"it has more than {MOST_COLUMNS:,} columns")
    name = f"file_{next(_table_numbers)}"
    db.execute(f"CREATE {kind} {name} AS {_tidied(rows)}")
    return TextFile(name, rows.header, path, rows.delimiter)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn a failure to read into one line that names the file."""
    try:
        yield
    except (duckdb.Error, OSError, EOFError, zlib.error, UnicodeError, InvalidInput) as error:
        raise InvalidInput(f"{path}: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
        return (
            "this is not text in the expected encoding. Name its own, as in --encoding cp1252 or utf-16. "
            "If it is packed or Parquet, end its name in .gz or .parquet"
        )
    if "Maximum line size" in str(error):
        return "a row is longer than 2 MB"
    return re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0]).rstrip(".")


def _open(
    db: Database, path: Path, options: ReadOptions, is_header: IsHeader, copies: ExitStack, keep_numbers: bool
) -> FileColumns:
    if not path.is_file():
        raise InvalidInput("there is no such file")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    packed = path.suffix.lower() == ".gz"
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise InvalidInput(f"rankq does not read {suffix} files. Save or unpack it as CSV")
    if suffix in (".parquet", ".pq"):
        return formats.parquet(db, _file(_copy(copies, path, None) if packed else path), keep_numbers)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return formats.json(
            db, _file(_copy(copies, path, options.encoding or "utf-8-sig")), lines=suffix != ".json"
        )
    text = _copy(copies, path, options.encoding) if packed or options.encoding else path
    if not text.stat().st_size:
        raise InvalidInput("it is empty")
    delimiter = options.delimiter or formats.separator(text, is_header)
    text = quotes.requote(text, delimiter, copies.enter_context(unnamed_file()))
    return formats.delimited(db, _file(text), delimiter, options, is_header)


def _file(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def _copy(copies: ExitStack, path: Path, encoding: str | None) -> Path:
    """Unpacked, and in UTF-8: DuckDB knows few encodings."""
    copy = copies.enter_context(unnamed_file())
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    mode, newline = ("t", "") if encoding else ("b", None)
    with (
        opener(path, f"r{mode}", encoding=encoding, newline=newline) as original,
        copy.open(f"w{mode}", encoding=encoding and "utf-8", newline=newline) as target,
    ):
        shutil.copyfileobj(original, target)
    return copy


def _tidied(rows: FileColumns) -> str:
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
