import pytest

from rankq.demo.shop import END
from tests.support.in_memory import InMemoryModel
from tests.support.site import ids


@pytest.mark.parametrize(
    "asked", [{}, {"kind": "trending"}, {"kind": "new"}, {"kind": "together", "items": ["i119"]}]
)
@pytest.mark.parametrize("most", [0, 3])
def test_every_page_fills_with_no_more_repeats_than_allowed(trained, most, asked):
    shelf, had = InMemoryModel(trained), {f"i{n}" for n in range(120)}
    shelf.put(**{f"extra{n}": {"colour": "grey"} for n in range(300)})
    events = [{"item_id": item_id} for item_id in sorted(had)]
    pages = shelf.pages(user_id=None, events=events, max_repeats=most, n=20, **asked)
    assert all(len(set(page) & had) <= most for page in pages)
    assert {len(page) for page in pages[:15]} == {20}
    served = [item_id for page in pages for item_id in page]
    assert len(served) == len(set(served)) == (420 - len(asked.get("items", ())) if most else 300)


def test_the_best_repeats_stay_and_the_others_are_explained(trained):
    shelf = InMemoryModel(trained)
    had = shelf.seen("u1")
    rules = {"boosts": dict.fromkeys(had, 1e6), "n": 5}
    best, second, *_ = shelf.ids(**rules)
    explanation = shelf.explain(**rules, max_repeats=1, item_id=second)
    assert [item.item_id for item in explanation.items if item.item_id in had] == [best]
    assert explanation.items[1].rules[-1].startswith("max_repeats: moved up")
    assert (explanation.item.status, explanation.item.rule) == ("ranked", "max_repeats")
    assert shelf.explain(max_repeats=0, item_id=best).item.rule == "max_repeats"
    assert had & set(shelf.ids(**rules, max_repeats=1, pins=[second])) == {second}


def test_the_fallback_keeps_to_it(site, trained):
    trained.publish(site.store, trained.release.with_settings(exclude_seen=False))
    had = ids(site.answer({"user_id": "u1"}))
    site.client.record_many({"user_id": "u1", "item_id": item_id} for item_id in had)
    site.client.set_default_rules(max_repeats=2)
    found = ids(site.client.recommend("u1", timeout=0, fallback=True))
    assert len(found) == 10 and set(found) & set(had) == set(had[:2])


def test_no_default_empties_the_again_shelf(trained):
    shelf = InMemoryModel(trained)
    events = [
        {"item_id": item_id, "type": "purchase", "timestamp": END - 86_400 * days}
        for item_id in ("i7", "i8", "i9")
        for days in (7, 14, 21)
    ]
    due = shelf.ids(None, events=events, kind="again")
    for rules in {"max_repeats": 1}, {"max_repeats": 0}, {"exclude_seen": True}:
        shelf.set_defaults(**rules)
        assert shelf.ids(None, events=events, kind="again") == due
    assert set(due) == {"i7", "i8", "i9"}
