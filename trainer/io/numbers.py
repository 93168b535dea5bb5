"""Numbers as people write them: with a decimal comma, grouped thousands or a currency sign."""

from rankq.shared.contract.errors import InvalidInput
from rankq.trainer.io.options import ReadOptions
from rankq.trainer.io.reading import Database, TextFile, one_row

CURRENCIES = "$€£¥₹"
_SPACES = " \xa0\u202f\u2019"


def _pattern(decimal: str) -> str:
    grouping = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"[-+]?(?:[{CURRENCIES}] ?)?{digits}(?:[{_SPACES}]?[{CURRENCIES}])?"


def looks_numeric(cell: str) -> str:
    return f"regexp_full_match({cell}, '{_pattern('.')}|{_pattern(',')}')"


def as_number(db: Database, table: TextFile, column: int, options: ReadOptions) -> str:
    """SQL for the column's finite numbers, and NULL for all else."""
    cell = f"c{column}"
    usual = options.decimal or _decimal_mark(db, table, column)
    readings = ""
    for mark in usual, "," if usual == "." else ".":
        plain = f"replace(regexp_replace({cell}, '[^-+0-9eE{mark}]', '', 'g'), ',', '.')"
        readings += f" WHEN regexp_full_match({cell}, '{_pattern(mark)}') THEN {plain}"
    number = f"try_cast(CASE WHEN regexp_full_match({cell}, '-?[0-9]+') THEN {cell} {readings} END AS DOUBLE)"
    return f"nullif(nullif({number}, 'inf'::DOUBLE), '-inf'::DOUBLE)"


def _decimal_mark(db: Database, table: TextFile, column: int) -> str:
    """The mark that the column's clear cases show, which settles those like 1,234."""
    cell = f"c{column}"
    point, comma = (f"regexp_full_match({cell}, '{_pattern(mark)}')" for mark in ".,")
    points, commas, unclear = one_row(
        db,
        f"""SELECT count(*) FILTER ({point} AND NOT {comma}), count(*) FILTER ({comma} AND NOT {point}),
                   min({cell}) FILTER (contains({cell}, ',') AND {point} AND {comma})
        FROM (SELECT DISTINCT {cell} FROM {table.name} WHERE broken IS NULL)""",
    )
    if unclear and points == commas:
        raise InvalidInput(
            f"{table.path}: in column {table.header[column]!r}, the comma in {unclear} may mark decimals "
            "or thousands. Give the decimal mark: --decimal , or --decimal ."
        )
    return "," if commas > points else "."
