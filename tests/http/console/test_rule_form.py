import random

import pytest

from rankq.http.console import rule_form
from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.messages.rules import Rules

ODD = ["tea", " a", "a|b", "a\nb", "a\u2028b", "[x]", "7", "true", "a: 1", "a=b", "茶", '"q"', "yes", "\0"]


def test_lines_become_rules_and_come_back_as_they_were_written():
    texts = {
        "pins": "shop:i7: 1",
        "boosts": "sale: 2\nold: 0.5",
        "filters": "price >= 5\nprice < 20\nbrand != Elm | Oak\norganic = true",
        "exclude_seen": "no",
        "variety": "0.3",
    }
    rules = rule_form.parse(texts)
    assert rules == {
        "pins": {"shop:i7": 1},
        "boosts": [{"factor": 2, "tags": ["sale"]}, {"factor": 0.5, "tags": ["old"]}],
        "filters": {"price": {"min": 5, "lt": 20}, "brand": {"not": ["Elm", "Oak"]}, "organic": True},
        "exclude_seen": False,
        "variety": 0.3,
    }
    assert {name: text for name, text in rule_form.texts_of(rules).items() if text} == texts


@pytest.mark.parametrize(("text", "rule"), [("Yes", True), ("true", True), ("NO", False), ("buy", ["buy"])])
def test_yes_and_no_are_not_taken_for_event_types(text, rule):
    assert rule_form.parse({"exclude_seen": text}) == {"exclude_seen": rule}


def test_every_default_rule_has_a_box():
    assert rule_form.BOXES.keys() == Rules.model_fields.keys() - {"cursor", "use_defaults"}


def test_opening_and_saving_changes_no_rule():
    chance = random.Random(0)
    for _ in range(300):
        a, b = chance.sample(ODD, 2)
        condition = chance.choice([b, [b], [a, 7], {"not": b}, {"not": {"min": 1}}, {"gt": 1 / 3}, [], 1.0])
        boost = chance.choice([{"tags": [a]}, {"tags": [a, b]}, {"items": [a]}, {"attribute": a}])
        stated = {
            "exclude": chance.choice([[a, b], []]),
            "exclude_seen": chance.choice([True, False, [a]]),
            "filters": {a: condition},
            "boosts": [boost | {"factor": chance.choice([2, 1 / 3])}] * chance.randint(1, 2),
            "pins": {a: 2, b: 1},
            "max_repeats": 0,
        }
        rules = Rules.checked(stated).model_dump(mode="json", exclude_none=True)
        sent = {name: text.replace("\n", "\r\n") for name, text in rule_form.texts_of(rules).items()}
        assert rule_form.parse(sent) == rules


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("filters", "cheap", "Filters"),
        ("filters", "brand = Elm\nbrand = Oak", "Filters"),
        ("filters", "brand == Elm", "Filters"),
        ("filters", "price => 5", "Filters"),
        ("pins", "i1: 1\ni1: 2", "Pin items"),
        ("caps", "brand", "brand: 2"),
        ("pins", "{", "not valid JSON"),
        ("variety", "7", "less than or equal to 1"),
    ],
)
def test_a_box_that_cannot_be_read_is_named(name, text, words):
    with pytest.raises(InvalidInput, match=words):
        rule_form.parse({name: text})
