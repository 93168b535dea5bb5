from rankq.shared.contract.messages.requests import ScoreRequest, SimilarRequest
from rankq.shared.store.releases import arms
from rankq.shared.store.releases.experiments import Experiment


def route(request, arm, **fields):
    return arms.route(request, "r1", Experiment(1, "live", arm, 1.0, started=0, **fields))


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
