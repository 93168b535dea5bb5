import random
from collections import Counter

import pytest

from rankq.trainer.events.hindsight import without_hindsight
from tests.support.event_logs import fit, log_of, shop_rows, stock

SHOP, ROWS = shop_rows(users=500, items=400, events=10_000)
SOLD, LATELY = (Counter(row[1] for row in rows) for rows in (ROWS, ROWS[-1_500:]))
PLAIN = [{"item_id": f"i{n}", "price": SHOP.price_of(f"i{n}"), "shelf": f"s{n % 12}"} for n in range(400)]
TELLING = {
    "total_sold": SOLD.__getitem__,
    "last_sold": lambda item: max((row[2] for row in ROWS if row[1] == item), default=None),
    "badge": lambda item: "bestseller" if LATELY[item] > 4 else "none",
}


@pytest.mark.parametrize("name", TELLING)
def test_an_attribute_that_tells_later_events_is_left_out_and_the_others_stay(name):
    items = [
        item | {name: TELLING[name](item["item_id"]), "size": random.Random(n).random()}
        for n, item in enumerate(PLAIN)
    ]
    log, telling = without_hindsight(log_of(ROWS, items))
    assert telling == [name]
    assert log.item_fields[0].keys() == {"price", "shelf", "size"}


def test_a_total_of_sales_does_not_flatter_the_hold_out():
    totals = [item | {"total_sold": SOLD[item["item_id"]]} for item in PLAIN]
    plain, told = (fit(stock(ROWS, items))[0].evaluation for items in (PLAIN, totals))
    assert told["contenders"] == plain["contenders"]
    assert "total_sold" in told["notes"][-1]
