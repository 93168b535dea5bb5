import time

import pytest

from rankq import Client
from rankq.trainer.io.importing import import_files
from tests.support.served_log import figures, serve
from tests.support.store_contents import events_of


@pytest.fixture
def nightly(store, tmp_path):
    def run(*lines):
        rows = "".join(f"ann,{line},{int(time.time()) + 60 + n}\n" for n, line in enumerate(lines))
        path = tmp_path / "orders.csv"
        path.write_text("user_id,item_id,order_id,quantity,total,timestamp\n" + rows)
        return [import_files(store, [path])[0].stored for _ in range(2)]

    return run


def buy(store, **fields):
    return Client(store.redis).record("ann", "a", type="purchase", order_id="o1", **fields)


@pytest.mark.parametrize("live_first", [True, False])
def test_a_purchase_reported_live_and_by_file_counts_once(store, nightly, live_first):
    serve(store, "r")
    Client(store.redis).record("ann", "a", type="click", request_id="r")
    steps = [lambda: buy(store, value=20, request_id="r"), lambda: nightly("a,o1,1,20")]
    for step in steps if live_first else steps[::-1]:
        step()
    assert [event[3] for event in events_of(store).elements()].count("purchase") == 1
    assert figures(store).overall["value"] == 20


def test_other_lines_orders_and_refunds_are_new(store, nightly):
    buy(store, quantity=2, value=20)
    assert nightly("a,o1,5,45", "a,o1,2,20", "b,o1,1,5", "a,o2,2,20", "a,o1,-1,-10") == [4, 0]
    assert sorted(event[4] for event in events_of(store) if event[1] == "a") == [-1, 2, 2, 5]


def test_a_live_line_sent_twice_is_one_and_another_line_is_not(store):
    lines = [(1, 10), (1, 10), (2, 20)]
    assert [buy(store, quantity=quantity, value=value) for quantity, value in lines] == [True, False, True]
