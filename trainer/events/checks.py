"""The gate's checks of a new release against the live one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rankq.shared.contract.history import NO_TIME
from rankq.shared.contract.release import EventRelease, HoldOutRecord
from rankq.shared.numeric.arrays import Array
from rankq.shared.ranking.ranker import ranker_of
from rankq.shared.signals.snapshot import Snapshot
from rankq.trainer.evaluation import formulas, gate
from rankq.trainer.evaluation.hold_out import HoldOut
from rankq.trainer.events.cut import Tables, tables_before
from rankq.trainer.events.flood import flooded_items
from rankq.trainer.events.log import Log
from rankq.trainer.events.replay import hold_out_moments, score_hold_out
from rankq.trainer.events.splits import Split, judging_split
from rankq.trainer.options import TrainOptions

_TREND_SHARE = 0.8  # of a flood, on one item
_REWRITTEN = 0.02  # the growth of the past that counts as a rewrite


class Finding(NamedTuple):
    objection: str | None
    notes: list[str]


_TOO_FEW = Finding(None, ["There are too few events to compare this release with the live one."])


def hold_out_record(log: Log, split: Split) -> HoldOutRecord:
    return HoldOutRecord(since=split.since, until=log.time.max(), events=len(log), timed=log.has_times)


def compare(log: Log, new: EventRelease, live: EventRelease, options: TrainOptions) -> Finding:
    notes: list[str] = []
    for check in _findings(log, new, live, options):
        notes += check.notes
        if check.objection:
            return Finding(check.objection, notes)
    return Finding(None, notes)


def _findings(log: Log, new: EventRelease, live: EventRelease, options: TrainOptions) -> Iterator[Finding]:
    flood, seed = flooded_items(log, live), options.seed
    clean = log.take(flood[log.item] == 0) if flood.any() else log
    if flood.any():
        yield _same_hold_out(log, flood, new, live, seed)
    # Not the log's own `has_times`, which a mass of events at one time would switch off.
    if not live.settings.hold_out.timed:
        yield _stored_figures(new, live)
        return
    if not flood.any():
        yield _published_tables(log, new, live)
    yield _rewritten_past(clean, new, live, seed)
    if options.refresh:
        return
    if fresh := _fresh_events(clean, new, live, seed):
        yield fresh
    elif not flood.any():
        yield _same_hold_out(log, flood, new, live, seed)


def _fresh_events(log: Log, new: EventRelease, live: EventRelease, seed: int) -> Finding | None:
    """On moments that neither release's tables or ranker has seen, if there are enough."""
    since = max(new.settings.hold_out.since, float(np.nextafter(live.settings.trained_to, np.inf)))
    moments = _moments_since(log, since)
    if len(np.unique(log.user[log.moment_offsets[moments]])) < gate.FEWEST_UNITS:
        return None
    ours = _scored(log, tables_before(log, since, seed), new, moments)
    return _judge("On events that neither has seen", ours, _scored(log, tables_of(live, log), live, moments))


def _published_tables(log: Log, new: EventRelease, live: EventRelease) -> Finding:
    """On the latest moments. The new tables hold them all, so only damage makes them lose.

    One ranker reads both: rankers differ widely in how much they gain from tables that hold the answers.
    """
    moments = _moments_since(log, float(np.quantile(log.time, 0.95)))
    if not len(moments):
        return Finding(None, [])
    ours, theirs = (_scored(log, tables_of(release, log), live, moments) for release in (new, live))
    return _judge("With its tables rebuilt on all events", ours, theirs)._replace(notes=[])


def _same_hold_out(log: Log, flood: Array, new: EventRelease, live: EventRelease, seed: int) -> Finding:
    """Both rankers on the last tenth of the events outside any flood, which only the new one's tables get.

    One item that takes off is what retraining is meant to follow, so then the tables are the same.
    """
    is_flood = flood[log.item] > 0
    if is_flood.all():
        return _TOO_FEW
    if live.settings.hold_out.timed:
        since = float(np.quantile(log.time[~is_flood], 0.9))
    else:
        log, since, *_ = judging_split(replace(log, time=np.full(len(log), NO_TIME)))
        is_flood = flood[log.item] > 0
    clean = log.take(~is_flood)
    moments = _moments_since(clean, since)
    if not len(moments):
        return _TOO_FEW
    flooded = tables = tables_before(clean, since, seed)
    if flood.max() < _TREND_SHARE * flood.sum():
        # The flood moves back with the cut, to be as fresh as it is in the published tables.
        moved = replace(log, time=log.time - is_flood * (clean.time.max() - since))
        flooded = tables_before(moved.take((log.time < since) | is_flood).in_order(), np.inf, seed)
    where = "On the same held-out events"
    if flood.any():
        where = (
            f"{flood.sum():,.0f} new events on {np.count_nonzero(flood):,} of the items, most on "
            f"{log.item_ids[flood.argmax()]!r}, look like a flood. On the other events"
        )
    return _judge(where, _scored(clean, flooded, new, moments), _scored(clean, tables, live, moments))


def _rewritten_past(log: Log, new: EventRelease, live: EventRelease, seed: int) -> Finding:
    """Backdated events spoil both sides of a new hold-out, so this holds the stored figure against it."""
    record, contenders = live.settings.hold_out, live.evaluation["contenders"]
    past = log.take(log.time <= record.until)
    added = len(past) - record.events
    if added <= _REWRITTEN * record.events or not contenders:
        return Finding(None, [])
    moments = _moments_since(past, record.since)
    if not len(moments):
        return Finding(None, [])
    hold_out = _scored(past, tables_before(past, record.since, seed), new, moments)
    figures, before = hold_out.ndcg(new.id), contenders[0]["ndcg"]
    finding = (
        f"With {added:,} backdated events, NDCG@10 on the live release's own hold-out "
        f"went from {before['mean']:.4f} to {formulas.mean(figures):.4f}."
    )
    least = min(before["low"], before["mean"] * (1 - gate.TOLERANCE))
    worse = gate.can_judge(figures, hold_out.users) and formulas.mean(figures) < least
    return Finding(finding if worse else None, [finding])


def _stored_figures(new: EventRelease, live: EventRelease) -> Finding:
    """Without times no event is new to the live release, so each stands on its own hold-out."""
    if new.settings.hold_out.timed or not (new.evaluation["contenders"] and live.evaluation["contenders"]):
        return Finding(None, ["The live release has no figures that these can be compared with."])
    ours, theirs = (release.evaluation["contenders"][0]["ndcg"] for release in (new, live))
    finding = (
        f"On its hold-out, NDCG@10 is {ours['mean']:.4f} against the live release's {theirs['mean']:.4f}."
    )
    return Finding(finding if ours["high"] < theirs["low"] else None, [finding])


def _moments_since(log: Log, since: float) -> Array:
    """None, if no event comes earlier to build tables from."""
    return hold_out_moments(Split(log, since, np.inf)) if (log.time < since).any() else np.empty(0, np.int64)


def _scored(log: Log, tables: Tables, release: EventRelease, moments: Array) -> HoldOut:
    """With the release's ranker."""
    return score_hold_out(log, tables, moments, {release.id: ranker_of(release, tables.snapshot)})


def tables_of(release: EventRelease, log: Log) -> Tables:
    settings = release.settings
    place = {item_id: index for index, item_id in enumerate(settings.items)}
    index = np.array([place.get(item_id, -1) for item_id in log.item_ids], np.int32)
    return Tables(Snapshot.load(settings.signals, release.arrays, len(place)), index, settings.exclude_seen)


def _judge(where: str, ours: HoldOut, theirs: HoldOut) -> Finding:
    new, live = (hold_out.ndcg(next(iter(hold_out.scores))) for hold_out in (ours, theirs))
    if not gate.can_judge(new, ours.users):
        return _TOO_FEW
    finding = (
        f"{where}, NDCG@10 is {formulas.mean(new):.4f} against the live release's {formulas.mean(live):.4f}."
    )
    # Where a ranker puts one item that takes off is a single draw, however many users then pick it.
    items = ours.liked.item[ours.liked.offsets[:-1]]
    groupings = (units for units in (ours.users, items) if gate.can_judge(new, units))
    return Finding(finding if all(gate.clearly_worse(new, live, u) for u in groupings) else None, [finding])
