import pytest
from rq import SimpleWorker

from rankq import InvalidInput, NoWorker, PageRequest
from tests.support.site import everything_in, ids, in_thread

PAGE = "rankq.worker.jobs.page"
SHELVES = [{"placement": "home"}, {"placement": "more", "n": 4}, {"item_id": "i7", "exclude": ["i8"]}]
USER = "quokka"


def check(site, results):
    shown = [item_id for result in results for item_id in ids(result)]
    assert [len(result.items) for result in results] == [6, 4, 6]
    assert len(set(shown)) == 16 and {result.user_id for result in results} == {"u1"}
    assert len({result.request_id for result in results}) == len(set(site.logged())) == 3


def test_a_page_is_one_job_whose_shelves_share_no_item(site):
    site.client.set_default_rules(placement="more", filters={"price": {"min": 0}}, caps={"brand": 1})
    with in_thread(site.worker):
        results = site.client.page("u1", SHELVES, n=6, at=2e9, timeout=30)
        check(site, results)
        assert len(site.queue.finished_job_registry) == 1
        alone = site.client.recommend("u1", **SHELVES[1], exclude=ids(results[0]), at=2e9 - 1, shown=False)
    assert ids(results[1]) == ids(alone)


def test_the_fallback_fills_and_logs_each_shelf(site):
    with pytest.raises(NoWorker):
        site.client.page("u1", SHELVES, timeout=0)
    results = site.client.page("u1", SHELVES, n=6, timeout=0, fallback=True)
    check(site, results)
    assert {result.fallback for result in results} == {"hot"}


def test_a_fallback_page_with_a_bad_shelf_logs_nothing(site):
    with pytest.raises(InvalidInput, match="Unknown attribute"):
        site.client.page("u1", [{}, {"caps": {"no": 1}}], timeout=0, fallback=True)
    assert not site.logged()


def test_pages_and_lists_share_a_batch_and_a_bad_shelf_fails_its_page_alone(site):
    def page(user_id, *shelves):
        return site.queue.enqueue(PAGE, {"user_id": user_id, "shelves": [*shelves]})

    jobs = [
        page("u1", {}, {}, {}),
        site.client.enqueue("u2"),
        page("u3", {}, {"caps": {"no": 1}}, {}),
        page("u4", {}),
    ]
    site.drain()
    assert [result["user_id"] for result in jobs[0].return_value() + jobs[3].return_value()] == ["u1"] * 3 + [
        "u4"
    ]
    assert site.client.result(jobs[1]).user_id == "u2" and len(site.logged()) == 5
    assert ids(site.client.latest("u1")) == [item["item_id"] for item in jobs[0].return_value()[0]["items"]]
    with pytest.raises(InvalidInput, match="Unknown attribute"):
        site.client.result(jobs[2].id)
    with pytest.raises(InvalidInput, match="return_value"):
        site.client.result(jobs[0].id)


def test_a_stock_worker_answers_it(site, monkeypatch):
    monkeypatch.setattr(SimpleWorker, "subscribe", lambda _: None)
    job = site.client.enqueue(PageRequest(user_id="u1", shelves=SHELVES))
    site.drain_with_stock_worker()
    assert [len(result["items"]) for result in job.return_value()] == [10, 4, 10]
    assert len(site.logged()) == 3


def test_forget_reaches_pages_that_have_ended_wait_or_run(site):
    def enqueue(user_id):
        return site.queue.enqueue(PAGE, {"user_id": user_id, "shelves": SHELVES})

    enqueue(USER)
    site.queue.enqueue(PAGE, {"shelves": [{"user_id": USER}]})
    site.queue.enqueue(PAGE, {"user_id": None, "shelves": [{"user_id": USER}]})
    site.drain()
    jobs = [enqueue(USER), enqueue(f"{USER}2")]
    assert USER.encode() in everything_in(site.redis)
    site.client.forget(USER)
    site.before_finish(lambda _: site.client.forget(f"{USER}2"))
    site.drain()
    assert [result["user_id"] for job in jobs for result in job.return_value()] == [None] * 6
    assert USER.encode() not in everything_in(site.redis)


@pytest.mark.parametrize(
    ("shelves", "words"),
    [
        ([], "at least 1"),
        ([{}] * 21, "at most 20"),
        ([{"n": 995}, {}], "1,000 items"),
        ([{"user_id": "u2"}], "belong to the page"),
        ([{}, {"kind": "odd"}], r"shelves\.1\..*kind"),
        ({"placement": "home"}, "Give a list"),
    ],
)
def test_a_wrong_page_is_refused_before_it_is_enqueued(site, shelves, words):
    with pytest.raises(InvalidInput, match=words):
        site.client.page("u1", shelves)
    assert not len(site.queue)
