"""Times as Unix seconds, from numbers, ISO 8601 and the forms that spreadsheets write."""

import duckdb

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.messages.fields import LAST_TIME
from rankq.trainer.io.cells import is_missing, literal
from rankq.trainer.io.numbers import as_number
from rankq.trainer.io.options import ReadOptions
from rankq.trainer.io.reading import Database, TextFile, one_row

UNIX = "unix"  # as a --time-format, it rules out spreadsheet days

_UNIX_EPOCH_DAY = 25_569  # as spreadsheets count
_SHEET_DAYS = "'32874' AND '73050'"  # 1990 to 2099
_COMPACT = "(19|20)[0-9]{6}([0-9]{4}|[0-9]{6})?"
_DAY_AND_MONTH = r"^([0-9]{1,2})([-/.])([0-9]{1,2})[-/.][0-9]{2}"
_CLOCKS = (
    " %H:%M",
    " %H:%M:%S",
    "",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %H:%M:%S.%f",
    " %H:%M:%S %z",
    " %H:%M %z",
)
_NAMED_MONTHS = ("%d %b", "%d %B", "%b %d", "%B %d", "%a %d %b", "%A %B %d", "%A %d %B")


def as_time(db: Database, table: TextFile, column: int, options: ReadOptions) -> tuple[str, str]:
    """SQL that gives NULL where a cell is no time, and a note if the reading is not the obvious one."""
    cell = f"c{column}"
    if options.time_format and options.time_format != UNIX:
        _check_format(db, options.time_format)
        stated = _in_range(f"epoch(try_strptime({cell}, {literal(options.time_format)}))")
        # A format that fits no cell may be meant for another of the import's files.
        if db.execute(f"SELECT 1 FROM {table.name} WHERE {stated} IS NOT NULL LIMIT 1").fetchall():
            return f"coalesce({stated}, {_iso(cell)})", ""

    # A cast that fails is slow, so each is tried only on cells of its shape.
    filled, plain, days, compact = one_row(
        db,
        f"""SELECT count(*), count(*) FILTER (regexp_full_match({cell}, '[0-9]+(\\.[0-9]*)?')),
            count_if(CASE WHEN regexp_full_match({cell}, '[0-9]{{5}}([.,][0-9]+)?')
                     THEN {cell}[:5] BETWEEN {_SHEET_DAYS} ELSE false END),
            count({_compact(cell)})
        FROM {table.name} WHERE NOT {is_missing(cell)} AND broken IS NULL""",
    )
    if not filled:
        return "NULL::DOUBLE", ""
    number = f"try_cast({cell} AS DOUBLE)" if plain == filled else as_number(db, table, column, options)
    if options.time_format != UNIX and compact > 0.9 * filled:
        return _compact(cell), "year, month and day run together"
    note, numeric = "", _unix(number)
    if options.time_format != UNIX and days > 0.9 * filled:
        note, numeric = "spreadsheet day numbers", _in_range(f"round(({number} - {_UNIX_EPOCH_DAY}) * 86400)")
    if plain == filled:
        return numeric, note
    order = _day_and_month(db, table, column)
    note = note or {"%d %m": "day first", "%m %d": "month first", "": ""}[order]
    return f"coalesce({_iso(cell)}, {numeric}, {_written(cell, order)})", note


def _unix(number: str) -> str:
    """Seconds, or milli-, micro- or nanoseconds: each is too large to be the one before."""
    units = " ".join(f"WHEN {number} <= {LAST_TIME}e{power} THEN 1e{power}" for power in (0, 3, 6, 9))
    return f"CASE WHEN {number} >= -{LAST_TIME} THEN {number} / CASE {units} END END"


def _in_range(seconds: str) -> str:
    return f"CASE WHEN abs({seconds}) <= {LAST_TIME} THEN {seconds} END"


def _iso(cell: str) -> str:
    # Without the test for a year, the cast takes 01/02/24 for the year 1. The one with no zone is faster.
    return f"""CASE WHEN regexp_full_match({cell}, '[12][0-9]{{3}}-[-0-9]+([ T][0-9:.]+)?Z?')
                    THEN epoch(try_cast({cell} AS TIMESTAMP))
                    WHEN regexp_matches({cell}, '^[12][0-9]{{3}}[-/]')
                    THEN epoch(try_cast({cell} AS TIMESTAMPTZ)) END"""


def _compact(cell: str) -> str:
    padded = f"CASE WHEN regexp_full_match({cell}, '{_COMPACT}') THEN rpad({cell}, 14, '0') END"
    return f"epoch(try_strptime({padded}, '%Y%m%d%H%M%S'))"


def _written(cell: str, order: str) -> str:
    # A two-digit year is tried first, since %Y would take it for the first century.
    dates = [f"{start} {year}" for start in (order or "%d %m", *_NAMED_MONTHS) for year in ("%y", "%Y")]
    formats = [date + clock for date in (*dates[:2], "%Y %m %d", *dates[2:]) for clock in _CLOCKS]
    date_part = r"'^(\w+)[-/., ]+(\w+)[-/., ]+(\w+)[,T]?'"
    spaced = (
        rf"regexp_replace(regexp_replace({cell}, '[\s\xa0\x{{202f}}]+', ' ', 'g'), {date_part}, '\1 \2 \3')"
    )
    return _in_range(f"epoch(try_strptime(regexp_replace({spaced}, ' (UTC|GMT)$', ''), {formats}))")


def _day_and_month(db: Database, table: TextFile, column: int) -> str:
    """Their order, from the dates that can only be read one way."""
    cell = f"c{column}"
    day_first, month_first, unclear = one_row(
        db,
        f"""SELECT min({cell}) FILTER ((a BETWEEN 13 AND 31 OR mark = '.') AND b <= 12),
                   min({cell}) FILTER (b BETWEEN 13 AND 31 AND a <= 12),
                   min({cell}) FILTER (a != b AND a BETWEEN 1 AND 12 AND b BETWEEN 1 AND 12)
        FROM (SELECT {cell}, part.a::INT AS a, part.b::INT AS b, part.mark FROM (
            SELECT {cell}, regexp_extract({cell}, '{_DAY_AND_MONTH}', ['a', 'mark', 'b']) AS part
            FROM {table.name} WHERE broken IS NULL AND regexp_matches({cell}, '{_DAY_AND_MONTH}')))""",
    )
    place = f"{table.path}: in column {table.header[column]!r}"
    advice = "Say which with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'."
    if day_first and month_first:
        raise InvalidInput(f"{place}, {day_first} has the day first and {month_first} the month. {advice}")
    if unclear and not day_first and not month_first:
        raise InvalidInput(f"{place}, {unclear} may have the day or the month first. {advice}")
    return "%d %m" if day_first else "%m %d" if month_first else ""


def _check_format(db: Database, time_format: str) -> None:
    try:
        db.execute(f"SELECT try_strptime('', {literal(time_format)})").fetchall()
    except duckdb.Error:
        raise InvalidInput(f"--time-format {time_format} is not a strptime format like '%d/%m/%Y'.") from None
