import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankq import InvalidInput
from tests.support.site import ids


def test_a_placements_rules_lie_between_the_models_and_the_requests(site):
    def first(**fields):
        return ids(site.answer({"user_id": "new", "n": 200, **fields}))

    assert {"i1", "i2"} < set(first(placement="cart"))
    site.client.set_default_rules(placement="cart", exclude=["i2"], pins={"i7": 3})
    site.client.set_default_rules(exclude=["i1"], pins={"i7": 1})
    cart, home = first(placement="cart"), first(placement="home")
    assert not {"i1", "i2"} & set(cart) and cart[2] == "i7"
    assert {"i1", "i2"} & set(home) == {"i2"} and home[0] == "i7"
    assert first(placement="cart", pins={"i7": 5})[4] == "i7"
    assert {"i1", "i2"} < set(first(placement="cart", use_defaults=False))
    site.client.set_default_rules(placement="cart")
    assert set(first(placement="cart")) == set(home)


def test_they_hold_with_no_worker_and_leave_the_stored_list_alone(site):
    home = site.answer({"user_id": "u1", "placement": "home"})
    site.client.set_default_rules(placement="home", exclude=ids(home)[:1])
    assert ids(site.client.result(home.request_id)) == ids(home)[1:]
    stand_in = site.client.recommend("u1", placement="home", timeout=0, fallback=True)
    assert ids(stand_in)[:9] == ids(home)[1:]
    site.answer({"user_id": "u1", "placement": "home"})
    assert ids(site.client.latest("u1")) == ids(home)


def test_writers_of_different_placements_lose_nothing_up_to_the_limit(site):
    def put(number):
        site.client.set_default_rules(placement=f"p{number}", exclude=[number])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(100)))
    assert all(site.client.default_rules(placement=f"p{n}") == {"exclude": [str(n)]} for n in range(100))
    with pytest.raises(InvalidInput, match="100 placements"):
        put(100)
    with pytest.raises(InvalidInput, match="placement"):
        site.client.set_default_rules(placement=" ", exclude=["i1"])
    assert site.client.default_rules() == {}


def test_the_command_sets_them_and_status_warns_of_a_lost_attribute(site, command):
    site.client.put_items([{"item_id": "i1", "maker": "a"}])
    shown = command("rules", "--placement", "cart", "--set", '{"caps": {"maker": 1}}')
    assert json.loads(shown.stdout) == site.client.default_rules(placement="cart") == {"caps": {"maker": 1}}
    assert "cart" in command("rules", "--clear").stderr
    site.client.put_items([{"item_id": "i1", "maker": None}])
    assert "placement 'cart': no item has a value of 'maker'" in command("status").stdout
