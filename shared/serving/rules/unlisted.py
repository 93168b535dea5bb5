"""Given candidates that the catalogue lacks. They stay in the list, as items with no attributes."""

from collections.abc import Collection

from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.contract.messages.requests import ScoreRequest
from rankq.shared.contract.messages.rules import Boost
from rankq.shared.serving.rules.planning import Filter, Plan


def unlisted_candidates(request: ScoreRequest, plan: Plan, index: ItemIndex) -> dict[str, int]:
    """Those that the rules let through, each with a negative stand-in for an index: ~(its place)."""
    found: dict[str, int] = {}
    for place, item_id in enumerate(request.candidates or ()):
        if item_id not in index.of_id:
            found.setdefault(item_id, ~place)
    if not found:
        return found
    barred = {item_id for rule in plan.filters for item_id in barring(rule, found)}
    if hidden := plan.exclude_seen:
        barred |= {event.item_id for event in request.events or () if hidden is True or event.type in hidden}
    return {item_id: stand_in for item_id, stand_in in found.items() if item_id not in barred}


def barring(rule: Filter, unlisted_ids: Collection[str]) -> set[str]:
    """Those that the rule keeps out."""
    return set(unlisted_ids).difference(rule.ids) if rule.keeps else set(unlisted_ids).intersection(rule.ids)


def picked_by(boost: Boost, unlisted: dict[str, int]) -> set[int]:
    if boost.tags is not None or boost.filters:
        return set()
    return {unlisted[item_id] for item_id in boost.items or () if item_id in unlisted}
