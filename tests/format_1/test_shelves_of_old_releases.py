import pytest

from rankq import ScoreRequest
from rankq.shared.store import connection
from rankq.shared.store.releases import releases
from rankq.worker.scoring import Scorer


@pytest.mark.parametrize("kind", ["together", "trending", "new", "popular", "again"])
def test_every_shelf_answers(old, kind):
    connection.greet(old)
    cart = releases.live(old).settings.hot[:2] if kind == "together" else None
    listed = Scorer(old).score_one(ScoreRequest(kind=kind, items=cart, n=5)).answer.items
    assert len({item["item_id"] for item in listed} - set(cart or ())) == (0 if kind == "again" else 5)
