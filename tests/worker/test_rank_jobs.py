import math

import numpy as np
import pytest
import xgboost

from rankq import InvalidInput
from rankq.shared.contract.release import Release, RowSettings
from rankq.shared.numeric.forest import Forest
from tests.support.site import ids, in_thread


def test_rank_is_a_job_like_any_other_beside_an_event_model(site, trained):
    rows = np.random.default_rng(0).random((200, 2), np.float32)
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, rows[:, 0] - rows[:, 1]), 20)
    settings = {"features": ["bm25", "age"], "absent_is_zero": False, "optional": [], "categories": {}}
    trained.publish(
        site.store.of("search"), Release(RowSettings(**settings), Forest.from_booster(booster).arrays(), {})
    )
    rows[3, 0] = math.nan
    candidates = [
        {"item_id": n, "features": {"age": age, "bm25": bm25}} for n, (bm25, age) in enumerate(rows[:20])
    ]
    expected = list(map(str, np.argsort(-booster.inplace_predict(rows[:20]), kind="stable")))

    with in_thread(site.worker):
        assert ids(site.client.rank(candidates, model="search", n=20, user_id="u1")) == expected
        assert site.client.latest("u1", model="search") is None
        assert site.client.recommend("u1").release == site.release
        with pytest.raises(InvalidInput, match="Did you mean 'bm25'"):
            site.client.rank([{"item_id": "d", "features": {"bm52": 1, "age": 1}}], model="search")
        with pytest.raises(InvalidInput, match="orders search results"):
            site.client.recommend("u1", model="search")
