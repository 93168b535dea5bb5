"""Lines of the report for columns that look important and were not used."""

import re

from rankq.trainer.io.report import Report

# For each kind of file: the option's field, the report's, and what such a column's name looks like.
_LOOKS = {
    "events": (
        ("timestamp", "timestamp", r"(?i:time|date|(^|[\W_])(at|ts|day)$)|[a-z]At$"),
        ("type", "type", r"(?i)type$|action|behaviou?r|activity|^verb$|^kind$"),
        ("rating", "value", r"(?i)rating|stars?$|score|grade|^vote|^liked?$"),
        ("quantity", "quantity", r"(?i)quantity|qty|^units"),
    ),
    "items": (("available", "available", r"(?i)stock|availab|inventory|sold.?out"),),
    "users": (),
}


def unused_columns(report: Report, chosen: set[str]) -> list[str]:
    lines = []
    in_use = report.columns.get("available", "").split(" and ")
    for option, field, looks in _LOOKS[report.kind]:
        is_settled = field in report.columns and (field != "available" or re.search(looks, " ".join(in_use)))
        if not is_settled and not {option, field} & chosen:
            names = [name for name in report.others if re.search(looks, name) and name not in in_use]
            lines += [
                f"{name} is not read as {option}. If it should be, give --columns '{option}={name}'"
                for name in names[:2]
            ]
    return lines
