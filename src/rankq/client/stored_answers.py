"""Answers that need no worker: a user's stored list, and the fallback for when none answers in time."""

from uuid import uuid4

from rankq.shared.contract.messages.requests import ScoreRequest
from rankq.shared.contract.messages.results import ItemJson, Result, ScoredItem
from rankq.shared.contract.messages.rules import Rules
from rankq.shared.store import lists
from rankq.shared.store.items import catalogue
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.shared.store.numbering import ITEMS, TYPES
from rankq.shared.store.releases import releases

# Without the catalogue in memory, these are the rules that a fallback can obey.
_OBEYED = {"exclude", "exclude_seen"}


def still_available(store: Store, result: Result) -> Result:
    gone = catalogue.unavailable(store, (item.item_id for item in result.items))
    result.items = [item for item in result.items if item.item_id not in gone]
    return result


def latest(store: Store, user_id: str) -> Result | None:
    stored = lists.get(store, user_id)
    if stored is None:
        return None
    result = still_available(store, Result.model_validate_json(stored.result))
    if not stored.shown:
        entry = log.served_entry(result.request_id, user_id, result.release, _as_logged(result))
        lists.mark_shown(store, user_id, stored, entry)
    return result


def fallback(store: Store, request: ScoreRequest, waited: float) -> Result | None:
    """What the request allows of the stored list, or else of the hot list. None if it could break a rule."""
    defaults = Rules.checked(lists.default_rules(store))
    if _has_other_rules(request):
        return None
    exclude = {*(request.exclude or ()), *(defaults.exclude or ())}
    hide_seen = defaults.exclude_seen if request.exclude_seen is None else request.exclude_seen

    stored = lists.get(store, request.user_id) if request.user_id and request.candidates is None else None
    result = Result.model_validate_json(stored.result) if stored else None
    if result:
        result.items = _allowed(store, request, result.items, exclude, hide_seen)
        result.request_id, result.cursor, result.fallback = str(uuid4()), None, "stored"
    if not (result and result.items):
        if _has_other_rules(defaults):
            return None
        # The release knows whether its users repeat. Here, hiding what was seen is the smaller mistake.
        hide_seen = request.candidates is None if hide_seen is None else hide_seen
        result = Result(
            request_id=str(uuid4()),
            model=store.model,
            release=releases.live_id(store) or "",
            user_id=request.user_id,
            items=_allowed(store, request, _hot_items(store, request.candidates), exclude, hide_seen),
            fallback="hot",
        )
    if request.shown:
        shown = result.request_id, request.user_id, result.release, _as_logged(result)
        log.append(store, "served", [log.served_entry(*shown, latency=waited, at=request.at, fallback=True)])
    return result


def _has_other_rules(rules: Rules) -> bool:
    return bool(rules.model_dump(include=set(Rules.model_fields) - _OBEYED, exclude_defaults=True))


def _hot_items(store: Store, candidates: list[str] | None) -> list[ScoredItem]:
    scores = {item_id: 1 / place for place, item_id in enumerate(lists.hot(store), 1)}
    item_ids = (
        scores if candidates is None else sorted(dict.fromkeys(candidates), key=lambda i: -scores.get(i, 0))
    )
    return [
        ScoredItem(item_id=i, score=scores.get(i, 0.0), channels=["hot"] * (i in scores)) for i in item_ids
    ]


def _allowed(
    store: Store,
    request: ScoreRequest,
    items: list[ScoredItem],
    exclude: set[str],
    hide_seen: bool | list[str] | None,
) -> list[ScoredItem]:
    item_ids = [item.item_id for item in items]
    barred = exclude | catalogue.unavailable(store, item_ids)
    if hide_seen:
        barred |= _seen(store, request, item_ids, None if hide_seen is True else hide_seen)
    return [item for item in items if item.item_id not in barred][: request.n]


def _seen(store: Store, request: ScoreRequest, item_ids: list[str], types: list[str] | None) -> set[str]:
    """`types` is None for any type of event."""
    seen = {event.item_id for event in request.events or () if types is None or event.type in types}
    if request.user_id is None or not item_ids:
        return seen
    import numpy as np

    from rankq.shared.contract.history import EVENT, SEEN, TYPE_BITS
    from rankq.shared.store.events.events import read_histories

    [history], _ = read_histories(store, [request.user_id])
    events, older = np.frombuffer(history.events, EVENT), np.frombuffer(history.older_seen, SEEN)
    kinds = [number for number, name in enumerate(TYPES.names(store)) if types is None or name in types]
    hidden = np.isin(np.append(events["type"], older % 2**TYPE_BITS), kinds)
    numbers = set(np.append(events["item"], older >> TYPE_BITS)[hidden].tolist())
    return seen | {
        i for i, number in zip(item_ids, ITEMS.find(store, item_ids), strict=True) if number in numbers
    }


def _as_logged(result: Result) -> list[ItemJson]:
    return [{"item_id": i.item_id, "score": i.score, "channels": tuple(i.channels)} for i in result.items]
