"""Which column holds which field, from the names that exports usually have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rankq.shared.contract.errors import InvalidInput


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Names:
    usual: str
    loose: str = ""  # these may mean something else, so they count only when no usual name is there
    last: str = ""  # and these, only when no loose one is
    first_wins: bool = False  # of two columns that fit, where that is otherwise an error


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
_QUANTITY = "quantity qty"
_MONEY = "value eventvalue"
_LINE_TOTAL = "linetotal lineitemtotal lineamount linevalue itemtotal itemrevenue salesvalue extendedprice"
CONTEXT = "country", "device", "referrer"
_EXPORTED = "user_id item_id timestamp type value event_id request_id quantity order_id context"
_ALWAYS_EXPORTED = 7  # an export from format 1 ends there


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
        return _EXPORTED.split() if self is EVENTS else list(self.fields)

    def is_exported(self, header: Sequence[str]) -> bool:
        if self is EVENTS:
            return list(header) in (self.exported, self.exported[:_ALWAYS_EXPORTED])
        return list(header[: len(self.fields)]) == self.exported

    def match(self, header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, int]:
        """Each field's column number. `chosen` is the user's own mapping, from field to column."""
        if self.is_exported(header) and not self.fields.keys() & chosen:
            # The attributes that follow may have any name.
            return {field: n for n, field in enumerate(self.exported[: len(header)])}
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
        return _settle_money(mapping, header, chosen) if self is EVENTS else mapping

    def _fitting(self, field: str, header: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
        if chosen.get(field) == "":
            return []
        if field in chosen and (named := _named(chosen[field], header)):
            return named
        taken = {plain(column) for other, column in chosen.items() if other in self.fields}
        known = self.fields[field]
        for names in known.usual, known.loose, known.last:
            free = [name for name in names.split() if name not in taken]
            if fitting := [n for n, column in enumerate(header) if plain(column) in free]:
                return (
                    [min(fitting, key=lambda n: free.index(plain(header[n])))]
                    if known.first_wins
                    else fitting
                )
        return []


def _settle_money(
    mapping: dict[str, int], header: Sequence[str], chosen: Mapping[str, str]
) -> dict[str, int]:
    """Drop the columns that only look like a line's money. One that the user chose always stays."""
    name = {field: plain(header[column]) for field, column in mapping.items()}
    if name.get("value") in _QUANTITY.split():
        mapping["quantity"] = mapping.pop("value")
    unused = set()
    if "quantity" not in mapping:
        unused |= {"price", "total"}
    elif name.get("value") not in f"{_MONEY} {RATING}".split():
        unused.add("value")
    if chosen.get("price") or chosen.get("total"):
        unused |= {"value", "price", "total"}
    if "price" in mapping and name.get("total") not in _LINE_TOTAL.split():
        unused.add("total")  # it may be the whole order's
    return {field: column for field, column in mapping.items() if field not in unused or chosen.get(field)}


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
        "value": Names(f"{_MONEY} weight plays playcount {RATING}", "count score overall listens"),
        "event_id": Names("eventid"),
        "request_id": Names("requestid"),
        "quantity": Names(_QUANTITY, "lineitemquantity itemquantity quantityordered", first_wins=True),
        "price": Names("unitprice lineitemprice itemprice priceeach productprice price", first_wins=True),
        "total": Names(_LINE_TOTAL, "total totalprice totalamount amount revenue sales", first_wins=True),
        "order_id": Names(
            _ids("order invoice basket transaction receipt"), "invoice basket", first_wins=True
        ),
        "context": Names("context", first_wins=True),
        "country": Names("country countrycode geocountry", first_wins=True),
        "device": Names("device devicetype devicecategory", first_wins=True),
        "referrer": Names("referrer referer", first_wins=True),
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
FIELDS = (*EVENTS.fields, "rating", "created_at", "available", *CONTENT)
