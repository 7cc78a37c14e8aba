"""A stage for Ray Data's map_batches, from the `ray` extra. docs/ray.md describes its rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import ray

from . import _native
from .errors import InvalidArgument
from .files import read_scan
from .result import Result, Stats, members
from .spec import Spec, SpecKeys, from_texts
from .voxelizer import Voxelizer

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A row is one frame, so its number of pillars needs no column.
_TENSORS = [name for name in _native.tensor_names() if name != "num_pillars"]
_INPUTS = ("points", "bytes")


class Voxelize:
    """Keeps one voxelizer in each actor, and turns each row's scan into its tensors.

    A row gives its scan as `points`, or as the `path` of a .bin or .npy, with its `bytes` if it has
    been read already. Other columns pass through. A scan that cannot be used gives a row whose
    `error` names it and says why; in every other row `error` is empty.

    The tensors are bytes without padding, which to_result() restores, or arrays if `dense`. The
    work runs on the actor's GPU if Ray gave it one, unless `device` says otherwise.
    """

    def __init__(
        self,
        base: str | Spec | None = None,
        /,
        *,
        dense: bool = False,
        device: str | None = None,
        **keys: Unpack[SpecKeys],
    ) -> None:
        has_gpu = ray.is_initialized() and ray.get_gpu_ids()
        self._voxelize = Voxelizer(base, device=device or ("cuda" if has_gpu else "cpu"), **keys)
        self._dense = dense
        spec = self._voxelize.spec
        self._yaml = spec.to_yaml()
        self._nothing = self._run(np.zeros((0, len(spec.fields)), np.float32), spec.fields)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(batch, Mapping) or not {"points", "path"} & batch.keys():
            raise InvalidArgument("the stage takes NumPy batches with a `points` or `path` column")
        rows = len(batch["points" if "points" in batch else "path"])
        outcomes = [self._row(batch, row) for row in range(rows)]
        results = [result for result, _ in outcomes]

        columns = {name: column for name, column in batch.items() if name not in _INPUTS}
        for name in _TENSORS:
            if getattr(self._nothing, name) is not None:
                columns[name] = self._column([getattr(result, name) for result in results])
        for index, name in enumerate(Stats._fields):
            counts = [result.stats[0][index] for result in results]
            columns[f"stats_{name}"] = np.array(counts, np.int64)
        columns["spec"] = pa.array([self._yaml] * rows, pa.string())
        columns["error"] = pa.array([error for _, error in outcomes], pa.string())
        return columns

    def _row(self, batch: Mapping[str, Any], row: int) -> tuple[Result, str]:
        try:
            return self._run(self._scan(batch, row)), ""
        except (InvalidArgument, TypeError) as error:
            name = str(batch["path"][row]) if "path" in batch else ""
            return self._nothing, str(error) if name in str(error) else f"{name}: {error}"

    def _scan(self, batch: Mapping[str, Any], row: int) -> Any:
        if "points" in batch:
            return batch["points"][row]
        contents = batch["bytes"][row] if "bytes" in batch else None
        spec = self._voxelize.spec
        return read_scan(batch["path"][row], spec, columns=spec.columns, contents=contents)

    def _run(self, scan: Any, columns: Sequence[str] | None = None) -> Result:
        return self._voxelize._run([scan], columns, compact=not self._dense)

    def _column(self, tensors: Sequence[Any]) -> Any:
        if not self._dense:
            return pa.array([t.reshape(-1).view(np.uint8).data for t in tensors], pa.large_binary())
        return np.fromiter(tensors, object, len(tensors))


def to_result(row: Mapping[str, Any]) -> Result:
    """The very result that a Voxelizer gives, from a row that the stage made without `dense`.

    Raises InvalidArgument for the row of a damaged scan, and for a row that is itself damaged.
    """
    if row["error"]:
        raise InvalidArgument(row["error"])
    spec = _parse_spec(row["spec"])
    stats = Stats(*(int(row[f"stats_{name}"]) for name in Stats._fields))
    stored = {**row, "num_pillars": np.int32(len(row["num_points"]) // 4).tobytes()}
    tensors = [_view(stored.get(name, b"")) for name in _native.tensor_names()]
    dense = _native.expand(spec._stated, tensors, [stats])
    return Result(*members(dense, np.asarray), spec)


@functools.lru_cache(maxsize=64)
def _parse_spec(yaml: str) -> Spec:
    return from_texts(_native.parse_spec(yaml).texts())


def _view(column: bytes) -> _native.Tensor:
    return _native.view_tensor(np.frombuffer(bytes(column), np.uint8))
