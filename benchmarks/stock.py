"""The job functions of the baselines, which a stock `rq.SimpleWorker` runs."""

from functools import cache


def nothing() -> None:
    pass


def rank(model_file: str, candidates: list[dict]) -> list[str]:
    import numpy as np

    booster, names = _booster(model_file)
    rows = np.array([[candidate["features"][name] for name in names] for candidate in candidates], np.float32)
    return [candidates[row]["item_id"] for row in np.argsort(-booster.inplace_predict(rows))[:10]]


@cache
def _booster(model_file: str):
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=model_file)
    return booster, [str(number + 1) for number in range(booster.num_features())]
