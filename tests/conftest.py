import fakeredis
import pytest

from rankq.shared.store.keys import Store


@pytest.fixture
def store():
    return Store(fakeredis.FakeRedis(server=fakeredis.FakeServer()))
