"""Opening Redis, and turning its errors into rankq's."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry

from rankq.shared.contract.errors import InvalidInput, RankqError, RedisUnavailable, StorageError
from rankq.shared.contract.messages.fields import DEFAULT_MODEL
from rankq.shared.contract.messages.requests import Request
from rankq.shared.store import models
from rankq.shared.store.keys import Store

if TYPE_CHECKING:
    from rankq.shared.store.replies import BytesRedis

RETRY_SECONDS = 5.0  # which covers a restart
_PLAIN_REPLIES = {"decode_responses": False, "protocol": None, "legacy_responses": True, "encoding": "utf-8"}


class _TimedRetry(Retry):
    """Bounded by time: a count of tries would let a frozen server hold a call for minutes.

    Every write of rankq's is safe to send twice.
    """

    def call_with_retry(
        self, do: Callable[[], Any], fail: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        deadline = time.monotonic() + RETRY_SECONDS

        def fail_or_give_up(error: Exception, *failures: int) -> None:
            fail(error, *failures)
            if time.monotonic() >= deadline:
                raise error

        return super().call_with_retry(do, fail_or_give_up, *args, **kwargs)


class _Own(redis.Redis):
    """A connection that rankq made, and so may change."""


def connect(
    server: str | redis.Redis | None = None, model: str = DEFAULT_MODEL, prefix: str | None = None
) -> Store:
    """Nothing is sent until the first command. With no server, `REDIS_URL` names it."""
    from rankq.shared.contract.settings import Settings

    settings = Settings.read(prefix)
    Request.checked({"model": model})
    if server is None or isinstance(server, str):
        return Store(_from_url(server or settings.redis_url), settings.prefix, model)
    if not isinstance(server, redis.Redis):
        raise InvalidInput(f"Give a Redis URL or a redis.Redis, not {type(server).__name__}.")
    return Store(_suited(server), settings.prefix, model)


def greet(store: Store) -> None:
    """Fail at once on a wrong address or password, and migrate what an older rankq stored.

    A server that has answered is waited for from then on.
    """
    with translated_errors(store):
        models.migrate_all(store)
    if isinstance(store.redis, _Own) and store.redis.get_retry() is None:
        store.redis.set_retry(_TimedRetry(ExponentialBackoff(cap=0.25, base=0.01), retries=-1))


def plain(options: dict[str, Any]) -> dict[str, Any]:
    """A connection's options, less those that shape replies: in every redis-py, the defaults are plain."""
    kept = {name: value for name, value in options.items() if name not in _PLAIN_REPLIES}
    if options.get("protocol"):  # redis-py 7 is then back on RESP2, where it refuses these
        kept.pop("maint_notifications_config", None)
    return kept


def address(store: Store) -> str:
    """Where the server is, without the credentials."""
    options = store.redis.get_connection_kwargs()
    return str(options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}")


@contextmanager
def translated_errors(store: Store | None = None) -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise translate(error, store) from None


def translate(error: redis.RedisError, store: Store | None = None) -> RankqError:
    server = f"Redis at {address(store)}" if store else "Redis"
    # A failed pipeline quotes its command, which holds users' data.
    cause = str(error).rpartition("caused error: ")[2].partition("\n")[0].rstrip(". ")
    if isinstance(error, redis.AuthenticationError):
        return RedisUnavailable(
            f"{server} refused the credentials. Check the user and password in REDIS_URL."
        )
    if isinstance(error, redis.ConnectionError | redis.TimeoutError):
        return RedisUnavailable(f"Cannot reach {server} ({cause}). Start it, or set REDIS_URL.")
    if isinstance(error, redis.exceptions.OutOfMemoryError) or "'maxmemory'" in cause:
        return StorageError(f"{server} is full. Raise its maxmemory or free some, then try again.")
    if isinstance(error, redis.exceptions.NoPermissionError):
        return StorageError(f"{server} denied a command ({cause}). Widen the user's ACL.")
    return StorageError(f"{server} refused a command: {cause}.")


def _from_url(url: str) -> "BytesRedis":
    try:
        parts = urlsplit(url)
        if parts.scheme != "unix" and "@" in parts.path + parts.fragment:
            raise ValueError  # a password with / or # in it, whose start would pass for the address
        # redis-py's own limit of 100 connections would fail the 101st thread of a web app.
        server = _Own.from_url(url, max_connections=10_000)
        server.connection_pool.connection_class(**server.get_connection_kwargs())  # checks the URL's options
    except (ValueError, TypeError, redis.RedisError):
        # The parser's message can quote the password.
        raise InvalidInput(
            "The Redis URL is not valid. Write redis://[user:password@]host:6379/0, rediss://... or "
            "unix:///path, with special characters in the password percent-encoded."
        ) from None
    return _suited(server)


def _suited(server: redis.Redis) -> "BytesRedis":
    """rankq needs retries, and bytes in redis-py's default shapes. The app's own object is left as it is."""
    options = server.get_connection_kwargs()
    is_plain = all(options.get(name, value) == value for name, value in _PLAIN_REPLIES.items())
    if not (is_plain and (isinstance(server, _Own) or server.get_retry())):
        pool: Any = copy.copy(server.connection_pool)
        pool.connection_kwargs = plain(options)
        pool.reset()
        server = _Own(connection_pool=pool)
    return cast("BytesRedis", server)
