"""A few connections that all of one event loop's calls share.

Commands that are due at the same moment go out as one pipeline, and one XREAD waits for many results.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import redis
from redis.asyncio import ConnectionPool, Redis

from rankq.client.asynchronous.wire import Command, Wire
from rankq.shared.store import connection

_PIPELINES = 2  # connections for the calls' own pipelines
_READERS = 3  # connections that wait for results
# Jobs are answered in about their order, so a reader is soon free for newer ones. This bounds the exceptions.
_BLOCK_SECONDS = 0.05


class Pending(asyncio.Event):
    """Unlike a future, it keeps its outcome when the task that waits for it is cancelled."""

    outcome: Any = None

    def settle(self, outcome: Any) -> None:
        if not self.is_set():
            self.outcome = outcome
            self.set()


class StreamWait(Pending):
    def __init__(self, key: bytes, after: bytes, seconds: float) -> None:
        super().__init__()
        self.key, self.after = key, after
        self._timer = asyncio.get_running_loop().call_later(seconds, self.settle, [])

    def settle(self, outcome: Any) -> None:
        self._timer.cancel()
        super().settle(outcome)


class Link:
    def __init__(self, like: ConnectionPool) -> None:
        self.loop = asyncio.get_running_loop()
        self.greeting: asyncio.Task[None] | None = None
        options = connection.plain(like.connection_kwargs)
        self._redis = Redis(connection_pool=ConnectionPool(connection_class=like.connection_class, **options))
        self._tasks: set[asyncio.Task[None]] = set()
        self._unsent: list[tuple[Command, Pending]] = []
        self._unwatched: list[StreamWait] = []
        self._sender, self._is_sending = Wire(self._redis), False
        self._free_readers = [Wire(self._redis) for _ in range(_READERS)]
        self._pipelines = asyncio.Semaphore(_PIPELINES)
        self._has_answered = False

    def send(self, command: Command) -> Pending:
        pending = Pending()
        self._unsent.append((command, pending))
        if not self._is_sending:
            self._is_sending = True
            self.spawn(self._send_all())
        return pending

    def send_together(self, commands: Sequence[Command], atomic: bool, raise_on_error: bool) -> Pending:
        pending = Pending()

        async def execute() -> list[Any]:
            pipeline = self._redis.pipeline(atomic)
            for arguments, options in commands:
                pipeline.execute_command(*arguments, **options)
            return await pipeline.execute(raise_on_error)

        async def send() -> None:
            since = self.loop.time()
            try:
                async with self._pipelines:
                    pending.settle(await self._patiently(execute, since))
            except Exception as error:
                pending.settle(error)

        self.spawn(send())
        return pending

    def watch(self, key: bytes, after: bytes, seconds: float) -> Pending:
        """Settled as XREAD would answer for this one stream."""
        wait = StreamWait(key, after, seconds)
        self._unwatched.append(wait)
        if len(self._unwatched) == 1 and self._free_readers:
            self.spawn(self._read_all(self._free_readers.pop()))
        return wait

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        for wire in self._sender, *self._free_readers:
            await wire.close()
        await self._redis.connection_pool.disconnect()

    async def _send_all(self) -> None:
        while self._unsent:
            batch, self._unsent = self._unsent, []
            exchange = partial(self._sender.exchange, [command for command, _ in batch])
            try:
                replies = await self._patiently(exchange, self.loop.time())
            except Exception as error:
                replies = [error] * len(batch)
            for (_, pending), reply in zip(batch, replies, strict=True):
                pending.settle(reply)
        self._is_sending = False

    async def _read_all(self, wire: Wire) -> None:
        while waits := [wait for wait in self._unwatched if not wait.is_set()]:
            self._unwatched = []
            try:
                found = await _read(wire, {wait.key: wait.after for wait in waits})
            except Exception as error:
                for wait in waits:
                    wait.settle(error)
                continue
            for wait in waits:
                if wait.key in found:
                    wait.settle([[wait.key, found[wait.key]]])
                else:
                    self._unwatched.append(wait)
        self._unwatched = []
        self._free_readers.append(wire)

    async def _patiently(self, execute: Callable[[], Awaitable[list[Any]]], since: float) -> list[Any]:
        """As in `Client`, a server that has answered once is waited for while it restarts."""
        pause = 0.0  # at first, since Redis may only have closed an idle connection
        while True:
            try:
                replies = await execute()
            except (redis.ConnectionError, redis.TimeoutError):
                if not self._has_answered or self.loop.time() >= since + connection.RETRY_SECONDS:
                    raise
                await asyncio.sleep(pause)
                pause = 0.1
            else:
                self._has_answered = True
                return replies


async def _read(wire: Wire, streams: dict[bytes, bytes]) -> dict[bytes, Any]:
    command = "XREAD", b"BLOCK", int(_BLOCK_SECONDS * 1000), b"STREAMS", *streams, *streams.values()
    try:
        [reply] = await wire.exchange([(command, {})], _BLOCK_SECONDS)
    except (redis.ConnectionError, redis.TimeoutError):
        # Each call's last look at its job reports a Redis that stays away.
        await asyncio.sleep(_BLOCK_SECONDS)
        return {}
    if isinstance(reply, Exception):
        raise reply
    return dict(reply or ())
