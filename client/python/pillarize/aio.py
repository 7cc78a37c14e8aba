"""The client for asyncio."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from .client import Client, Reply, ServerInfo
from .errors import DeadlineExceeded
from .spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Self

_T = TypeVar("_T")

#: Calls of one client that run at once. Later ones wait their turn, on their own clocks.
_MAX_THREADS = 64


class AsyncClient:
    """A Client, made with the same arguments, whose calls are awaited and never block the loop."""

    def __init__(self, address: str, base: str | Spec | None = None, /, **settings: Any) -> None:
        self._client = Client(address, base, **settings)
        # Its own, so that calls stuck on a frozen server hold up nothing else. By fork depth.
        self._threads: dict[int, ThreadPoolExecutor] = {}

    @property
    def spec(self) -> Spec:
        return self._client.spec

    async def __call__(
        self, points: Any, /, *, columns: Sequence[str] | None = None, timeout: float | None = None
    ) -> Reply:
        """Voxelizes one frame or a list of frames. The points must not change until it is done."""
        request = self._client._request(points, columns, timeout)
        stop = Client._new_stop()
        request.options(False, stop)  # Refuses a bad timeout.
        try:
            return await self._run(functools.partial(self._client._call, request, stop), timeout)
        finally:
            stop.request()

    async def stream(
        self,
        calls: Iterable[Any] | AsyncIterable[Any],
        /,
        *,
        columns: Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[Reply]:
        """The reply to each item of `calls`, in order and as soon as it has come.

        Up to `max_in_flight` calls overlap, and the source may reuse one array. An error ends it.
        """
        room = asyncio.Semaphore(self._client._settings["max_in_flight"])
        sent: asyncio.Queue[Callable[[], Reply] | None] = asyncio.Queue()
        stop = Client._new_stop()
        # One sends and one receives, so neither ever waits for a thread.
        threads = ThreadPoolExecutor(2, "pillarize")
        run = functools.partial(asyncio.get_running_loop().run_in_executor, threads)

        async def send_all() -> None:
            try:
                async for points in _asynchronous(calls):
                    await room.acquire()
                    request = self._client._request(points, columns, timeout)
                    sent.put_nowait(await run(self._client._send, request, stop))
            finally:
                sent.put_nowait(None)

        sender = asyncio.create_task(send_all())
        try:
            while wait := await sent.get():
                yield await run(wait)
                room.release()
            await sender
        finally:
            stop.request()
            sender.cancel()
            threads.shutdown(wait=False)
            await asyncio.gather(sender, return_exceptions=True)

    async def describe(self) -> ServerInfo:
        return await self._run(self._client.describe)

    async def check_health(self) -> None:
        await self._run(self._client.check_health)

    def close(self) -> None:
        self._client.close()
        self._threads.clear()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"_client": self._client, "_threads": {}}

    async def _run(self, work: Callable[[], _T], timeout: float | None = None) -> _T:
        """Awaits `work` on a thread. The time that it waits for one counts against the timeout."""
        seconds = self._client._settings["timeout"] if timeout is None else timeout
        depth = _native.fork_depth()
        if depth not in self._threads:
            self._threads[depth] = ThreadPoolExecutor(_MAX_THREADS, "pillarize")
        result = asyncio.wrap_future(self._threads[depth].submit(work))
        try:
            await asyncio.wait([result], timeout=seconds)
        finally:
            late = result.cancel()
        if late:
            raise DeadlineExceeded(
                f"the server at {self._client.address} gave no reply within the deadline of "
                f"{seconds * 1000:.0f} ms"
            )
        return result.result()


async def _asynchronous(items: Iterable[Any] | AsyncIterable[Any]) -> AsyncIterator[Any]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
