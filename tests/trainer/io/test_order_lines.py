import csv

import pytest

from rankq import Client, InvalidInput
from rankq.trainer.events.training import read_log
from rankq.trainer.io.exporting import export_events


@pytest.fixture
def exported(store, tmp_path):
    def read(*names):
        export_events(store, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open() as file:
            return sorted(tuple(row[name] for name in names) for row in csv.DictReader(file))

    return read


@pytest.mark.parametrize(
    ("header", "cells", "chosen", "line"),
    [
        ("Quantity,UnitPrice", "100,2.08", {}, ("purchase", "208", "100")),
        ("Quantity,UnitPrice", "-2,1.1", {}, ("return", "-2.2", "-2")),
        ("Quantity,UnitPrice", "-2,-1.1", {}, ("return", "-2.2", "-2")),
        ("Quantity,UnitPrice", "2,free", {}, ("purchase", "", "2")),
        ("qty", "100", {}, ("purchase", "", "100")),
        ("qty,weight", "3,500", {}, ("purchase", "", "3")),
        ("qty,value", "3,60", {}, ("purchase", "60", "3")),
        ("qty,total", "3,$60", {}, ("purchase", "60", "3")),
        ("qty,price,sales_value", "3,20,55", {}, ("purchase", "55", "3")),
        ("Lineitem quantity,Lineitem price,Total", "3,20,999", {}, ("purchase", "60", "3")),
        ("n,each", "3,20", {"quantity": "n", "price": "each"}, ("purchase", "60", "3")),
        ("qty,price,paid", "3,20,55", {"total": "paid"}, ("purchase", "55", "3")),
        ("qty,price", "3,20", {"value": "qty"}, ("purchase", "60", "3")),
        ("price", "20", {}, ("", "", "")),
    ],
)
def test_a_lines_value_is_its_money_and_never_its_quantity(load, exported, header, cells, chosen, line):
    load(f"user_id,item_id,{header}\nu,a,{cells}\n", columns=chosen)
    assert exported("type", "value", "quantity") == [line]


def test_training_sees_the_baskets_and_contexts_of_files_and_of_calls(store, load):
    load(
        "user_id,item_id,time,InvoiceNo,order_number,Country,context\n"
        'u,a,1700000001,x,7,DE,\nu,b,1700000002,y,7,DE,"{""device"":""tv""}"\nv,a,1700000003,z,7,,oops\n'
    )
    client = Client(store.redis)
    client.record("u", "c", timestamp=1700000004, quantity=2, order_id=7, context={"country": "DE"})
    client.record("v", "b", timestamp=1700000005)
    log = read_log(store, {})
    assert log.basket.tolist() == [0, 0, 0, 1, -1]
    germany = {"country": "DE"}
    assert [log.contexts[n] for n in log.context] == [germany, germany | {"device": "tv"}, germany, {}, {}]


def test_a_context_is_small_and_flat(store):
    for context in {"a": {"b": 1}}, dict.fromkeys("abcdefghijklmnopq", 1), {"a": "x" * 513}:
        with pytest.raises(InvalidInput, match="context"):
            Client(store.redis).record("u", "a", context=context)
