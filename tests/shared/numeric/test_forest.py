import numpy as np
import pytest
import xgboost

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.numeric.forest import Forest


def grown(rounds=12, seed=0, **settings):
    random = np.random.default_rng(seed)
    features = random.normal(size=(1500, 4)).astype(np.float32)
    features[:, 3] = features[:, 3].round()  # values that equal a threshold
    labels = features.sum(axis=1) + random.normal(size=1500) > 0.7
    features[random.random(features.shape) < 0.15] = np.nan
    return xgboost.train({"nthread": 1} | settings, xgboost.DMatrix(features, labels), rounds), features


def assert_agrees(booster, features):
    margins = Forest.from_arrays(Forest.from_booster(booster).arrays()).predict(features.T)
    expected = booster.inplace_predict(features, predict_type="margin")
    np.testing.assert_allclose(margins, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        *({"max_depth": depth} for depth in range(1, 9)),
        {"objective": "binary:logistic", "rounds": 200},
        {"max_depth": 0, "max_leaves": 256, "grow_policy": "lossguide"},
        {"tree_method": "exact", "rounds": 80},  # over 255 thresholds a feature
        *({"max_bin": bins, "rounds": 80} for bins in (2, 9, 64, 65)),  # cuts are counted, or searched
        {"num_parallel_tree": 3, "subsample": 0.5},
        {"gamma": 1e9},  # no split at all
        {"tree_method": "exact", "gamma": 1},  # pruned nodes stay in the model
    ],
    ids=str,
)
def test_margins_agree_with_xgboost_missing_values_included(settings):
    booster, features = grown(**settings)
    features[:3] = [[np.inf], [-np.inf], [np.nan]]
    assert_agrees(booster, features)


def test_any_number_of_rows_is_scored():
    booster, features = grown()
    for rows in (1, 127, 128, 129, 255, 256, 257, 513):
        assert_agrees(booster, features[:rows])
    assert Forest.from_booster(booster).predict(features[:0].T).shape == (0,)


def test_boosters_are_averaged_by_weight_and_can_be_taken_apart():
    (first, features), (second, _) = grown(), grown(seed=1, max_depth=2)
    forest = Forest.from_booster(first, second, weights=[3, 1])
    own = first.inplace_predict(features), second.inplace_predict(features)
    np.testing.assert_allclose(forest.predict(features.T), 0.75 * own[0] + 0.25 * own[1], atol=1e-5)
    assert np.ptp(forest.part(12, 24).predict(features.T) - 0.25 * own[1]) < 1e-5


def test_too_few_features_are_refused_rather_than_read_out_of_bounds():
    booster, features = grown()
    with pytest.raises(ValueError, match="feature 3"):
        Forest.from_booster(booster).predict(features.T[:3])


def test_a_tree_with_too_many_leaves_is_refused():
    with pytest.raises(InvalidInput, match="256 leaves"):
        Forest.from_booster(grown(rounds=1, max_depth=30, tree_method="exact", reg_lambda=0)[0])
