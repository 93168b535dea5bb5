"""A few connections that all of one event loop's calls share.

Commands that are due at the same moment go out as one pipeline, and one XREAD waits for many results.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, cast

import redis
from redis.asyncio import ConnectionPool, Redis

from rankq.shared.store import connection

Command = tuple[tuple[Any, ...], dict[str, Any]]

_PIPELINES = 2  # connections for the calls' own pipelines
_READERS = 3  # connections that wait for results
# Jobs are answered in about their order, so a reader is soon free for newer ones. This bounds the exceptions.
_BLOCK_MILLISECONDS = 50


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
        options = connection.plain(like.connection_kwargs)
        self._redis = Redis(connection_pool=ConnectionPool(connection_class=like.connection_class, **options))
        self._tasks: set[asyncio.Task[None]] = set()
        self._unsent: list[tuple[Command, Pending]] = []
        self._unwatched: list[StreamWait] = []
        self._is_sending, self._readers = False, 0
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

        async def send() -> None:
            since = self.loop.time()
            try:
                async with self._pipelines:
                    pending.settle(await self._execute(commands, since, atomic, raise_on_error))
            except Exception as error:
                pending.settle(error)

        self.spawn(send())
        return pending

    def watch(self, key: bytes, after: bytes, seconds: float) -> Pending:
        """Settled as XREAD would answer for this one stream."""
        wait = StreamWait(key, after, seconds)
        self._unwatched.append(wait)
        if len(self._unwatched) == 1 and self._readers < _READERS:
            self._readers += 1
            self.spawn(self._read_all())
        return wait

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self._redis.connection_pool.disconnect()

    async def _send_all(self) -> None:
        while self._unsent:
            batch, self._unsent = self._unsent, []
            try:
                replies = await self._execute([command for command, _ in batch], self.loop.time())
            except Exception as error:
                replies = [error] * len(batch)
            for (_, pending), reply in zip(batch, replies, strict=True):
                pending.settle(reply)
        self._is_sending = False

    async def _read_all(self) -> None:
        while waits := [wait for wait in self._unwatched if not wait.is_set()]:
            self._unwatched = []
            streams: dict[Any, Any] = {wait.key: wait.after for wait in waits}
            found: dict[Any, Any] = {}
            try:
                found.update(cast(Any, await self._redis.xread(streams, block=_BLOCK_MILLISECONDS)) or ())
            except (redis.ConnectionError, redis.TimeoutError):
                # Each call's last look at its job reports a Redis that stays away.
                await asyncio.sleep(_BLOCK_MILLISECONDS / 1000)
            except Exception as error:
                for wait in waits:
                    wait.settle(error)
            for wait in waits:
                if wait.key in found:
                    wait.settle([[wait.key, found[wait.key]]])
            self._unwatched += (wait for wait in waits if not wait.is_set())
        self._unwatched = []
        self._readers -= 1

    async def _execute(
        self, commands: Sequence[Command], since: float, atomic: bool = False, raise_on_error: bool = False
    ) -> list[Any]:
        """As in `Client`, a server that has answered once is waited for while it restarts."""
        while True:
            pipeline = self._redis.pipeline(atomic)
            for arguments, options in commands:
                pipeline.execute_command(*arguments, **options)
            try:
                replies: list[Any] = await pipeline.execute(raise_on_error)
            except (redis.ConnectionError, redis.TimeoutError):
                if not self._has_answered or self.loop.time() >= since + connection.RETRY_SECONDS:
                    raise
                await asyncio.sleep(0.1)
            else:
                self._has_answered = True
                return replies
