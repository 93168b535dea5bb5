"""What a user objects to, where users repeat, so that their own items usually lead."""

import numpy as np
import pytest

from rankq.demo.shop import END
from tests.support.in_memory import InMemoryModel

USERS = [f"u{n}" for n in range(40)]


@pytest.fixture(scope="module", params=[False, True], ids=["trees", "blend"])
def model(trained, request):
    return InMemoryModel(trained, blend=request.param)


def scores(model, user, *events):
    inline = [{"item_id": item, "type": kind, "timestamp": END + n} for n, (item, kind) in enumerate(events)]
    answer = model.answer(user, n=120, events=inline, at=END + 60)
    return {item["item_id"]: item["score"] for item in answer.items}


@pytest.mark.parametrize("kind", ["return", "Product Removed", "Order Refunded"])
def test_a_return_lowers_its_item_and_changes_no_other(model, kind):
    for user in USERS:
        item = model.ids(user)[0]
        before, after = (scores(model, user, (item, "purchase"), *more) for more in ([], [(item, kind)]))
        assert after.pop(item) == pytest.approx(0.1 * before.pop(item), abs=1e-5)
        assert after == before


def test_buying_it_again_lifts_a_return(model):
    item = model.ids("u1")[0]
    returned, shown = (
        scores(model, "u1", (item, "purchase"), (item, between), (item, "purchase"))
        for between in ("return", "impression")
    )
    assert returned == shown


def test_items_like_a_disliked_one_sink(model, trained):
    moves = []
    for user in USERS:
        item, *before = scores(model, user)
        after = list(scores(model, user, (item, "dislike")))
        assert item not in after
        alike = [
            one for one in before if trained.shop.shelf[int(one[1:])] == trained.shop.shelf[int(item[1:])]
        ]
        moves.append(np.mean([after.index(one) - before.index(one) for one in alike]))
    assert min(moves) > 0
    assert np.mean(moves) > 5


def test_a_like_dated_ahead_lifts_no_dislike(model):
    events = [
        {"item_id": "i7", "timestamp": END + 3_600},
        {"item_id": "i7", "type": "hide", "timestamp": END},
    ]
    assert "i7" not in model.ids("u1", n=120, events=events)


def test_impressions_change_no_score(model):
    assert scores(model, "u1", *[("i77", "impression")] * 8) == scores(model, "u1")
