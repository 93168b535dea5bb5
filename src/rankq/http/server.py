"""Listening."""

import gc
import socket

import uvicorn

from rankq.client.asynchronous import AsyncClient
from rankq.http import app
from rankq.http.access import Access, is_loopback
from rankq.shared.contract.errors import InvalidInput
from rankq.shared.store.keys import Store

_BACKLOG = 4_096
_STOP_SECONDS = 10


def serve(host: str, port: int, store: Store, client: AsyncClient, notice: str = "") -> None:
    """Until SIGINT or SIGTERM. Requests in hand are answered first."""
    access = Access.read()
    if not (access.api_key or is_loopback(host)):
        raise InvalidInput(f"Set RANKQ_API_KEY to listen on {host!r}. Without a key, only loopback is safe.")
    config = uvicorn.Config(
        app.create(access, store, client, notice=notice),
        access_log=False,  # the console's addresses hold users' ids
        log_level="warning",
        server_header=False,
        ws="none",
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    # By default, the requests in hand would be searched for garbage many times each.
    gc.freeze()
    gc.set_threshold(20_000)
    with listener:
        print(f"Listening on http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])
