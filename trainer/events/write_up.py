"""Writes an exam up as a release's evaluation."""

from collections.abc import Sequence

import numpy as np

from rankq.shared.arrays import Array
from rankq.shared.snapshot import Snapshot
from rankq.trainer.evaluation import ChannelPart, Contender, Evaluation, Segment
from rankq.trainer.events.exam import Exam
from rankq.trainer.events.replay import TOP
from rankq.trainer.metrics import formulas

_SAMPLES = 5
_SAMPLE_DEPTH = 30


def evaluation_of(
    exam: Exam, names: Sequence[str], snapshot: Snapshot, counts: Array, method: str
) -> Evaluation:
    """names[0] is what is served. `counts` are the snapshot's items' training events."""
    served, relevant = names[0], len(exam.liked.item)
    ranking = exam.ranking(served)
    hits = exam.candidates.channels[exam.labels > 0]
    shown = exam.candidates.channels[_top_rows(exam, served)]
    with_hits = np.flatnonzero(formulas.hit_rate(ranking, _SAMPLE_DEPTH) > 0)[:_SAMPLES]
    return Evaluation(
        method=method,
        groups=len(ranking),
        contenders=[contender(exam, name, counts) for name in names],
        candidate_recall=len(hits) / relevant,
        channels=[
            ChannelPart(
                name=channel.name,
                recall=np.count_nonzero(hits >> place & 1) / relevant,
                only=np.count_nonzero(hits == 1 << place) / relevant,
                served=np.count_nonzero(shown >> place & 1) / max(len(shown), 1),
            )
            for place, channel in enumerate(snapshot.channels)
        ],
        segments=_segments(exam.ndcg(served), exam.history_sizes),
        roc=formulas.roc_curve(exam.scores[served], exam.labels),
        samples={
            f"moment {q + 1}": ranking.labels[ranking.offsets[q] : ranking.offsets[q + 1]][
                :_SAMPLE_DEPTH
            ].tolist()
            for q in with_hits.tolist()
        },
    )


def contender(exam: Exam, name: str, counts: Array) -> Contender:
    ranking, shown = exam.ranking(name), exam.candidates.item[_top_rows(exam, name)]
    metrics = {
        "MAP@10": formulas.mean(formulas.average_precision(ranking, TOP)),
        "MRR@10": formulas.mean(formulas.reciprocal_rank(ranking, TOP)),
        "hit rate@10": formulas.mean(formulas.hit_rate(ranking, TOP)),
        "precision@10": formulas.mean(formulas.precision(ranking, TOP)),
        "recall@10": formulas.mean(formulas.recall(ranking, TOP)),
        "AUC": formulas.mean(formulas.group_auc(exam.scores[name], exam.labels, ranking.offsets)),
        "coverage": formulas.coverage(shown, len(counts)),
        "popularity": formulas.popularity(counts[shown]),
    }
    return Contender(
        name=name,
        ndcg=formulas.bootstrap(formulas.ndcg(ranking), exam.users),
        metrics={metric: value for metric, value in metrics.items() if not np.isnan(value)},
    )


def _top_rows(exam: Exam, name: str) -> Array:
    offsets = exam.candidates.offsets
    places = np.arange(offsets[-1]) - offsets[formulas.group_numbers(offsets)]
    rows: Array = formulas.ranked_order(exam.scores[name], offsets)[places < TOP]
    return rows


def _segments(ndcg: Array, history_sizes: Array) -> list[Segment]:
    known = history_sizes > 0
    usual = int(np.median(history_sizes[known])) if known.any() else 0
    members = {
        "new users (no event)": ~known,
        f"light users (up to {usual} events)": known & (history_sizes <= usual),
        f"heavy users (over {usual} events)": history_sizes > usual,
    }
    return [
        Segment(name=name, groups=int(mask.sum()), ndcg=formulas.mean(ndcg[mask]))
        for name, mask in members.items()
        if mask.any()
    ]
