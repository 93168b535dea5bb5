import math

import pytest

from tests.support.in_memory import InMemoryModel


@pytest.fixture
def shelf(trained):
    return InMemoryModel(trained)


def test_contributions_add_up_to_the_score_of_the_trees(shelf):
    for item in shelf.explain().items:
        margin = item.baseline + sum(part.contribution for part in item.contributions)
        assert 1 / (1 + math.exp(-margin)) == pytest.approx(item.score, abs=1e-4)
        assert {part.feature for part in item.contributions} <= set(shelf.release.settings.features)


def test_contributions_add_up_to_the_score_of_a_blend(trained):
    for item in InMemoryModel(trained, blend=True).explain().items:
        assert sum(part.contribution for part in item.contributions) == pytest.approx(item.score, abs=1e-4)


def test_an_item_is_traced_to_the_history_item_that_it_is_the_companion_of(shelf):
    history = ["i0", "i1", "i2"]
    events = [{"item_id": item_id, "timestamp": 1_767_225_000} for item_id in history]
    for source in history:
        companion = f"i{shelf.trained.shop.companion[int(source[1:])]}"
        details = shelf.explain(None, events=events, item_id=companion).item.details
        assert details.history[0].item_id == source


def test_a_visitor_with_no_history_has_no_leads(shelf):
    assert [item.history for item in shelf.explain(None).items] == [[]] * 10
    assert shelf.explain(candidates=[]).items == []


def test_the_rules_that_moved_an_item_are_named(shelf):
    best = shelf.ids(n=120)
    shelf.put(**{item_id: {"maker": "one"} for item_id in best[:3]})
    rules = {"pins": {best[50]: 2}, "boosts": {best[60]: 900}, "caps": {"maker": 1}}
    explanation = shelf.explain(**rules, item_id=best[1])
    assert [item.rules[:1] for item in explanation.items[:4]] == [
        ["boosts: multiplied by 900 by its id"],
        ["pins: pinned to position 2"],
        [],
        ["caps: moved up past 2 that the cap on maker held back"],
    ]
    assert (explanation.item.status, explanation.item.rule) == ("ranked", "caps")


def test_an_absent_item_has_its_reason(shelf):
    seen = min(shelf.seen("u1"))
    shelf.put(gone={"available": False}, odd={"tags": ["odd"], "price": 5})

    def why(item_id, **rules):
        verdict = shelf.explain(item_id=item_id, **rules).item
        return verdict.status, verdict.rule

    assert why("nope") == ("unknown", None)
    assert why("gone") == ("unavailable", None)
    assert why(seen, exclude_seen=True) == ("seen", "exclude_seen")
    assert why(shelf.ids()[0], cursor=shelf.answer().cursor) == ("filtered", "cursor")
    for rule, value in [
        ("exclude", ["odd"]),
        ("require_tags", ["tea"]),
        ("exclude_tags", ["odd"]),
        ("filters", {"price": {"min": 6}}),
        ("candidates", ["i1"]),
    ]:
        assert why("odd", **{rule: value}) == ("filtered", rule)


def test_a_ranked_item_has_the_position_that_a_longer_list_gives_it(shelf):
    verdict = shelf.explain(item_id=shelf.ids(n=20)[16]).item
    assert (verdict.status, verdict.position) == ("ranked", 17)
    assert verdict.details.contributions
