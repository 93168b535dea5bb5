"""What an events file's other columns say of the type of its rows: ratings, purchases and refunds."""

from rankq.trainer.io import cells
from rankq.trainer.io.names import RATING, plain
from rankq.trainer.io.reading import one_row
from rankq.trainer.io.source import Source

_BEST_SCORE = 10  # a score that goes higher is more likely a count or a strength
_REFUNDED = "'refunded', 'returned', 'wc-refunded'"
_CANCELLED = "'cancelled', 'canceled', 'voided', 'wc-cancelled'"


def fields(source: Source, quantity: str, money: str) -> dict[str, str]:
    """SQL for `type`, and for `money` where a rating of 0 is none."""
    stated = f"lower({cells.as_text(source.cell('type'))})"
    if _holds_ratings(source, money):
        if not _zero_is_no_rating(source, money):
            return {"type": f"coalesce({stated}, 'rating')"}
        return {"type": f"coalesce({stated}, if({money} = 0, '', 'rating'))", "money": f"nullif({money}, 0)"}
    status = f"lower({source.cell('order_status')})"
    undone = f"""CASE WHEN {status} IN ({_REFUNDED}) THEN 'refund'
        WHEN {status} IN ({_CANCELLED}) THEN 'order cancelled' END"""
    if "quantity" not in source.mapping or source.is_export:
        return {"type": f"coalesce({stated}, {undone}, '')"}
    return {"type": f"if({quantity} < 0, 'return', coalesce({stated}, {undone}, 'purchase'))"}


def _holds_ratings(source: Source, value: str) -> bool:
    column, chosen = source.report.columns.get("value"), source.options.columns
    if column is None:
        return False
    name = plain(column.rpartition(".")[2])
    if name in RATING.split() or plain(column) == plain(chosen.get("rating", "")):
        return True
    if name != "score" or "value" in chosen or "type" in source.mapping:
        return False
    query = f"SELECT min({value}) >= 0 AND max({value}) BETWEEN 2 AND {_BEST_SCORE} FROM {source.table.name}"
    if fits := bool(one_row(source.db, query)[0]):
        source.report.notes.append(
            f"{column} was read as ratings. If it is not, give --columns 'value={column}'"
        )
    return fits


def _zero_is_no_rating(source: Source, value: str) -> bool:
    """Book sites write 0 for a book that was read and not rated, and then 0 is the commonest value."""
    if source.options.columns.get("rating"):
        return False
    counts = f"SELECT {value} AS value, count(*) AS times FROM {source.table.name} GROUP BY 1"
    zeros, others, least, best = one_row(
        source.db,
        f"""SELECT max(times) FILTER (value = 0), max(times) FILTER (value != 0), min(value), max(value)
        FROM ({counts})""",
    )
    if not (zeros and others and zeros > others and least == 0 and best > 2):
        return False
    source.report.notes.append(
        f"{zeros:,} rows have the rating 0, more than any other, and are events without a rating. "
        f"If 0 is the worst rating, give --columns 'rating={source.report.columns['value']}'"
    )
    return True
