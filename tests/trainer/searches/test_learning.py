import random

import numpy as np
import pytest

from rankq.shared.serving.searching import exploring
from rankq.trainer.options import TrainOptions
from rankq.trainer.searches import position_bias, training
from tests.support import search_site as site

QUICK = TrainOptions(rounds=30, parameters={"eta": 0.3, "nthread": 1})


def learn(lists):
    return training.learn(site.clicked(lists), QUICK, lambda _: None)


def test_clicks_alone_teach_an_order_for_queries_that_were_never_searched():
    searches, unseen = site.generate(300, seed=1), site.generate(200, seed=2, first=1_000)
    release, objection = learn(
        site.serve(searches, site.orders_of(None, searches), site.LOOKS["steep"], 4_000, 3)
    )
    engine, ours = (site.ndcg(unseen, site.orders_of(one, unseen)) for one in (None, release))
    assert objection is None
    assert ours > engine + 0.2
    assert "95% interval" in release.evaluation["notes"][-1]


def test_a_ranker_that_is_no_better_than_the_live_one_is_held_back():
    searches = site.generate(300, seed=1)
    ideal = [np.argsort(-search.labels, kind="stable") for search in searches]
    _, objection = learn(site.serve(searches, ideal, site.LOOKS["1/k"], 2_000, 3))
    assert "does not show that it is better" in objection


def test_lists_of_an_earlier_release_cannot_show_that_the_live_one_is_beaten():
    searches = site.generate(100, seed=1)
    _, objection = learn(
        site.serve(searches, site.orders_of(None, searches), site.LOOKS["1/k"], 500, 3, "old")
    )
    assert "too few to compare" in objection


@pytest.mark.parametrize("bias", site.LOOKS)
def test_the_chance_of_a_look_is_found_though_better_items_stand_higher(bias):
    searches = site.generate(200, seed=1, engine_noise=0.3)
    lists = site.serve(searches, site.orders_of(None, searches), site.LOOKS[bias], 12_000, 5, swaps=0.4)
    curve = position_bias.estimate(site.clicked(lists)).curve
    assert np.log(curve[:6] / site.LOOKS[bias][:6]) == pytest.approx(0, abs=0.25)


def test_the_interval_of_the_gain_holds_the_truth():
    trials = [site.estimate_and_truth(bias, seed, 1_500) for seed in range(10) for bias in site.LOOKS]
    assert sum(gain.low <= truth <= gain.high for gain, truth in trials) >= 36
    assert np.median([gain.high / gain.low for gain, _ in trials]) < 1.6


@pytest.mark.parametrize("looks", [*site.LOOKS.values(), np.eye(site.TOP)[0]])
@pytest.mark.parametrize("appeal", [np.eye(site.TOP)[0], 1 / site.POSITION])
def test_swaps_cost_at_most_three_clicks_in_a_hundred_even_in_a_perfect_order(looks, appeal):
    chance, share = random.Random(0), TrainOptions().swaps
    firsts, counts = np.unique(
        [exploring.draw_swap(share, chance) for _ in range(50_000)], return_counts=True
    )
    clicks = [appeal[exploring.swapped(site.TOP, first)] @ looks for first in firsts]
    assert (
        0 < 1 - np.average(clicks, weights=counts) / (appeal @ looks) < 0.03 + 0.002
    )  # the draw's own noise
