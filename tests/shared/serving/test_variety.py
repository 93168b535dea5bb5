from copy import copy

import numpy as np
import pytest

from rankq.shared.serving.likeness import Likeness
from rankq.shared.signals.snapshot import Snapshot
from tests.support.in_memory import InMemoryModel

MUGS = [f"mug{n}" for n in range(10)]
LIFTED = {"boosts": dict.fromkeys(MUGS, 1200), "trials": 0}


@pytest.fixture
def shelf(trained):
    shelf = InMemoryModel(trained)
    shelf.put(**{mug: {"title": f"Zorblat enamel camping beaker {mug}"} for mug in MUGS})
    return shelf


def test_more_variety_leaves_fewer_variants_and_the_best_item_first(shelf):
    lists = [shelf.ids(**LIFTED, variety=variety) for variety in (0, 0.5, 1)]
    none, some, full = (len(set(own) & set(MUGS)) for own in lists)
    assert none == 10 > some > full == 1
    assert lists[0] == shelf.ids(**LIFTED)
    assert len({own[0] for own in lists}) == 1 and {len(own) for own in lists} == {10}


def test_it_drops_nothing_and_keeps_to_the_other_rules(shelf):
    served = [
        item_id for page in shelf.pages(**LIFTED, variety=1, caps={"brand": 1}, n=9) for item_id in page
    ]
    assert sorted(served) == sorted(shelf.catalogue.ids)
    assert sorted(shelf.ids(candidates=[*MUGS, "unlisted"], variety=1, n=11)) == [*MUGS, "unlisted"]
    pinned = shelf.ids(**LIFTED, variety=1, pins={"mug9": 4})
    assert pinned[3] == "mug9" and len(set(pinned) & set(MUGS)) == 1


def test_an_explanation_names_the_item_that_it_is_like(shelf):
    first, second, *_ = shelf.ids(**LIFTED)
    explanation = shelf.explain(**LIFTED, variety=1, item_id=second)
    assert explanation.item.rule == "variety" and f"being like {first}" in explanation.item.reason
    scores = [item["score"] for item in shelf.answer(**LIFTED, variety=1).items]
    assert [item.score for item in explanation.items] == scores == sorted(scores, reverse=True)


def test_with_no_catalogue_items_are_alike_by_who_likes_them(shelf):
    [embedding] = (copy(own) for own in shelf.engine.live.snapshot.channels if own.name == "embedding")
    [hot] = (own for own in shelf.engine.live.snapshot.channels if own.name == "hot")
    vectors = np.array([[1, 0], [1, 0], [0.7, 0.714], [0, 1]], np.float32)
    embedding.runs = [embedding.runs[0]._replace(vectors=vectors)]
    likeness = Likeness(Snapshot([hot, embedding], 4), np.array([0, 1, 2, 3, 9, -1], np.int32))
    assert likeness.to(0) == pytest.approx([1, 1, 0.5, 0, 0, 0], abs=1e-6)
