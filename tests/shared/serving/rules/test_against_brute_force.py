"""Random rules on a changing catalogue, checked against a plain reading of docs/rules.md."""

from collections import Counter
from random import Random

import pytest

from tests.support.in_memory import InMemoryModel, item_ids

TAGS = ["red", "green", "blue", "sale"]
BRANDS = ["a", "b", "c", "d", "e"]
ITEMS = [f"i{n}" for n in range(400)]  # the first 120 are in the release
STRANGERS = ["x1", "x2", "x3"]


def random_fields(random):
    return {
        "tags": random.sample(TAGS, random.randint(0, 3)),
        "brand": random.choice([*BRANDS, "a", "a", None]),
        "price": random.choice([None, random.randint(1, 9), random.uniform(0, 10)]),
        "available": random.choice([None, True, True, False]),
    }


def random_request(random):
    low = random.randint(0, 7)
    options = {
        "exclude": random.sample(ITEMS + STRANGERS, 40),
        "exclude_seen": random.choice([True, False, ["purchase", "cart"]]),
        "require_tags": random.sample(TAGS, random.randint(1, 2)),
        "exclude_tags": random.sample(TAGS, 1),
        "filters": random.choice(
            [
                {"brand": random.choice(BRANDS)},
                {"brand": random.sample(BRANDS, 3), "price": {"gt": low}},
                {"price": {"min": low, "max": low + random.randint(0, 3)}},
            ]
        ),
        "boosts": [{"tags": [random.choice(TAGS)], "factor": random.choice([0, 0.5, 3, 1000])}],
        "pins": dict(zip(random.sample(ITEMS + STRANGERS, 4), random.sample(range(1, 13), 4), strict=True)),
        "caps": {"brand": random.randint(1, 4)},
    }
    request = {name: value for name, value in options.items() if random.random() < 0.4}
    request |= random.choice(
        [
            {},
            {},
            {"item_id": random.choice(ITEMS)},
            {"candidates": [*random.choices(ITEMS, k=40), *STRANGERS]},
        ]
    )
    return request | {"user_id": f"u{random.randrange(160)}", "n": random.choice([1, 5, 12, 30, 500])}


def passes(value, condition):
    if isinstance(condition, dict):
        low, high, above = condition.get("min", -1), condition.get("max", 99), condition.get("gt", -1)
        return value is not None and low <= value <= high and value > above
    return value in condition if isinstance(condition, list) else value == condition


def allowed(shelf, request):
    barred = {*request.get("exclude", ()), request.get("item_id")}
    barred |= shelf.seen(request["user_id"], request.get("exclude_seen", False))
    return {
        item_id
        for item_id in request.get("candidates", ITEMS)
        for fields in [shelf.catalogue.fields.get(item_id, {})]
        if item_id not in barred
        and fields.get("available", True)
        and set(request.get("require_tags", ())) <= set(fields.get("tags", ()))
        and not set(request.get("exclude_tags", ())) & set(fields.get("tags", ()))
        and all(passes(fields.get(name), wanted) for name, wanted in request.get("filters", {}).items())
    }


def check_page(shelf, request, answer):
    eligible, page, n = allowed(shelf, request), item_ids(answer), request["n"]
    assert len(set(page)) == len(page) <= n
    assert set(page) <= eligible

    pins = {item_id: at for item_id, at in request.get("pins", {}).items() if item_id in eligible}
    due = {item_id for item_id, at in pins.items() if at <= n}
    assert due <= set(page)
    if len(page) >= max(pins.values(), default=0) or len(page) == n:
        assert all(page[pins[item_id] - 1] == item_id for item_id in due)

    def brands(some):
        return Counter(filter(None, (shelf.catalogue.fields.get(i, {}).get("brand") for i in some)))

    most = request.get("caps", {}).get("brand", len(ITEMS))
    room = {brand: max(most, brands(due)[brand]) for brand in BRANDS}
    assert all(count <= room[brand] for brand, count in brands(page).items())
    surplus = sum(max(count - room[brand], 0) for brand, count in brands(eligible).items())
    assert len(page) == min(n, len(eligible) - surplus)

    scores = [item["score"] for item in answer.items if item["item_id"] not in pins]
    assert scores == sorted(scores, reverse=True)
    assert (answer.cursor is not None) == (len(eligible) > len(page))


@pytest.mark.parametrize("seed", range(6))
def test_answers_obey_every_rule_and_are_as_long_as_the_rules_allow(trained, seed):
    random, shelf = Random(seed), InMemoryModel(trained, blend=seed % 2)
    shelf.put(**{item_id: random_fields(random) for item_id in ITEMS})
    for _ in range(12):
        requests = [random_request(random) for _ in range(8)]
        for request, answer in zip(requests, shelf.answer_all(requests), strict=True):
            check_page(shelf, request, answer)
            assert shelf.answer(**request) == answer, "an answer depended on its batch"
        shelf.put(**{item_id: random_fields(random) for item_id in random.sample(ITEMS, 15)})


@pytest.mark.parametrize("seed", range(2))
def test_pages_hold_every_allowed_item_once(trained, seed):
    random, shelf = Random(seed), InMemoryModel(trained, blend=seed % 2)
    shelf.put(**{item_id: random_fields(random) for item_id in ITEMS})
    for _ in range(20):
        request = random_request(random) | {"n": random.choice([7, 25])}
        served = [item_id for page in shelf.pages(**request) for item_id in page]
        assert sorted(served) == sorted(allowed(shelf, request))


@pytest.mark.parametrize("seed", range(2))
def test_an_explanation_agrees_with_the_answer(trained, seed):
    random, shelf = Random(seed), InMemoryModel(trained, blend=seed % 2)
    shelf.put(**{item_id: random_fields(random) for item_id in ITEMS})
    for _ in range(40):
        request = random_request(random) | {"n": 8}
        request.pop("item_id", None)
        asked = random.choice(request.get("candidates", ITEMS) + STRANGERS * 5)
        explanation, answer = shelf.explain(**request, item_id=asked), shelf.answer(**request)
        assert [(i.item_id, i.score, tuple(i.channels)) for i in explanation.items] == [
            (i["item_id"], i["score"], i["channels"]) for i in answer.items
        ]
        status = explanation.item.status
        assert (status == "recommended") == (asked in item_ids(answer))
        assert (status in ("recommended", "ranked", "not recalled")) == (asked in allowed(shelf, request))
