"""The gate's checks of a new release against the live one."""

from typing import Any, NamedTuple

import numpy as np

from rankq.shared.arrays import Array
from rankq.shared.ranker import ranker_of
from rankq.shared.release import Release
from rankq.shared.snapshot import Snapshot
from rankq.trainer import gate
from rankq.trainer.events.cut import Tables, tables_before
from rankq.trainer.events.exam import Exam, questions, sit
from rankq.trainer.events.log import Log
from rankq.trainer.events.splits import Split
from rankq.trainer.metrics import formulas
from rankq.trainer.options import TrainOptions

_SURGE_SHARE = 0.01  # of all that was added since the live release
_SURGE_GROWTH = 5  # times the item's share before
_SUSPECT_SHARE = 0.8  # of a user's events
_TREND_SHARE = 0.6  # of a surge, on one item
_TREND_TOLERANCE = 0.3  # about what it costs to move every list down a place
_REWRITTEN = 0.02  # the growth of the past that counts as a rewrite


class Verdict(NamedTuple):
    objection: str | None
    notes: list[str]


class Surge(NamedTuple):
    """Items whose events have leapt. A flood of bots must not be what a release is judged on."""

    suspects: Array  # by user: whether nearly all that they did is on those items
    is_trend: bool  # one item that takes off is what retraining is meant to follow


def hold_out_record(log: Log, split: Split) -> dict[str, Any]:
    """What it takes to set a later training the same exam."""
    return {"since": split.since, "until": float(log.time.max()), "events": len(log), "timed": log.has_times}


def compare(log: Log, new: Release, live: Release, options: TrainOptions) -> Verdict:
    if not (log.has_times and live.settings["hold_out"]["timed"]):
        return _stored_figures(new, live)
    surge = _surge(log, live)
    checks = [_published_tables, _rewritten_past] + ([] if options.refresh else [_fresh_events])
    notes: list[str] = []
    for check in checks:
        verdict = check(log, new, live, surge, options.seed)
        notes += verdict.notes
        if verdict.objection:
            return Verdict(verdict.objection, notes)
    return Verdict(None, notes)


def _fresh_events(log: Log, new: Release, live: Release, surge: Surge, seed: int) -> Verdict:
    """On moments that neither release's tables or ranker has seen."""
    since = max(new.settings["hold_out"]["since"], float(np.nextafter(live.settings["trained_to"], np.inf)))
    honest = ~surge.suspects[log.user]
    moments = questions(Split(clean := log.take(honest), since, np.inf))
    if len(np.unique(clean.user[clean.moment_offsets[moments]])) < gate.FEWEST_UNITS:
        return Verdict(None, ["Too few events came after the live release to compare the two on new ones."])
    # A flood goes into the tables whatever its time, as it will in the published ones.
    tables = tables_before(log.take((log.time < since) | (~honest & (not surge.is_trend))), np.inf, seed)
    ours = _sit(clean, tables, new, moments)
    return _judge("On events that neither has seen", ours, _sit(clean, None, live, moments))


def _published_tables(log: Log, new: Release, live: Release, surge: Surge, seed: int) -> Verdict:
    """On the latest moments. The new tables hold them all, so only damage makes them lose."""
    clean = log.take(~surge.suspects[log.user])
    moments = questions(Split(clean, float(np.quantile(clean.time, 0.95)), np.inf)) if len(clean) else None
    if moments is None or not len(moments):
        return Verdict(None, [])
    ours, theirs = (_sit(clean, None, release, moments) for release in (new, live))
    tolerance = _TREND_TOLERANCE if surge.is_trend else gate.TOLERANCE
    return _judge("With its tables rebuilt on all events", ours, theirs, tolerance)._replace(notes=[])


def _rewritten_past(log: Log, new: Release, live: Release, surge: Surge, seed: int) -> Verdict:
    """Backdated events spoil both sides of any new exam, so this one is marked against the stored figure."""
    record, contenders = live.settings["hold_out"], live.evaluation["contenders"]
    past = log.take(log.time <= record["until"])
    added = len(past) - record["events"]
    if added <= _REWRITTEN * record["events"] or not contenders:
        return Verdict(None, [])
    moments = questions(Split(past, record["since"], np.inf))
    if not len(moments) or past.time.min() >= record["since"]:
        return Verdict(None, [])
    exam = _sit(past, tables_before(past, record["since"], seed), new, moments)
    figures, before = exam.ndcg(new.id), contenders[0]["ndcg"]["mean"]
    finding = (
        f"With {added:,} backdated events, NDCG@10 on the live release's own hold-out "
        f"went from {before:.4f} to {formulas.mean(figures):.4f}."
    )
    worse = gate.can_judge(figures, exam.users) and formulas.mean(figures) < before * (1 - gate.TOLERANCE)
    return Verdict(finding if worse else None, [finding])


def _stored_figures(new: Release, live: Release) -> Verdict:
    """Without times no event is new to the live release, so each stands on its own hold-out."""
    alike = new.settings["hold_out"]["timed"] == live.settings["hold_out"]["timed"]
    if not (alike and new.evaluation["contenders"] and live.evaluation["contenders"]):
        return Verdict(None, ["The live release has no figures that these can be compared with."])
    ours, theirs = (release.evaluation["contenders"][0]["ndcg"] for release in (new, live))
    finding = (
        f"On its hold-out, NDCG@10 is {ours['mean']:.4f} against the live release's {theirs['mean']:.4f}."
    )
    return Verdict(finding if ours["high"] < theirs["low"] else None, [finding])


def _surge(log: Log, live: Release) -> Surge:
    counts = np.bincount(log.item, minlength=len(log.item_ids))
    before = np.append(live.arrays["item_counts"], np.zeros(len(counts)))[log.item_numbers]
    growth = (counts - before).clip(0)
    share = growth / max(growth.sum(), 1)
    surging = (share > _SURGE_SHARE) & (share > _SURGE_GROWTH * before / before.sum())
    suspects = np.bincount(log.user, surging[log.item]) > _SUSPECT_SHARE * np.diff(log.user_offsets)
    return Surge(suspects, bool((growth * surging).max() > _TREND_SHARE * growth[surging].sum()))


def _sit(log: Log, tables: Tables | None, release: Release, moments: Array) -> Exam:
    """With the release's ranker, and its own tables unless others are given."""
    tables = tables or tables_of(release, log)
    return sit(log, tables, moments, {release.id: ranker_of(release, tables.snapshot)})


def tables_of(release: Release, log: Log) -> Tables:
    settings = release.settings
    place = {item_id: index for index, item_id in enumerate(settings["items"])}
    index = np.array([place.get(item_id, -1) for item_id in log.item_ids], np.int32)
    return Tables(
        Snapshot.load(settings["signals"], release.arrays, len(place)), index, settings["exclude_seen"]
    )


def _judge(where: str, ours: Exam, theirs: Exam, tolerance: float = gate.TOLERANCE) -> Verdict:
    new, live = (exam.ndcg(next(iter(exam.scores))) for exam in (ours, theirs))
    finding = (
        f"{where}, NDCG@10 is {formulas.mean(new):.4f} against the live release's {formulas.mean(live):.4f}."
    )
    return Verdict(finding if gate.clearly_worse(new, live, ours.users, tolerance) else None, [finding])
