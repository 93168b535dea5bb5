import pytest
from starlette.testclient import TestClient

from rankq.http import console
from rankq.http.access import Access
from tests.support.console_pages import working
from tests.support.site import Site


def visitor(store, key):
    client = TestClient(console.create(Access(api_key="the-api-key", console_key="the-second-key"), store))
    client.post("/sign-in", data={"key": key}, follow_redirects=False)
    return client


@pytest.fixture
def shop(store, trained):
    """The trained model, with a running worker."""
    with working(Site(store, trained)) as site:
        yield site


@pytest.fixture
def stranger(store):
    return visitor(store, "")


@pytest.fixture
def admin(store):
    return visitor(store, "the-api-key")


@pytest.fixture
def editor(store):
    return visitor(store, "the-second-key")
