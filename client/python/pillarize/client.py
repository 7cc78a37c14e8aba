"""Voxelizing on a pillarize-server. The transports and retries are the C++ SDK's."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _cuda, _native
from ._frameworks import Framework
from .clouds import view_batch
from .errors import DeviceUnavailable, Error, InvalidArgument, ServiceError
from .files import Path
from .result import Result, members
from .spec import Spec, SpecKeys, from_texts, to_names, to_texts

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from . import _grpc
else:

    class _Grpc:
        """Stands for the module until its first use, since gRPC is slow to load."""

        def __getattr__(self, name: str) -> Any:
            global _grpc
            try:
                _grpc = importlib.import_module("._grpc", __package__)
            except ModuleNotFoundError:
                raise Error("this build has no Client: PILLARIZE_CLIENT was off") from None
            return getattr(_grpc, name)

    _grpc = _Grpc()


class Tls(NamedTuple):
    """PEM files. An empty Tls() checks the server against the system's authorities."""

    #: The authority that signed the server's certificate.
    ca: Path = ""
    #: This client's certificate and key, for mutual TLS.
    cert: Path = ""
    key: Path = ""
    #: The name in the server's certificate, if it is not the one in the address.
    server_name: str = ""


class Timings(NamedTuple):
    """Seconds that the server spent gathering the points, waiting for a worker, and voxelizing."""

    decode: float
    queue: float
    compute: float


@dataclass(slots=True, eq=False)
class Reply(Result):
    """A result, and how it came. It stays valid after its client and its server have gone."""

    #: "dense", "compact", "shared_memory" or "device_memory".
    transport: str
    timings: Timings


class EncoderInfo(NamedTuple):
    """What a model's encoder takes for each point and gives for each pillar, and a CRC."""

    channels: int
    features: int
    checksum: int


class ServerInfo(NamedTuple):
    version: str
    device: str
    presets: list[str]
    #: The spec files that the server was started with, by name.
    models: dict[str, Spec]
    #: Each limit by the name of its flag, such as "max-points".
    limits: dict[str, int]
    #: Of the models that have one, by name.
    encoders: dict[str, EncoderInfo]


class _Request(NamedTuple):
    client: _grpc.Client
    frames: list[list[_native.Cloud]]
    framework: Framework
    #: The GPU that holds the points, and the stream in whose order they are ready.
    gpu: int | None
    stream: int
    timeout: float | None

    def options(self, on_gpu: bool, stop: _grpc.Stop | None) -> _grpc.RequestOptions:
        return _grpc.RequestOptions(self.timeout, self.gpu if on_gpu else None, self.stream, stop)


#: Waits for a call's reply, or raises its error.
_Wait = Callable[[], Reply]


class Client:
    """Voxelizes on a server, with the same call and the same bytes as a Voxelizer.

    `address` is "host:port", "unix:PATH", or a gRPC target for several replicas. `timeout` is the
    most seconds that a call may take, retries included; with `wait_for_ready`, a server that cannot
    be reached is waited for that long. A "unix:" address moves points and results through shared
    memory. Nothing connects before the first call. Any number of threads may call one client.

    In place of `base`, `model` names one of the server's models, which the keywords override. If it
    has an encoder, replies have its `features`, and with `canvas` the canvas too.
    """

    def __init__(
        self,
        address: str,
        base: str | Spec | None = None,
        /,
        *,
        model: str | None = None,
        canvas: bool = False,
        channels_last: bool = False,
        timeout: float = 30.0,
        tls: Tls | None = None,
        wait_for_ready: bool = False,
        shared_memory: bool = True,
        max_in_flight: int = 4,
        **keys: Unpack[SpecKeys],
    ) -> None:
        if not isinstance(tls, Tls | None):
            raise TypeError(f"tls must be a pillarize.Tls or None, not {type(tls).__name__}")
        self._address = address
        if model is not None and (base is not None or not model):
            raise InvalidArgument("model takes the name of a server's model, in place of a spec")
        # A model's spec is not known until the server has been asked.
        self._spec = None if model else Spec(base, **keys)
        self._columns = self._spec.columns if self._spec else to_names(keys.pop("columns", None))
        self._keys = self._spec._stated if self._spec else _native.Spec(to_texts(keys))
        self._settings: dict[str, Any] = {
            "timeout": timeout,
            "tls": tls,
            "wait_for_ready": wait_for_ready,
            "shared_memory": shared_memory,
            "max_in_flight": max_in_flight,
            "model": model,
            "canvas": canvas,
            "channels_last": channels_last,
        }
        self._options = _grpc.ClientOptions(**self._settings)
        self._client: _grpc.Client | None = _grpc.Client(address, self._keys, self._options)
        # Whether the server can write into each GPU that has been tried.
        self._shares: dict[int | None, bool] = {None: False}

    @property
    def address(self) -> str:
        return self._address

    @property
    def spec(self) -> Spec:
        """With `model`, the first use of this or of a call asks the server."""
        return self._spec or self._ask_spec(self._open())

    def __call__(
        self, points: Any, /, *, columns: Sequence[str] | None = None, timeout: float | None = None
    ) -> Reply:
        """Voxelizes one frame or a list of frames, as Voxelizer does."""
        return self._call(self._request(points, columns, timeout))

    def stream(
        self,
        calls: Iterable[Any],
        /,
        *,
        columns: Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> Iterator[Reply]:
        """The reply to each item of `calls`, in order, with up to `max_in_flight` sent ahead.

        A call that fails raises in its turn, and the iterator can be used on after that. Unless
        `calls` is a sequence, it is read on another thread, so no reply waits for a later frame.
        """
        sent = (self._submit(points, columns, timeout) for points in calls)
        replies = _Replies if isinstance(calls, Sequence) else _LiveReplies
        return replies(sent, self._settings["max_in_flight"])

    def describe(self) -> ServerInfo:
        """What the server says of itself."""
        self._open()
        version, device, presets, stated, limits, numbers = _grpc.describe_server(
            self._address, self._options
        )
        models = {name: from_texts(spec.texts()) for name, spec in stated.items()}
        encoders = {name: EncoderInfo(*each) for name, each in numbers.items()}
        return ServerInfo(version, device, presets, models, limits, encoders)

    def check_health(self) -> None:
        """Returns if the server is ready for work, and otherwise raises a ServiceError."""
        self._open()
        _grpc.check_health(self._address, self._options)

    def close(self) -> None:
        """Disconnects once the calls in flight have ended. Results stay valid."""
        self._client = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._settings["model"] is None:
            return functools.partial(Client, **self._settings), (self._address, self._spec)
        keys = {**self._settings, **self._keys.texts(), "columns": self._columns}
        return functools.partial(Client, **keys), (self._address,)

    def __repr__(self) -> str:
        model = self._settings["model"]
        return f"Client({self._address!r}, {f'model={model!r}' if model else repr(self._spec)})"

    @staticmethod
    def _new_stop() -> _grpc.Stop:
        return _grpc.Stop()

    def _open(self) -> _grpc.Client:
        if self._client is None:
            raise ServiceError("this client has been closed")
        return self._client

    def _ask_spec(self, client: _grpc.Client) -> Spec:
        self._spec = from_texts(client.spec().texts(), self._columns)
        return self._spec

    def _request(
        self, points: Any, columns: Sequence[str] | None, timeout: float | None
    ) -> _Request:
        """Reads what belongs to the caller's thread, so that any other can make the call."""
        names = self._columns if columns is None else to_names(columns)
        frames, framework, gpu = view_batch(points, names)
        if gpu is not None:
            _cuda.enter()
        stream = 0 if gpu is None else framework.stream(gpu)
        return _Request(self._open(), frames, framework, gpu, stream, timeout)

    def _call(self, request: _Request, stop: _grpc.Stop | None = None) -> Reply:
        def call(on_gpu: bool) -> Reply:
            options, handover = request.options(on_gpu, stop), request.framework.handover
            reply = self._reply(request.client.call(request.frames, options, handover), request)
            self._shares[request.gpu] = on_gpu
            return reply

        if self._shares.get(request.gpu, True):
            with contextlib.suppress(DeviceUnavailable):
                return call(True)
        return call(False)

    def _submit(self, points: Any, columns: Sequence[str] | None, timeout: float | None) -> _Wait:
        self._open()
        try:
            return self._send(self._request(points, columns, timeout))
        except (Error, TypeError) as error:
            return functools.partial(_raise, error)

    def _send(self, request: _Request, stop: _grpc.Stop | None = None) -> _Wait:
        """Sends a call, and returns once the points are free to change."""
        on_gpu = self._shares.get(request.gpu)
        if on_gpu is None:
            reply = self._call(request, stop)
            return lambda: reply
        options = request.options(on_gpu, stop)
        pending = request.client.submit(request.frames, options)

        def wait() -> Reply:
            try:
                return self._reply(pending.get(request.framework.handover), request)
            except DeviceUnavailable:
                # The server has moved to another device, so the next call tries afresh.
                self._shares = {None: False}
                raise

        return wait

    def _reply(self, native: Any, request: _Request) -> Reply:
        result, transport, timings = native
        array = request.framework.adopt
        if request.gpu is not None and transport != "device_memory":
            array = functools.partial(request.framework.upload, gpu=request.gpu)
        spec = self._spec or self._ask_spec(request.client)
        return Reply(*members(result, array), spec, transport, Timings(*timings))


class _Replies(Iterator[Reply]):
    """Not a generator, which one error would end."""

    def __init__(self, sent: Iterator[_Wait], ahead: int) -> None:
        self._sent = sent
        self._ahead = ahead
        self._waiting: deque[_Wait] = deque()

    def __next__(self) -> Reply:
        try:
            while len(self._waiting) < self._ahead:
                self._waiting.append(next(self._sent))
        except Exception as end:
            # The source has ended or failed. The replies already asked for come first.
            self._waiting.append(functools.partial(_raise, end))
        return self._waiting.popleft()()


class _LiveReplies(Iterator[Reply]):
    """The same for a source that may block, such as a sensor, which a thread reads."""

    def __init__(self, sent: Iterator[_Wait], ahead: int) -> None:
        # The thread sends a call for each True, and ends at a False.
        self._room: SimpleQueue[bool] = SimpleQueue()
        self._waiting: SimpleQueue[_Wait | None] = SimpleQueue()
        self._owed = ahead
        work = (_send_each, sent, self._room, self._waiting)
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=work, daemon=True
        )
        weakref.finalize(self, self._room.put, False)

    def __next__(self) -> Reply:
        if self._thread.ident is None:
            self._thread.start()
        while self._owed > 0:
            self._owed -= 1
            self._room.put(True)
        wait = self._waiting.get()
        if wait is None:
            self._waiting.put(None)
            raise StopIteration
        self._owed = 1
        return wait()


def _send_each(
    sent: Iterator[_Wait], room: SimpleQueue[bool], waiting: SimpleQueue[_Wait | None]
) -> None:
    try:
        while room.get() and (wait := next(sent, None)):
            waiting.put(wait)
    except BaseException as error:
        waiting.put(functools.partial(_raise, error))
    waiting.put(None)


def _raise(error: BaseException) -> Reply:
    raise error
