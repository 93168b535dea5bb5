"""An arm's rules stand where they will once adopted."""

import pytest

from rankq import InvalidInput
from rankq.shared.serving.rules import default_rules
from rankq.workflows import experimenting
from tests.support.site import ids

ASKED = [
    {},
    {"placement": "home"},
    {"placement": "home", "kind": "again"},
    {"placement": "cart", "exclude": ["i3"], "pins": ["i5"], "caps": {"seller": 3}},
    {"placement": "home", "filters": {"seller": {"not": "s1"}}},
    {"placement": "home", "filters": {"seller": ["s0", "s3"]}},
    {"placement": "home", "use_defaults": False},
]


@pytest.fixture
def market(site):
    site.client.put_items({"item_id": f"i{n}", "seller": f"s{n % 4}"} for n in range(120))
    return site


def try_rules(site, rules, placement=None):
    experimenting.start(site.store, "rules", 0.999, rules=rules, placement=placement)
    assert site.client.arm("u1") == "rules"


def lists(site):
    site.worker.scorer.releases.refresh(site.store.model)
    return [ids(site.answer({"user_id": "u1", "shown": False, "at": 2e9, **own})) for own in ASKED]


@pytest.mark.parametrize("placement", [None, "home"])
@pytest.mark.parametrize(
    "rules",
    [
        {"filters": {"seller": ["s1", "s2"]}},
        {"filters": {"seller": {"not": "s0"}}},
        {"caps": {"seller": 2}, "pins": ["i8"], "exclude": ["i2"], "exclude_seen": True},
    ],
)
def test_what_is_adopted_is_what_was_tried(market, rules, placement):
    market.client.set_default_rules(exclude=["i1"], pins=["i9"])
    market.client.set_default_rules(placement="home", caps={"seller": 4}, exclude_seen=["purchase"])
    before = lists(market)
    try_rules(market, rules, placement)
    tried = lists(market)
    experimenting.promote(market.store)
    assert lists(market) == tried != before


def test_two_not_filters_are_adopted_as_one_and_one_beside_another_kind_is_refused(market):
    market.client.set_default_rules(filters={"seller": {"not": "s0"}})
    try_rules(market, {"filters": {"seller": {"not": ["s1"]}}})
    experimenting.promote(market.store)
    try_rules(market, {"filters": {"seller": "s2"}})
    with pytest.raises(InvalidInput, match="cannot be joined"):
        experimenting.promote(market.store)
    assert market.client.default_rules() == {"filters": {"seller": {"not": ["s1", "s0"]}}}


def test_no_request_fails_when_the_arms_attribute_is_gone_and_status_warns(site):
    site.client.put_items([{"item_id": "i1", "margin": 3}])
    try_rules(site, {"boosts": [{"attribute": "margin", "factor": 2}], "caps": {"margin": 1}})
    site.client.put_items([{"item_id": "i1", "margin": None}])
    assert len(site.answer({"user_id": "u1"}).items) == 10
    [warning] = default_rules.warnings(site.store)
    assert "experiment" in warning and "margin" in warning


def test_the_arms_filters_hold_in_the_fallback(market):
    try_rules(market, {"filters": {"seller": "s2"}})
    result = market.client.recommend("u1", timeout=0, fallback=True)
    assert {int(item_id[1:]) % 4 for item_id in ids(result)} == {2}


def test_an_arm_on_one_placement_does_not_reach_latest(site):
    try_rules(site, {"pins": ["i119"]}, "home")
    plain = site.answer({"user_id": "u1"})
    assert site.answer({"user_id": "u1", "placement": "home"}).release.endswith("+rules")
    assert site.client.latest("u1") == plain
