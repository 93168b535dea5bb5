"""The names that exports usually give to each field's column."""

import re
from functools import lru_cache


@lru_cache(maxsize=16_384)
def plain(name: str) -> str:
    """Without case, punctuation, or the type that RecBole adds, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


class Names:
    """Tiers of names. A later one may mean something else, so it counts only when no earlier one is there."""

    def __init__(self, *tiers: str, first_wins: bool = False) -> None:
        self.tiers = tiers
        self.first_wins = first_wins  # of two columns that fit, where that is otherwise an error


def _ids(nouns: str) -> str:
    return " ".join(noun + end for noun in nouns.split() for end in ("id", "no", "number", "code", "key"))


_PEOPLE = "user customer visitor member client shopper reviewer listener reader"
_THINGS = "item product movie film article book track song video game content listing recipe anime stock"
_VISITOR = "userpseudoid anonymousid"
_USER = Names(
    _ids(_PEOPLE) + " uid",
    f"{_PEOPLE} {_ids('account household cust')} username",
    f"{_VISITOR} distinctid",
    "sessionid session",
    "email customeremail",
)
_ITEM = Names(
    _ids(_THINGS) + " sku skuid asin isbn iid",
    f"{_ids('artist business post doc document course news')} item product",
    f"{_THINGS} artist",
    "variantsku lineitemsku productsku itemsku aid",
    "items itemids products productids skus",
)
_TITLE = "title " + " ".join(thing + end for thing in _THINGS.split() for end in ("title", "name"))
_TAGS = "tags tag genres genre keywords"
_CREATED = "createdat created createdon createddate creationdate"
RATING = "rating ratings stars bookrating userrating overall starrating reviewrating reviewscore"
REVIEW = "text reviewtext review reviewbody body comment helpfulvote verifiedpurchase"
QUANTITY = "quantity qty"
MONEY = "value eventvalue"
LINE_TOTAL = "linetotal lineitemtotal lineamount linevalue itemtotal itemrevenue salesvalue extendedprice"

OF_EVENTS = {
    "user_id": _USER,
    "visitor_id": Names(_VISITOR, first_wins=True),
    "item_id": _ITEM,
    "timestamp": Names(
        "timestamp time date datetime ts eventtime eventtimestamp eventdate unixtime unixtimestamp "
        "invoicedate orderdate ordertime purchasedate transactiondate transactiontime "
        "transactiontimestamp occurredat ratedat viewedat purchasedat orderedat timestampms "
        "unixreviewtime timeofday invoicetime purchasetime",
        f"{_CREATED} when tdat reviewtime reviewdate",
    ),
    "type": Names("type eventtype event action eventname interactiontype behaviortype", "interaction"),
    "value": Names(f"{MONEY} weight plays playcount {RATING}", "count score listens"),
    "event_id": Names("eventid"),
    "request_id": Names("requestid"),
    "quantity": Names(QUANTITY, "lineitemquantity itemquantity quantityordered", first_wins=True),
    "price": Names("unitprice lineitemprice itemprice priceeach productprice price", first_wins=True),
    "total": Names(LINE_TOTAL, "total totalprice totalamount amount revenue sales", first_wins=True),
    "order_id": Names(_ids("order invoice basket transaction receipt"), "invoice basket", first_wins=True),
    "order_status": Names("financialstatus orderstatus paymentstatus", "status", first_wins=True),
    "context": Names("context", first_wins=True),
    "country": Names("country countrycode geocountry", first_wins=True),
    "device": Names("device devicetype devicecategory", first_wins=True),
    "referrer": Names("referrer referer", first_wins=True),
    "title": Names(_TITLE, "description", "lineitemname"),
    "tags": Names(_TAGS, "category categories"),
}
OF_ITEMS = {
    "item_id": Names(_ITEM.tiers[0], "id", _ITEM.tiers[1], _ITEM.tiers[3], "handle"),
    "title": Names(_TITLE, "name", "description"),
    "tags": Names(_TAGS, "categories"),
    "created_at": Names(_CREATED, "publishedat dateadded addedat"),
    "available": Names("available isavailable", "instock"),
}
OF_USERS = {"user_id": Names(_USER.tiers[0], f"id user {_ids('household account')}")}
