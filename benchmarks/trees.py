"""The tree scorer beside `inplace_predict`, on one thread: 200 trees of depth 6, generated rows."""

import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np
import xgboost

from benchmarks.figures import Figure
from rankq.shared.numeric.forest import Forest

SHAPES = [(256, 32, "at least 8x"), (130, 70, ""), (64 * 130, 70, "")]  # rows, features, target


def measure() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for rows, width, target in SHAPES:
        features = random.normal(size=(20_000, width)).astype(np.float32)
        labels = features @ random.normal(size=width) + 3 * random.normal(size=len(features)) > 0
        features[random.random(features.shape) < 0.1] = np.nan
        settings = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.05, "nthread": 1}
        booster = xgboost.train(settings, xgboost.DMatrix(features, labels), 200)
        ours = partial(Forest.from_booster(booster).predict, features[:rows].T.copy())
        theirs = partial(booster.inplace_predict, features[:rows], predict_type="margin")
        np.testing.assert_allclose(ours(), theirs(), rtol=0, atol=1e-5)
        rates = [rows / min(timeit.repeat(call, number=1, repeat=50)) / 1000 for call in (ours, theirs)]
        yield Figure(f"Trees, {rows:,} rows x {width}", *rates, "rows/ms", "inplace_predict", target)
