"""Which column holds which field, from the names that exports usually have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rankq.shared.contract.errors import InvalidInput
from rankq.trainer.io.names import (
    LINE_TOTAL,
    MONEY,
    OF_EVENTS,
    OF_ITEMS,
    OF_USERS,
    QUANTITY,
    RATING,
    REVIEW,
    Names,
    plain,
)

CONTEXT = "country", "device", "referrer"
_EXPORTED = "user_id item_id timestamp type value event_id request_id quantity order_id context"
_ALWAYS_EXPORTED = 7  # an export from format 1 ends there


@dataclass(frozen=True)
class Kind:
    name: str
    required: tuple[str, ...]
    fields: Mapping[str, Names]

    def is_header(self, row: Sequence[str], chosen: Mapping[str, str]) -> bool:
        return all(self.fitting(field, row, chosen) for field in self.required)

    @property
    def exported(self) -> list[str]:
        """The columns that `rankq export` starts with."""
        return _EXPORTED.split() if self is EVENTS else list(self.fields)

    def is_exported(self, header: Sequence[str]) -> bool:
        if self is EVENTS:
            return list(header) in (self.exported, self.exported[:_ALWAYS_EXPORTED])
        return list(header[: len(self.fields)]) == self.exported

    def candidates(self, header: Sequence[str], chosen: Mapping[str, str]) -> set[int]:
        return {n for field in self.fields for n in self.fitting(field, header, chosen)}

    def match(
        self,
        header: Sequence[str],
        chosen: Mapping[str, str],
        best: Callable[[str, list[int]], list[int]] = lambda field, rivals: rivals,
    ) -> dict[str, int]:
        """Each field's column number. `chosen` is the user's own mapping, and `best` thins out rivals."""
        if self.is_exported(header) and not self.fields.keys() & chosen:
            # The attributes that follow may have any name.
            return {field: n for n, field in enumerate(self.exported[: len(header)])}
        mapping = {}
        for field in self.fields:
            fitting = self.fitting(field, header, chosen)
            match best(field, fitting) if len(fitting) > 1 else fitting:
                case [column]:
                    mapping[field] = column
                case [one, other, *_]:
                    raise InvalidInput(
                        f"the columns {header[one]!r} and {header[other]!r} both fit {field}. "
                        f"Choose one, as in --columns '{field}={header[one]}'."
                    )
                case _ if field in self.required:
                    raise InvalidInput(
                        f"no column fits {field} among: {', '.join(header)[:600]}. "
                        f"Name it with --columns {field}=NAME. If the file has no header, give one with "
                        "--header, and if its columns are not split, give --delimiter."
                    )
        if self is EVENTS:
            return _settle_money(_settle_lookalikes(mapping, header, chosen), header, chosen)
        return mapping

    def fitting(self, field: str, header: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
        if chosen.get(field) == "":
            return []
        if field in chosen and (own := named(chosen[field], header)):
            return own
        taken = {plain(column) for other, column in chosen.items() if other in self.fields}
        known, whole = self.fields[field], [plain(column) for column in header]
        spellings = [whole, *self._nested_spellings(field, header, chosen)]
        for names in known.tiers:
            free = [name for name in names.split() if name not in taken]
            for spelt in spellings:
                if fitting := [n for n, name in enumerate(spelt) if name in free and whole[n] not in taken]:
                    return [min(fitting, key=lambda n: free.index(spelt[n]))] if known.first_wins else fitting
        return []

    def _nested_spellings(
        self, field: str, header: Sequence[str], chosen: Mapping[str, str]
    ) -> list[list[str]]:
        """`a.products.id` as `productid`, and `a.rating` as `rating` if `a` holds an id too."""
        paths = [name.split(".") for name in header]
        depths = sorted({len(path) for path in paths} - {1})
        if not depths:
            return []
        if field in self.required:
            if any(plain(name) in " ".join(self.fields[field].tiers[:2]).split() for name in header):
                return []
            last = [plain(path[-1]) for path in paths]
            last_two = [plain("".join(path[-2:-1]).removesuffix("s") + path[-1]) for path in paths]
            return [
                [name if len(path) == depth else "" for name, path in zip(spelt, paths, strict=True)]
                for depth in depths
                for spelt in (last, last_two)
            ]
        ids = [paths[n] for required in self.required for n in self.fitting(required, header, chosen)]
        beside = [path[:end] for path in ids for end in range(1, len(path))]
        return [
            [plain(path[-1]) if len(path) == depth and path[:-1] in beside else "" for path in paths]
            for depth in depths
        ]


def _settle_lookalikes(
    mapping: dict[str, int], header: Sequence[str], chosen: Mapping[str, str]
) -> dict[str, int]:
    """Drop a review's title and an order's tags, which are not the item's."""
    name = {field: plain(header[column]) for field, column in mapping.items()}
    names = [plain(column) for column in header]
    if name["item_id"].startswith("lineitem") and "name" in names and "order_id" not in chosen:
        mapping.setdefault("order_id", names.index("name"))  # as Shopify calls an order's number
    unused = {
        "title": name.get("title") == "title" and "value" in name and set(names) & set(REVIEW.split()),
        "tags": name.get("tags") == "tags" and "order_id" in mapping,
        "visitor_id": mapping.get("visitor_id") == mapping["user_id"] or "user_id" in chosen,
        "order_status": "type" in mapping
        or (name.get("order_status") == "status" and not mapping.keys() & {"quantity", "order_id"}),
    }
    return {field: n for field, n in mapping.items() if not unused.get(field) or chosen.get(field)}


def _settle_money(
    mapping: dict[str, int], header: Sequence[str], chosen: Mapping[str, str]
) -> dict[str, int]:
    """Drop the columns that only look like a line's money. One that the user chose always stays."""
    name = {field: plain(header[column]) for field, column in mapping.items()}
    if name.get("value") in QUANTITY.split():
        mapping["quantity"] = mapping.pop("value")
    unused = set()
    if "quantity" not in mapping:
        unused |= {"price", "total"}
    elif name.get("value") not in f"{MONEY} {RATING}".split():
        unused.add("value")
    if chosen.get("price") or chosen.get("total"):
        unused |= {"value", "price", "total"}
    if "price" in mapping and name.get("total") not in LINE_TOTAL.split():
        unused.add("total")  # it may be the whole order's
    return {field: column for field, column in mapping.items() if field not in unused or chosen.get(field)}


def named(name: str, header: Sequence[str]) -> list[int]:
    exact = [n for n, column in enumerate(header) if column == name]
    return exact or [n for n, column in enumerate(header) if plain(column) == plain(name)]


EVENTS = Kind("events", ("user_id", "item_id"), OF_EVENTS)
ITEMS = Kind("items", ("item_id",), OF_ITEMS)
USERS = Kind("users", ("user_id",), OF_USERS)

REST = "rankq:attributes"  # a column with the rarer attributes, as a JSON object
MOST_ATTRIBUTE_COLUMNS = 200  # past these, attributes go there
CONTENT = "description", "vector"  # attributes that --columns can name
FIELDS = (*EVENTS.fields, "rating", "created_at", "available", *CONTENT)
_KNOWN = " ".join(tier for of in (OF_EVENTS | OF_ITEMS).values() for tier in of.tiers).split()


def may_be_field(name: str, chosen: Mapping[str, str]) -> bool:
    heads = (plain(part) for column in chosen.values() for part in (column, column.partition(".")[0]))
    return plain(name) in _KNOWN or plain(name) in (*CONTENT, *heads)
