"""The one way that rankq writes CSV: text stays text in a spreadsheet, and `rankq import` reads it back."""

import csv
import gzip
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from rankq.trainer.io.cells import guard

_LONG = 200  # characters, as of a description or a vector, which seldom come twice


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write, so that the file appears whole or not at all. A link, a device or a pipe stays one."""
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    path = path.resolve()
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """Returns the count of rows. A name ending in .gz packs the file."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as target, opener(target, "wt", encoding="utf-8", newline="") as file:
        return write_rows(file, header, rows)


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    remembered = lru_cache(2**18)(guard)

    def guarded(text: str) -> str:
        return remembered(text) if len(text) < _LONG else guard(text)

    writer = csv.writer(file)
    writer.writerow(map(guard, header))
    written = 0
    for row in rows:
        writer.writerow([guarded(cell) if isinstance(cell, str) else cell for cell in row])
        written += 1
    return written
