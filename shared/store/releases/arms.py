"""What a user's arm does to a request: which release answers it, with which changes, under which label."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import orjson

from rankq.shared.contract.messages.requests import Request, ScoreRequest, SimilarRequest
from rankq.shared.contract.messages.rules import Not, Range, Rules, Value
from rankq.shared.store.releases.experiments import Experiment
from rankq.shared.store.releases.labels import NAMED_ARMS, POPULAR, RULES, Label

Ruled = TypeVar("Ruled", bound=Rules)

# The other shelves promise something in their heading, such as "new", that popular items would break.
_REPLACED_BY_POPULAR = ("for_you", "together")
_AGAINST_REPEATS = ("exclude_seen", "max_repeats")


class Route(NamedTuple):
    request: Request  # as it is to be scored
    release: str
    label: str  # the result's `release`


def releases_needed(live: str, experiment: Experiment | None) -> list[str]:
    fixed = experiment.releases if experiment else []
    takes_all = experiment and experiment.placement is None and len(fixed) == 2
    return fixed if takes_all else list(dict.fromkeys([*fixed, live]))


def route(request: Request, live: str, experiment: Experiment | None) -> Route:
    if experiment is None or not experiment.covers(request.placement):
        return Route(request, live, live)
    arm = experiment.arm_of(request.user_id)
    if arm not in NAMED_ARMS:
        return Route(request, arm, arm)
    if arm not in (RULES, POPULAR) or not isinstance(request, ScoreRequest | SimilarRequest):
        return Route(request, live, live)
    if arm == POPULAR:
        request = _popular(request)
    elif request.use_defaults is not False:  # the arm's rules stand where they would once adopted
        rules = experiment.rules or {}
        if isinstance(request, ScoreRequest) and request.kind == "again":
            rules = {name: rule for name, rule in rules.items() if name not in _AGAINST_REPEATS}
        request = laid_over(request, _parsed(orjson.dumps(rules)))
    return Route(request, live, str(Label(live, arm)))


def laid_over(upper: Ruled, lower: Rules) -> Ruled:
    """Rules add up. Of two on one attribute or pinned item, the upper holds, or both if they bar values."""
    merged: dict[str, Any] = {}
    for name in lower.model_fields_set:
        ours, theirs = getattr(upper, name), getattr(lower, name)
        if ours is None:
            merged[name] = theirs
        elif isinstance(ours, dict) and theirs:
            merged[name] = ours | theirs | ours  # ours come first, since they win a shared position
        elif isinstance(ours, list) and theirs and name != "exclude_seen":
            merged[name] = ours + theirs
    for name in upper.filters.keys() & lower.filters.keys() if upper.filters and lower.filters else ():
        barred = [_barred_values(rules, name) for rules in (upper, lower)]
        if all(barred):
            merged["filters"][name] = Not.checked({"not": [*barred[0], *barred[1]]})
    return upper.model_copy(update=merged)


def clashing_filters(upper: Rules, lower: Rules) -> list[str]:
    """The attributes on which a `not` filter and another both hold, in a way that no one filter can state."""
    ours, theirs = upper.filters or {}, lower.filters or {}
    return [
        name
        for name in ours
        if name in theirs
        and (isinstance(ours[name], Not) or isinstance(theirs[name], Not))
        and not (_barred_values(upper, name) and _barred_values(lower, name))
    ]


def _barred_values(rules: Rules, name: str) -> list[Value]:
    stated = (rules.filters or {})[name]
    if not isinstance(stated, Not) or isinstance(stated.condition, Range):
        return []
    return stated.condition if isinstance(stated.condition, list) else [stated.condition]


def _popular(request: ScoreRequest | SimilarRequest) -> ScoreRequest:
    if isinstance(request, SimilarRequest):
        fields = dict(request)
        return ScoreRequest.model_construct(kind="popular", items=[fields.pop("item_id")], **fields)
    return request.model_copy(update={"kind": "popular"}) if request.kind in _REPLACED_BY_POPULAR else request


@lru_cache(maxsize=16)
def _parsed(rules: bytes) -> Rules:
    return Rules.model_validate_json(rules)
