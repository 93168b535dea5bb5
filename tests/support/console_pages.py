"""Reading the console's pages, and sending their forms back as a browser would."""

import re
from contextlib import contextmanager
from html import unescape

from rankq.shared.store.jobs import roster
from tests.support.site import eventually, in_thread


@contextmanager
def working(site):
    """Pages wait only for a worker that has reported."""
    with in_thread(site.worker):
        eventually(lambda: roster.queue_state(site.store, "rankq").workers, 120)
        yield site


def text(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def fields(response):
    hidden = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', response.text)
    boxes = re.findall(r'<textarea name="([^"]*)"[^>]*>(.*?)</textarea>', response.text, re.DOTALL)
    return {name: unescape(value) for name, value in hidden + boxes}


def listed(response, heading):
    """The item ids of the list under a heading."""
    section = response.text.split(f"<h2>{heading}")[1].split("</section>")[0]
    return re.findall(r'<li><a href="/item\?id=([^"]*)"', section)


def confirm(visitor, **query):
    return visitor.post("/confirm", data=fields(visitor.get("/confirm", params=query)))
