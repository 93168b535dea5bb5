"""Simulated searches, on generated data: python -m benchmarks.search_clicks [quality|intervals|swaps]"""

import argparse

import numpy as np
import xgboost

from rankq.trainer.options import TrainOptions
from rankq.trainer.searches import fitting, position_bias, training
from tests.support import search_site as site

LISTS = 6_000


def quality() -> None:
    """Two rounds of searches and training, graded on new queries beside XGBoost on the true labels."""
    for seed, (bias, noise) in enumerate(zip(site.LOOKS, (3, 1, 1, 3), strict=True)):
        searches, unseen = site.generate(500, seed, noise), site.generate(500, seed + 100, noise, first=500)
        live, name, lists = None, "first", []
        for turn in range(2):
            lists = (
                site.serve(searches, site.orders_of(live, searches), site.LOOKS[bias], LISTS, turn, name)
                + lists
            )
            release, objection = training.learn(site.clicked(lists, name), TrainOptions(), lambda _: None)
            if not objection:
                live, name = release, f"r{turn}"
        engine, ours = (site.ndcg(unseen, site.orders_of(one, unseen)) for one in (None, live))
        best = _on_true_labels(searches, unseen)
        print(
            f"{bias}: engine {engine:.3f}, rankq {ours:.3f}, true labels {best:.3f} ({ours / best:.2f}x)",
            flush=True,
        )


def _on_true_labels(searches: list[site.Search], unseen: list[site.Search]) -> float:
    """It gets the engine's place too."""
    rows = xgboost.DMatrix(
        np.vstack([s.table.numbers for s in searches]), np.concatenate([s.labels for s in searches])
    )
    rows.set_group([len(search.labels) for search in searches])
    booster = xgboost.train({"objective": "rank:ndcg", "max_depth": 4, "eta": 0.1}, rows, 100)
    return site.ndcg(unseen, [np.argsort(-booster.inplace_predict(s.table.numbers)) for s in unseen])


def intervals(runs: int = 50) -> None:
    """How often the report's interval holds the true gain of a fitted ranker."""
    searches = site.generate(300, 0, engine_noise=1.0, size=site.TOP)
    engine, held, errors = site.orders_of(None, searches), 0, []
    for number, looks in enumerate(site.LOOKS.values()):
        earlier = site.clicked(site.serve(searches, engine, looks, LISTS, number))
        release, _ = fitting.fit(earlier, position_bias.estimate(earlier).curve, TrainOptions(rounds=40))
        truth = site.true_dcg(searches, site.orders_of(release, searches)) / site.true_dcg(searches, engine)
        for run in range(runs):
            later = site.clicked(site.serve(searches, engine, looks, LISTS // 2, 10 + number * runs + run))
            _, gain = training.grade(release, later, position_bias.estimate(later))
            held += gain.low <= truth <= gain.high
            errors.append(gain.mean - truth)
    print(
        f"The 95% interval held the truth in {held} of {len(errors)} runs. Mean error: {np.mean(errors):+.1%}"
    )


def swaps() -> None:
    """The same users' clicks with and without swaps, under a perfect order, which has the most to lose."""
    searches = site.generate(500, 0)
    ideal = [np.argsort(-search.labels) for search in searches]
    for bias, looks in site.LOOKS.items():
        served = (
            site.serve(searches, ideal, looks, 30_000, 0, swaps=share) for share in (TrainOptions().swaps, 0)
        )
        with_swaps, without = (sum(int(one.wins.sum()) for one in lists) for lists in served)
        print(f"{bias}: swaps cost {1 - with_swaps / without:.2%} of {without:,} clicks")


if __name__ == "__main__":
    parser, measures = (
        argparse.ArgumentParser(description=__doc__),
        {m.__name__: m for m in (quality, intervals, swaps)},
    )
    parser.add_argument("measure", choices=measures)
    measures[parser.parse_args().measure]()
