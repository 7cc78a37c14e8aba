"""The client for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from .client import Client, Reply, ServerInfo
from .spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncClient:
    """A Client, made with the same arguments, whose calls are awaited and never block the loop."""

    def __init__(self, address: str, base: str | Spec | None = None, /, **settings: Any) -> None:
        self._client = Client(address, base, **settings)

    @property
    def spec(self) -> Spec:
        return self._client.spec

    async def __call__(
        self, points: Any, /, *, columns: Sequence[str] | None = None, timeout: float | None = None
    ) -> Reply:
        """Voxelizes one frame or a list of frames. The points must not change until it is done."""
        request = self._client._request(points, columns, timeout)
        stop = _native.Stop()
        try:
            return await asyncio.to_thread(self._client._call, request, stop)
        except asyncio.CancelledError:
            stop.request()
            raise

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
        stop = _native.Stop()

        async def send_all() -> None:
            try:
                async for points in _asynchronous(calls):
                    await room.acquire()
                    request = self._client._request(points, columns, timeout)
                    sent.put_nowait(await asyncio.to_thread(self._client._send, request, stop))
            finally:
                sent.put_nowait(None)

        sender = asyncio.create_task(send_all())
        try:
            while wait := await sent.get():
                yield await asyncio.to_thread(wait)
                room.release()
            await sender
        finally:
            stop.request()
            sender.cancel()
            await asyncio.gather(sender, return_exceptions=True)

    async def describe(self) -> ServerInfo:
        return await asyncio.to_thread(self._client.describe)

    async def check_health(self) -> None:
        await asyncio.to_thread(self._client.check_health)

    def close(self) -> None:
        self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


async def _asynchronous(items: Iterable[Any] | AsyncIterable[Any]) -> AsyncIterator[Any]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
