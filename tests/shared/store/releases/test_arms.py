from rankq.shared.contract.messages.requests import ScoreRequest, SimilarRequest
from rankq.shared.contract.messages.rules import Rules
from rankq.shared.store.releases import arms
from rankq.shared.store.releases.experiments import Experiment

RULES = {"exclude": ["a"], "caps": {"brand": 1, "size": 2}, "pins": {"p": 1}, "exclude_seen": ["view"]}


def route(request, arm, **fields):
    return arms.route(request, "r1", Experiment(1, "live", arm, 1.0, started=0, **fields))


def test_an_arms_rules_lie_under_the_requests():
    asked = ScoreRequest(user_id="u", exclude=["b"], caps={"brand": 3}, pins=["q"], exclude_seen=["purchase"])
    request, release, label = route(asked, "rules", rules=RULES)
    assert (release, label) == ("r1", "r1+rules")
    assert (request.exclude, request.caps) == (["b", "a"], {"brand": 3, "size": 2})
    assert (list(request.pins), request.exclude_seen) == (["q", "p"], ["purchase"])


def test_an_arms_rules_hold_only_where_default_ones_would():
    assert route(ScoreRequest(user_id="u", use_defaults=False), "rules", rules=RULES).request.exclude is None
    again = route(ScoreRequest(user_id="u", kind="again"), "rules", rules=RULES).request
    assert (again.exclude, again.exclude_seen) == (["a"], None)


def test_popularity_keeps_the_rules_and_spares_shelves_that_promise_something_else():
    similar = route(SimilarRequest(user_id="u", item_id="i", n=3, exclude=["b"]), "popular").request
    assert (similar.kind, similar.items, similar.n, similar.exclude) == ("popular", ["i"], 3, ["b"])
    assert route(ScoreRequest(user_id="u", kind="new"), "popular").request.kind == "new"


def test_other_placements_stay_on_the_live_release():
    experiment = Experiment(1, "r1", "r2", 1.0, started=0, placement="home")
    served = [
        arms.route(ScoreRequest(user_id="u", placement=p), "r3", experiment) for p in ("home", "cart", None)
    ]
    assert [one.release for one in served] == ["r2", "r3", "r3"]
    assert arms.releases_needed("r3", experiment) == ["r1", "r2", "r3"]


def test_two_not_filters_add_up_and_one_beside_another_kind_clashes():
    upper = Rules.checked({"filters": {"seller": {"not": "a"}, "size": 3, "brand": "x"}})
    lower = Rules.checked({"filters": {"seller": {"not": ["b", "c"]}, "size": {"not": 4}, "brand": "y"}})
    joined = arms.laid_over(upper, lower).model_dump(mode="json", exclude_none=True)
    assert joined == {"filters": {"seller": {"not": ["a", "b", "c"]}, "size": 3, "brand": "x"}}
    assert arms.clashing_filters(upper, lower) == ["size"]
