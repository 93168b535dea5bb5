import re
import subprocess
import sys
import threading
from html import unescape
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from examples import web_app
from rankq import Client
from rankq.trainer.online.job import MetricsJob
from rankq.trainer.online.summary import summarise
from tests.support.site import in_thread
from tests.support.store_contents import events_of

MARKUP = '"><b>&{x}'


@pytest.fixture
def shop(real_store):
    titles = {f"i{n}": f"{MARKUP} {n}" for n in range(120)}
    with web_app.Shop(Client(), titles, port=0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch(port, path="/", form=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
    with connection.getresponse() as reply:
        return reply.status, reply.getheader("Location") or reply.read().decode()


def values(page, name):
    return [unescape(value) for value in re.findall(f'name="{name}" value="([^"]*)"', page)]


def test_a_click_is_stored_joins_its_list_and_changes_the_next_one(site, shop):
    site.answer("u1")  # loads the release, which may take longer than the page waits
    with in_thread(site.worker):
        _, page = fetch(shop.server_port, "/?" + urlencode({"user": MARKUP}))
        click = {name: values(page, name)[-1] for name in ("user", "item", "request_id")}
        status, location = fetch(shop.server_port, form=click, Origin=shop.url)
        _, next_page = fetch(shop.server_port, location)

    assert status == 303
    assert "<b>" not in page
    assert f"{MARKUP} {click['item'][1:]}</button>" in unescape(page)
    assert [(row[1], row[3]) for row in events_of(site.store) if row[0] == MARKUP] == [
        (click["item"], "click")
    ]
    assert values(next_page, "user")[0] == MARKUP
    assert values(next_page, "item") != values(page, "item")
    MetricsJob(site.store).run()
    summary = summarise(site.store)
    assert (summary.by_position["5"]["clicks"], summary.unmatched_outcomes) == (1, 0)


def test_with_no_worker_the_page_shows_popular_items(site, shop):
    status, page = fetch(shop.server_port)
    assert (status, len(values(page, "item"))) == (200, 5)
    assert "No worker answered" in page


def test_a_partial_click_or_one_from_another_site_stores_nothing(real_store, shop):
    click = {"user": "u1", "item": "i1"}
    assert fetch(shop.server_port, form=click)[0] == 400
    assert fetch(shop.server_port, form=click | {"request_id": "r"}, Origin="null")[0] == 403
    assert not events_of(real_store)


def test_the_script_starts_and_says_what_is_missing(redis_url, pytestconfig):
    command = [sys.executable, "examples/web_app.py", "examples/items.csv", "--port", "0"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True) as app:
        try:
            status, page = fetch(int(app.stdout.readline().rpartition(":")[2]))
        finally:
            app.kill()
    assert status == 503
    assert "rankq train" in page
