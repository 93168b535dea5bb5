"""Grades rankers on the same held-out moments."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rankq.shared.arrays import Array, Floats, offsets_of
from rankq.shared.queries import Candidates
from rankq.shared.ranker import Ranker
from rankq.trainer.events.cut import Tables
from rankq.trainer.events.log import Log
from rankq.trainer.events.replay import Outcomes, choose_moments, outcomes, replay
from rankq.trainer.events.splits import Split
from rankq.trainer.metrics import formulas

_MOST_MOMENTS = 5_000
_MOMENTS_PER_USER = 30


@dataclass(frozen=True)
class Exam:
    users: Array  # of each moment
    history_sizes: Array
    liked: Outcomes
    candidates: Candidates
    labels: Floats
    scores: dict[str, Floats]  # by contender

    def ranking(self, name: str) -> formulas.Ranking:
        ideal = self.liked.label, self.liked.offsets
        return formulas.Ranking.by_score(self.scores[name], self.labels, self.candidates.offsets, *ideal)

    def ndcg(self, name: str) -> Array:
        return formulas.ndcg(self.ranking(name))


def questions(split: Split) -> Array:
    """The same whatever the seed, so that trainings can be compared."""
    return choose_moments(split.log, split.since, split.until, _MOST_MOMENTS, _MOMENTS_PER_USER, seed=0)


def sit(log: Log, tables: Tables, moments: Array, rankers: Mapping[str, Ranker]) -> Exam:
    recalled: list[Candidates] = []
    scores: dict[str, list[Floats]] = {name: [] for name in rankers}
    for _, candidates, columns in replay(log, tables, moments):
        recalled.append(candidates)
        for name, ranker in rankers.items():
            scores[name].append(ranker.score(columns, candidates.offsets))
    candidates = Candidates(
        offsets_of(np.concatenate([np.diff(part.offsets) for part in recalled])),
        np.concatenate([part.item for part in recalled]),
        np.concatenate([part.channels for part in recalled]),
    )
    liked, first = outcomes(log, moments), log.moment_offsets[moments]
    return Exam(
        users=log.user[first],
        history_sizes=first - log.user_offsets[log.user[first]],
        liked=liked,
        candidates=candidates,
        labels=liked.of_candidates(candidates, tables.index_of),
        scores={name: np.concatenate(parts) for name, parts in scores.items()},
    )
