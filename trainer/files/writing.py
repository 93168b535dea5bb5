"""The one way that rankq writes CSV: text stays text in a spreadsheet, and `rankq import` reads it back."""

import csv
import gzip
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from rankq.trainer.files.cells import guard


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """Returns the count of rows. The file appears whole or not at all; a name ending in .gz packs it."""
    partial = path.with_name(f"{path.name}.partial")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(partial, "wt", encoding="utf-8", newline="") as file:
            written = write_rows(file, header, rows)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return written


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    guarded = lru_cache(2**18)(guard)
    writer = csv.writer(file)
    writer.writerow(map(guard, header))
    written = 0
    for row in rows:
        writer.writerow([guarded(cell) if isinstance(cell, str) else cell for cell in row])
        written += 1
    return written
