"""The extension module that talks to servers: see client/python/src/client.cpp."""

from collections.abc import Sequence
from typing import TypeAlias

from ._native import Cloud, Handover, Spec, _Path, _Result

_Reply: TypeAlias = tuple[_Result, str, tuple[float, float, float]]

class ClientOptions:
    def __init__(
        self,
        timeout: float,
        tls: tuple[_Path, _Path, _Path, str] | None,
        wait_for_ready: bool,
        shared_memory: bool,
        max_in_flight: int,
        model: str | None,
        canvas: bool,
        channels_last: bool,
    ) -> None: ...

class Stop:
    def request(self) -> None: ...

class RequestOptions:
    def __init__(
        self, timeout: float | None, gpu: int | None, points_stream: int, stop: Stop | None
    ) -> None: ...

class Pending:
    def get(self, handover: Handover, /) -> _Reply: ...

class Client:
    def __init__(self, address: str, spec: Spec, options: ClientOptions, /) -> None: ...
    def spec(self) -> Spec: ...
    def call(
        self, frames: Sequence[Sequence[Cloud]], options: RequestOptions, handover: Handover, /
    ) -> _Reply: ...
    def submit(self, frames: Sequence[Sequence[Cloud]], options: RequestOptions, /) -> Pending: ...

def describe_server(
    address: str, options: ClientOptions, /
) -> tuple[str, str, list[str], dict[str, Spec], dict[str, int], dict[str, list[int]]]: ...
def check_health(address: str, options: ClientOptions, /) -> None: ...
