"""The extension module: see client/python/src."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

_Path: TypeAlias = str | os.PathLike[str]
_Matrix: TypeAlias = Sequence[float]
_Make: TypeAlias = Callable[[int], Any] | None
_Counts: TypeAlias = Sequence[Sequence[int]]
_Result: TypeAlias = tuple[list[Any], list[list[int]]]

version: str

def fork_depth() -> int: ...

class Spec:
    def __init__(self, texts: Mapping[str, str], /) -> None: ...
    def texts(self) -> dict[str, str]: ...
    def merge(self, changes: Spec, /) -> Spec: ...
    def resolved_values(self) -> dict[str, Any]: ...
    def resolved_yaml(self) -> str: ...

def parse_spec(yaml: str, /) -> Spec: ...
def preset_names() -> list[str]: ...
def key_names() -> list[str]: ...

class Handover(enum.Enum):
    object = 0
    capsule = 1
    unordered = 2

class Cloud:
    @property
    def gpu(self) -> int | None: ...

class Tensor:
    @property
    def dtype(self) -> str: ...
    @property
    def gpu(self) -> int | None: ...

def view_tensor(array: Any, /) -> Tensor: ...
def view_columns(
    array: Any, names: Sequence[str], transform: _Matrix | None, time_lag: float
) -> Cloud: ...
def view_records(
    data: Any,
    geometry: Sequence[int],
    fields: Sequence[tuple[str, int, int]],
    transform: _Matrix | None,
    time_lag: float,
) -> Cloud: ...

class Voxelizer:
    def __init__(self, spec: Spec, device: str, threads: int, /) -> None: ...
    @property
    def device(self) -> str: ...
    def run(
        self,
        frames: Sequence[Sequence[Cloud]],
        stream: int,
        handover: Handover,
        make_voxels: _Make,
        make_indices: _Make,
        compact: bool,
        /,
    ) -> _Result: ...

def describe(device: str, /) -> str: ...
def expand(spec: Spec, tensors: Sequence[Tensor | None], counts: _Counts, /) -> _Result: ...
def scatter(
    features: Tensor,
    coords: Tensor,
    grid_size: Sequence[int],
    frames: int,
    channels_last: bool,
    stream: int,
    handover: Handover,
    make: _Make,
    /,
) -> Any: ...
def make_pose(rotation: Sequence[float], position: Sequence[float], /) -> list[float]: ...
def place_sweeps(
    oldest_first: Sequence[tuple[_Matrix | None, _Matrix, int]], /
) -> list[tuple[list[float] | None, float]]: ...
def load_config(path: _Path, training: bool, /) -> tuple[Spec, list[str], list[str]]: ...
def read_scan(
    path: _Path, contents: Tensor | None, given: Sequence[str], assumed: Sequence[str]
) -> tuple[Any, list[str]]: ...
def write_result(
    path: _Path, spec: Spec, tensors: Sequence[Tensor | None], counts: _Counts, source: str, /
) -> None: ...
def read_result(path: _Path, /) -> tuple[Spec, _Result]: ...
def street_scene(seed: int, points: int, /) -> Any: ...

_Reply: TypeAlias = tuple[_Result, str, tuple[float, float, float]]

class ClientOptions:
    def __init__(
        self,
        timeout: float,
        tls: tuple[_Path, _Path, _Path, str] | None,
        wait_for_ready: bool,
        shared_memory: bool,
        max_in_flight: int,
    ) -> None: ...

class Stop:
    def request(self) -> None: ...

class RequestOptions:
    def __init__(self, timeout: float | None, gpu: int | None, stop: Stop | None) -> None: ...

class Pending:
    def get(self, handover: Handover, /) -> _Reply: ...

class Client:
    def __init__(self, address: str, spec: Spec, options: ClientOptions, /) -> None: ...
    def call(
        self, frames: Sequence[Sequence[Cloud]], options: RequestOptions, handover: Handover, /
    ) -> _Reply: ...
    def submit(self, frames: Sequence[Sequence[Cloud]], options: RequestOptions, /) -> Pending: ...

def describe_server(
    address: str, options: ClientOptions, /
) -> tuple[str, str, list[str], dict[str, Spec], dict[str, int]]: ...
def check_health(address: str, options: ClientOptions, /) -> None: ...
