"""Which column holds which field, from the names that exports usually have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from rankq.shared.contract.errors import InvalidInput


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Names:
    usual: str
    loose: str = ""  # these may mean something else, so they count only when no usual name is there
    last: str = ""  # and these, only when no loose one is


def _ids(nouns: str) -> str:
    return " ".join(noun + end for noun in nouns.split() for end in ("id", "no", "number", "code", "key"))


_PEOPLE = "user customer visitor member client shopper reviewer listener reader"
_THINGS = "item product movie film article book track song video game content listing recipe anime stock"
_USER = Names(
    _ids(_PEOPLE) + " uid", f"{_PEOPLE} {_ids('account household cust')} username", "sessionid session"
)
_ITEM = Names(
    _ids(_THINGS) + " sku skuid asin isbn iid",
    f"{_ids('artist business post doc document course news')} item product",
    f"{_THINGS} artist",
)
_TITLE = "title " + " ".join(thing + end for thing in _THINGS.split() for end in ("title", "name"))
_TAGS = "tags tag genres genre keywords"
_CREATED = "createdat created createdon createddate creationdate"
RATING = "rating ratings stars bookrating userrating"
QUANTITY = "quantity qty"


@dataclass(frozen=True)
class Kind:
    name: str
    required: tuple[str, ...]
    fields: Mapping[str, Names]

    def is_header(self, row: Sequence[str], chosen: Mapping[str, str]) -> bool:
        return all(self._fitting(field, row, chosen) for field in self.required)

    @property
    def exported(self) -> list[str]:
        """The columns that `rankq export` starts with."""
        return [field for field in self.fields if self is not EVENTS or field not in ("title", "tags")]

    def is_exported(self, header: Sequence[str]) -> bool:
        start = header if self is EVENTS else header[: len(self.fields)]
        return list(start) == self.exported

    def match(self, header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, int]:
        """Each field's column number. `chosen` is the user's own mapping, from field to column."""
        if self.is_exported(header) and not self.fields.keys() & chosen:
            # The attributes that follow may have any name.
            return {field: n for n, field in enumerate(self.exported)}
        mapping = {}
        for field in self.fields:
            match self._fitting(field, header, chosen):
                case [column]:
                    mapping[field] = column
                case [one, other, *_]:
                    raise InvalidInput(
                        f"the columns {header[one]!r} and {header[other]!r} both fit {field}. "
                        f"Choose one, as in --columns '{field}={header[one]}'."
                    )
                case _ if field in self.required:
                    raise InvalidInput(
                        f"no column fits {field} among: {', '.join(header)[:200]}. "
                        f"Name it with --columns {field}=NAME. If the file has no header, give one with "
                        "--header, and if its columns are not split, give --delimiter."
                    )
        return mapping

    def _fitting(self, field: str, header: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
        if chosen.get(field) == "":
            return []
        if field in chosen and (named := _named(chosen[field], header)):
            return named
        taken = {plain(column) for other, column in chosen.items() if other in self.fields}
        for names in astuple(self.fields[field]):
            free = set(names.split()) - taken
            if fitting := [n for n, column in enumerate(header) if plain(column) in free]:
                return fitting
        return []


def _named(name: str, header: Sequence[str]) -> list[int]:
    exact = [n for n, column in enumerate(header) if column == name]
    return exact or [n for n, column in enumerate(header) if plain(column) == plain(name)]


EVENTS = Kind(
    "events",
    ("user_id", "item_id"),
    {
        "user_id": _USER,
        "item_id": _ITEM,
        "timestamp": Names(
            "timestamp time date datetime ts eventtime eventtimestamp eventdate unixtime unixtimestamp "
            "invoicedate orderdate ordertime purchasedate transactiondate transactiontime "
            "transactiontimestamp occurredat ratedat viewedat purchasedat orderedat timestampms",
            f"{_CREATED} when tdat reviewtime reviewdate",
        ),
        "type": Names("type eventtype event action eventname interactiontype behaviortype", "interaction"),
        "value": Names(
            f"value eventvalue weight plays playcount {RATING} {QUANTITY}", "count score overall listens"
        ),
        "event_id": Names("eventid"),
        "request_id": Names("requestid"),
        "title": Names(_TITLE, "description"),
        "tags": Names(_TAGS, "category categories"),
    },
)
ITEMS = Kind(
    "items",
    ("item_id",),
    {
        "item_id": Names(_ITEM.usual, "id", _ITEM.loose),
        "title": Names(_TITLE, "name", "description"),
        "tags": Names(_TAGS, "categories"),
        "created_at": Names(_CREATED, "publishedat dateadded addedat"),
        "available": Names("available isavailable", "instock"),
    },
)
USERS = Kind("users", ("user_id",), {"user_id": Names(_USER.usual, f"id user {_ids('household account')}")})

CONTENT = "description", "vector"  # attributes that --columns can name
FIELDS = (*EVENTS.fields, "rating", "quantity", "created_at", "available", *CONTENT)
