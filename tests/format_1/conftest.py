import shutil

import pytest

from rankq.shared.store import connection
from tests.format_1 import contents
from tests.support.redis_server import RedisServer


@pytest.fixture
def old():
    """A server that has loaded the dump, which nothing has migrated yet."""
    server = RedisServer()
    shutil.copy(contents.DUMP, server.folder / "dump.rdb")
    with server:
        yield connection.connect(server.url)
