import asyncio
import inspect

import pytest

from rankq import AsyncClient, Client, InvalidInput, JobFailed, NoWorker, ScoredItem
from rankq.testing import AsyncFakeClient, FakeClient
from tests.support.every_call import CALLS, USES
from tests.support.site import ids


@pytest.fixture
def client():
    fake = FakeClient()
    fake.set_answer(["a", "b", 3])
    return fake


def test_it_offers_every_call_of_the_client_and_shows_what_was_sent(client):
    assert USES.keys() == CALLS, "give each new call a use, so that it is tried here and in the slim build"
    for use in USES.values():
        use(client)
    assert [(e.user_id, e.item_id) for e in client.events] == [("guest", f"i{n}") for n in (1, 2, 3)]
    assert (client.items[0].vector, client.users[0].country) == ([0.1, 0.7], "DE")
    assert (client.forgotten, client.merged) == (["leaver"], [("guest", "u2")])
    assert [(shown.items, shown.placement) for shown in client.lists] == [(["i1", "i2"], "home")]
    assert [r.user_id for r in client.requests] == ["u1", None, "u3", "u1", "u1", "u4", "u5", "u6", "u7"]


def test_the_newest_answer_that_fits_is_given(client):
    assert ids(FakeClient().recommend("u1")) == []
    client.set_answer([ScoredItem(item_id="c", score=7, channels=["hot"])], user_id=42, placement="home")
    assert client.recommend("42", placement="home").items[0].score == 7
    assert ids(client.recommend(42)) == ids(client.latest(42)) == ["a", "b", "3"]
    assert ids(client.recommend(42, n=1, exclude=["a"])) == ["b"]
    job = client.enqueue(42, n=2)
    assert (ids(client.result(job)), client.result(job.id).request_id) == (["a", "b"], job.id)
    assert client.explain(42, item_id="b").item.position == 2
    assert FakeClient().latest(42) is None


def test_shelves_share_no_item_and_candidates_are_only_reordered(client):
    assert [ids(shelf) for shelf in client.page("u1", [{"n": 2}, {}])] == [["a", "b"], ["3"]]
    assert ids(client.rank(["x", "b", "y", "a"])) == ["a", "b", "x", "y"]
    assert ids(client.recommend("u1", candidates=["x", "b"])) == ["b", "x"]


def test_a_set_error_is_raised_or_falls_back(client):
    client.set_answer(NoWorker("late"))
    with pytest.raises(NoWorker):
        client.similar("i1")
    for result in client.recommend("u1", fallback=True), *client.page("u1", [{}], fallback=True):
        assert (result.fallback, ids(result)) == ("hot", ["a", "b", "3"])
    assert ids(client.rank(["b", "a"], fallback=True)) == ["b", "a"]
    with pytest.raises(JobFailed, match="no job"):
        client.result("unknown")


def test_a_test_sets_the_arm(client):
    assert client.arm("u1") is None
    client.set_arm("live")
    client.set_arm("app", 42)
    assert (client.arm("u1"), client.arm("42")) == ("live", "app")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda c: c.recommend("u1", n=0),
        lambda c: c.recommend("u1", timeout=-1),
        lambda c: c.recommend("u1", colour="red"),
        lambda c: c.latest("u1", model="no such"),
        lambda c: c.record("", "i1"),
        lambda c: c.record("u1", "i1", model="no such"),
        lambda c: c.put_items({"item_id": "i1"}),
        lambda c: c.put_items([{"item_id": "i1", "vector": [1, 2]}, {"item_id": "i2", "vector": [1]}]),
        lambda c: c.set_default_rules(caps={"nothing": 1}),
        lambda c: c.log_list("u1", "i1"),
        lambda c: c.arm(""),
    ],
)
def test_it_refuses_what_the_real_client_refuses(misuse, client, store):
    messages = []
    for one in Client(store.redis), client:
        with pytest.raises(InvalidInput) as refusal:
            misuse(one)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    assert not (client.requests or client.events or client.items or client.lists)


@pytest.mark.parametrize(("answer", "when"), [("a", {}), ([""], {}), (["a"], {"user": 1}), (["a"], {"n": 0})])
def test_an_answer_that_could_never_be_given_is_refused(client, answer, when):
    with pytest.raises(InvalidInput):
        client.set_answer(answer, **when)


def test_the_async_one_awaits_every_call():
    client = AsyncFakeClient()
    for name, _ in inspect.getmembers(AsyncClient, inspect.iscoroutinefunction):
        assert name == "_greet" or inspect.iscoroutinefunction(getattr(client, name)), name
    client.set_answer(["a"])
    assert ids(asyncio.run(client.recommend("u1"))) == ["a"]
    assert client.requests[0].user_id == "u1"
