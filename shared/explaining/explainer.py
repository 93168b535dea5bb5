"""Explains one page, and what became of any one item."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankq.shared.batch import Batch
from rankq.shared.explaining.contributions import contributions
from rankq.shared.explaining.leads import leads
from rankq.shared.itemset import contains
from rankq.shared.messages.explanations import ExplainedItem, Explanation, Status, Verdict
from rankq.shared.messages.requests import ExplainRequest
from rankq.shared.messages.rules import Boost
from rankq.shared.ranker import Ranker, Scored, shown
from rankq.shared.release import Release
from rankq.shared.rules.page import Page, Pick
from rankq.shared.rules.planning import Filter
from rankq.shared.rules.unlisted import barring, picked_by

_FILTERED = {
    "exclude": "It is listed in exclude.",
    "candidates": "It is not among the given candidates.",
    "require_tags": "It lacks the tag {subject!r}, which require_tags names.",
    "exclude_tags": "It has the tag {subject!r}, which exclude_tags names.",
    "filters": "It fails the filter on {subject!r}: {value}.",
}


@dataclass
class Explainer:
    release: Release
    ranker: Ranker
    batch: Batch  # of this request alone
    page: Page
    rounds: list[Scored]
    channel_names: Callable[[int], tuple[str, ...]]

    def explain(self, request: ExplainRequest) -> Explanation:
        items = self._described(dict(enumerate(self._order[: len(self._picks)], self.page.depth + 1)))
        verdict = None if request.item_id is None else self._verdict(request, request.item_id, items)
        return Explanation(
            model=request.model, release=self.release.id, user_id=request.user_id, items=items, item=verdict
        )

    @cached_property
    def _picks(self) -> list[Pick]:
        return self.page.finish()

    @cached_property
    def _order(self) -> list[Pick]:
        """The page, and then by score every other candidate that no earlier page held."""
        placed = self.page.served | {pick.item for pick in self._picks}
        others = [
            (-score, Pick(item, rounded, bits, number, row))
            for number, (items, scores, channels) in enumerate(self.page.rounds)
            for row, (item, score, rounded, bits) in enumerate(
                zip(items.tolist(), scores.tolist(), shown(scores).tolist(), channels.tolist(), strict=True)
            )
            if item not in placed
        ]
        return self._picks + [pick for _, pick in sorted(others, key=lambda other: other[0])]

    def _described(self, picks: dict[int, Pick]) -> list[ExplainedItem]:
        """`picks` are by position."""
        page, snapshot = self.page, self.batch.snapshot
        listed = {position: pick for position, pick in picks.items() if pick.item >= 0}
        parts, history = {}, {}
        for number, scored in enumerate(self.rounds):
            if rows := {position: pick.row for position, pick in listed.items() if pick.round == number}:
                found = contributions(self.release, self.ranker, snapshot, scored, list(rows.values()))
                parts.update(zip(rows, found, strict=True))
        if listed:
            items, bits = np.array([(p.item, p.channels) for p in listed.values()], np.int32).T.copy()
            led = leads(snapshot, page.index, self.rounds[0].queries, items, bits)
            history = dict(zip(listed, led, strict=True))
        return [
            ExplainedItem(
                item_id=page.item_id(pick.item),
                title=page.index.fields[pick.item].get("title") if pick.item >= 0 else None,
                position=position,
                score=pick.score,
                model_score=float(shown(self.rounds[pick.round].scores[pick.row])) if pick.item >= 0 else 0,
                channels=list(self.channel_names(pick.channels)),
                history=history.get(position, []),
                baseline=round(parts[position][0], 6) if position in parts else 0,
                contributions=parts[position][1] if position in parts else [],
                rules=list(self._moves(pick)),
            )
            for position, pick in picks.items()
        ]

    def _moves(self, pick: Pick) -> Iterator[str]:
        page = self.page
        for boost, picked in page.plan.boosts:
            if (
                contains(picked, pick.item)
                if pick.item >= 0
                else pick.item in picked_by(boost, page.unlisted)
            ):
                yield f"boosts: multiplied by {boost.factor:g} {_picked_for(boost)}"
        if pick.item in page.pins:
            yield f"pins: pinned to position {page.pins[pick.item]}"
        elif name := page.capped.get(pick.item):
            yield f"caps: held back by the cap of {page.plan.caps[name].most} for each {name}"
        elif page.capped and pick in self._picks:
            passed = Counter(name for score, name in self._held_back if score > pick.score)
            for name, count in passed.items():
                yield f"caps: moved up past {count} that the cap on {name} held back"

    @cached_property
    def _held_back(self) -> list[tuple[float, str]]:
        return [
            (pick.score, self.page.capped[pick.item]) for pick in self._order if pick.item in self.page.capped
        ]

    def _verdict(self, request: ExplainRequest, item_id: str, items: list[ExplainedItem]) -> Verdict:
        def verdict(status: Status, reason: str, rule: str | None = None) -> Verdict:
            return Verdict(item_id=item_id, status=status, reason=reason, rule=rule)

        page, index = self.page, self.page.index
        item = page.find(item_id)
        for place, pick in enumerate(self._order):
            if pick.item == item:
                return self._placed(pick, page.depth + 1 + place, items[place : place + 1])
        if item is None and item_id not in (request.candidates or ()):
            return verdict("unknown", "The catalogue has no such item, and no event names it.")
        if item is not None and item >= 0 and not contains(index.available, item):
            return verdict("unavailable", "It is marked available: false.")
        if item in page.served:
            return verdict("filtered", "An earlier page held it.", "cursor")
        for rule in page.plan.filters:
            if (
                item_id in barring(rule, [item_id])
                if item is None
                else contains(rule.items, item) != rule.keeps
            ):
                return verdict("filtered", self._filtered(rule, item), rule.rule)
        if item is None or not contains(self.batch.eligible[0], item):
            return verdict("seen", "The user has had it, and exclude_seen hides it.", "exclude_seen")
        reason = (
            f"No channel recalled it, so it was not among the {len(self._order):,} items that were scored."
        )
        return verdict("not recalled", reason)

    def _placed(self, pick: Pick, position: int, on_page: list[ExplainedItem]) -> Verdict:
        [details] = on_page or self._described({position: pick})
        status: Status = "recommended" if on_page else "ranked"
        rule, reason = None, f"It is {status} at position {position}."
        if not on_page:
            rule = (
                "pins" if pick.item in self.page.pins else "caps" if pick.item in self.page.capped else None
            )
            if rule:
                reason = f"It is ranked after this page, at position {position} ({details.rules[-1]})."
        return Verdict(
            item_id=details.item_id,
            status=status,
            reason=reason,
            rule=rule,
            position=position,
            details=details,
        )

    def _filtered(self, rule: Filter, item: int | None) -> str:
        value = None if item is None else self.page.index.fields[item].get(rule.subject or "")
        return _FILTERED[rule.rule].format(
            subject=rule.subject, value="it has no value there" if value is None else f"it has {value!r:.80}"
        )


def _picked_for(boost: Boost) -> str:
    stated = boost.model_dump(include={"tags", "filters"}, exclude_none=True)
    return f"for {stated}" if stated else "by its id"
